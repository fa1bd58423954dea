"""`precision=mixed`: contractions round their operands to 16 bits, and sum in f32."""

import numpy as np
import pytest

from harness import assert_near, parse_model, random_array, reference_outputs

MIXED = {"precision": "mixed"}
WEIGHTS = random_array(256, 300)
FILTERS = {"w": random_array(16, 6, 3, 3), "depthwise": random_array(16, 1, 3, 3)}
MODELS = {
    "dense.onnx": parse_model("(float[n, 256] x) => (float[n, 300] y) { y = MatMul(x, w) }", {"w": WEIGHTS}),
    "layers.onnx": parse_model(
        """(float[2, 6, 9, 9] x) => (float[2, 16, 9, 9] y, float[2, 16, 9, 9] hidden) {
            wide = Conv<pads=[1, 1, 1, 1]>(x, w)
            hidden = Relu(wide)
            y = Conv<pads=[1, 1, 1, 1], group=16>(hidden, depthwise)
        }""",
        FILTERS,
    ),
    "weighted.op": """op weighted(a: f32[m, p], b: f32[p, n], g: f32[m, n]) -> (y: f32[m, n]) {
        y[i, j] = sum[k < p](a[i, k] * b[k, j]) * g[i, j]
    }""",
}


def to_f16(array):
    with np.errstate(over="ignore"):
        return array.astype(np.float16).astype(np.float32)


def to_bf16(array):
    bits = array.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.fixture(scope="module")
def cpu(serve_for_module):
    return serve_for_module(MODELS)


@pytest.fixture(scope="module", params=["cpu", "opencl", "mock"])
def device(request, cpu, serve_on_gpu):
    """A daemon, and how it rounds. The mock is an sm_90."""
    if request.param != "cpu":
        return serve_on_gpu(request.param, MODELS), to_bf16 if request.param == "mock" else to_f16
    return cpu, to_bf16 if "bf16" in explain(cpu, "graph", "dense", "x=f32[2,256]") else to_f16


def explain(daemon, stage, *arguments):
    return daemon.computectl("explain", *arguments, "--stage", stage, "--precision", "mixed").stdout


def convolve(x, w, group):
    graph = f"(float[n,c,h,h] x) => (float[n,f,h,h] y) {{ y = Conv<pads=[1,1,1,1], group={group}>(x, w) }}"
    return reference_outputs(parse_model(graph, {"w": w}), {"x": x})["y"]


@pytest.mark.parametrize("rows", [3, 40])
def test_a_product_is_that_of_the_rounded_operands(device, rows):
    daemon, rounded = device
    x = random_array(rows, 256)
    assert_near(daemon.infer("dense", {"x": x}, **MIXED)["y"], rounded(x) @ rounded(WEIGHTS), 2e-6)


def test_other_readers_see_values_that_are_not_rounded(device):
    daemon, rounded = device
    x = random_array(2, 6, 9, 9)
    got = daemon.infer("layers", {"x": x}, **MIXED)
    assert_near(got["hidden"], np.maximum(convolve(rounded(x), rounded(FILTERS["w"]), 1), 0), 2e-6)
    assert_near(got["y"], convolve(rounded(got["hidden"]), rounded(FILTERS["depthwise"]), 16), 2e-6)


def test_gradients_are_mixed_too(device):
    daemon, rounded = device
    a, b, g = random_array(18, 34), random_array(34, 20), random_array(18, 20)
    got = daemon.infer("weighted", {"a": a, "b": b, "g": g}, compute_gradients="a\nb", **MIXED)
    assert got["a.grad"].dtype == np.float32
    assert_near(got["a.grad"], rounded(g) @ rounded(b).T, 2e-6)
    assert_near(got["b.grad"], rounded(a).T @ rounded(g), 2e-6)


@pytest.mark.parametrize("isa", ["auto", "generic"])
def test_rounding_at_the_edges_of_the_range(serve, isa):
    daemon = serve(devices=[{"backend": "cpu", "isa": isa}])
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25, 3 * 2.0**-25, 1 + 2.0**-8]
    edges = np.float32([*ties, 6e-5, 1e-7, 65504, 65519, 65520, 1e30, np.inf, np.nan, 0])
    column = np.concatenate([edges, -edges, random_array(9)])[:, None]
    inputs = {"a": column, "b": np.ones((1, 4), np.float32)}
    got = daemon.infer("matmul", inputs, **MIXED)["c"][:, :1]
    is_bf16 = "bf16" in explain(daemon, "graph", "matmul", "a=f32[4,4]", "b=f32[4,4]")
    np.testing.assert_array_equal(got, (to_bf16 if is_bf16 else to_f16)(column))


def test_each_precision_has_its_own_plan(cpu):
    x = random_array(3, 256)
    mixed = cpu.infer("dense", {"x": x}, **MIXED)["y"]
    assert_near(cpu.infer("dense", {"x": x})["y"], x @ WEIGHTS, 2e-6)
    np.testing.assert_array_equal(cpu.run("dense", {"x": x}, "--precision", "mixed")["y"], mixed)


def test_a_sum_that_reuses_nothing_is_not_rounded(cpu):
    inputs = {"a": random_array(4, 50), "b": random_array(4, 50, seed=1)}
    np.testing.assert_array_equal(cpu.infer("mse", inputs, **MIXED)["out"], cpu.infer("mse", inputs)["out"])


def test_weights_are_stored_in_16_bits_for_few_rows(cpu):
    def stored(rows, target):
        graph = explain(cpu, "graph", "dense", f"x=f32[{rows},256]", "--target", target)
        return next(line for line in graph.splitlines() if line.strip().startswith('"w.rounded"'))

    assert "f32(f16(" not in stored(2, "cpu:avx2") and "f16(" in stored(2, "cpu:avx2")
    assert "f32(f16(" in stored(200, "cpu:avx2")
    assert "bf16(" in stored(200, "cuda:sm_80") and "bf16" not in stored(200, "cuda:sm_75")


def test_the_interpreter_rounds_and_a_second_device_does_not(cpu):
    arguments = "verify", "dense", "x=f32[3,256]", "--precision", "mixed", "--threshold", "1e-5"
    cpu.computectl(*arguments)
    assert "first bad" in cpu.computectl(*arguments, "--against", "cpu:0", expect=1).stdout
