"""Winograd's convolution, as a rewrite that people and the automatic scheduler can ask for."""

import numpy as np
import pytest

from harness import GraphBuilder, assert_agrees, assert_near, parse_model, random_array

OP = """
op convolve(x: f16[n, h, w, c], f: f16[3, 3, c, k]) -> (y: f16[n, h, w, k]) {
  y[b, i, j, o] = sum[u < 3, v < 3, q < c](pad(x[b, i + u - 1, j + v - 1, q], 0) * f[u, v, q, o])
}
"""


def layer(channels, filters, shape="n,{},h,w", **attributes):
    builder = GraphBuilder()
    sizes = [int(size) if size.isdigit() else size for size in shape.format(channels).split(",")]
    weights = builder.weight(filters, channels // attributes.get("group", 1), 3, 3, scale=0.1)
    result = builder.node("Conv", builder.input("x", sizes), weights, builder.weight(filters), **attributes)
    builder.output("y", result, None)
    return builder.model()


def residual_block():
    """Both branches end in one sum, and only one of them can share its kernel."""
    builder = GraphBuilder()
    x = builder.input("x", [1, 48, 27, 30])

    def convolve(value, size):
        return builder.node(
            "Conv", value, builder.weight(48, 48, size, size, scale=0.05), pads=[size // 2] * 4
        )

    main = convolve(builder.node("Relu", convolve(x, 3)), 3)
    builder.output("y", builder.node("Relu", builder.node("Sum", main, convolve(x, 1), convolve(x, 3))), None)
    return builder.model()


MODELS = {
    "open": layer(72, 40, pads=[1, 0, 2, 1]),
    "block": residual_block(),
    "strided": layer(64, 64, "1,{},28,28", strides=[2, 2]),
    "dilated": layer(64, 64, "1,{},28,28", dilations=[2, 1]),
    "grouped": layer(64, 64, "1,{},28,28", group=2),
    "tiny_image": layer(256, 256, "1,{},4,4"),
    "few_channels": layer(3, 64, "1,{},56,56"),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    files = {f"{name}.onnx": model for name, model in MODELS.items()}
    return serve_for_module(files | {"ops.op": OP})


def schedule_of(daemon, name, *inputs):
    return daemon.computectl("explain", name, *inputs, "--stage", "schedule", "--target", "cpu:avx512").stdout


@pytest.mark.parametrize("shape", [(2, 72, 13, 18), (3, 72, 2, 3), (2, 72, 33, 5)])
def test_one_plan_serves_every_image(daemon, shape):
    inputs = {"x": random_array(*shape)}
    assert "rewrite winograd4" in schedule_of(daemon, "open", *daemon.input_arguments(inputs))
    assert_agrees(daemon.infer("open", inputs), MODELS["open"], inputs)


def test_epilogues_and_branches(daemon):
    inputs = {"x": random_array(1, 48, 27, 30)}
    assert schedule_of(daemon, "block", *daemon.input_arguments(inputs)).count("rewrite winograd") == 3
    assert_agrees(daemon.infer("block", inputs), MODELS["block"], inputs)


@pytest.mark.parametrize("name", ["strided", "dilated", "grouped", "tiny_image", "few_channels"])
def test_left_alone_where_it_does_not_fit_or_pay(daemon, name):
    shape = [size.dim_value for size in MODELS[name].graph.input[0].type.tensor_type.shape.dim]
    assert "winograd" not in schedule_of(daemon, name, f"x=f32{shape}".replace(" ", ""))


@pytest.mark.parametrize("rewrite", ["winograd2", "winograd4"])
def test_a_users_op_in_any_layout(daemon, rewrite):
    x, f = random_array(2, 7, 9, 5, dtype=np.float16), random_array(3, 3, 5, 6, dtype=np.float16)
    daemon.write("mine.op", f"schedule convolve.y on cpu {{ rewrite {rewrite} }}")
    call = ["convolve", *daemon.input_arguments({"x": x, "f": f}), "--schedule", "mine.op"]
    assert '"y.products"' in daemon.computectl("explain", *call, "--stage", "schedule").stdout
    padded = np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    expected = np.einsum("bijquv,uvqo->bijo", windows, f.astype(float))
    assert_near(daemon.run("convolve", {"x": x, "f": f}, "--schedule", "mine.op")["y"], expected, 1e-3)


def test_weights_at_most_double(serve):
    """Each layer has 9 MiB of weights, and would have 36."""
    layers = [f"t{i + 1} = Conv<pads=[1,1,1,1]>(t{i}, w{i})" for i in range(4)]
    weights = {f"w{i}": np.zeros((512, 512, 3, 3), np.float32) for i in range(4)}
    model = parse_model(
        f"(float[1,512,56,56] t0) => (float[1,512,56,56] t4) {{ {' '.join(layers)} }}", weights
    )
    schedule = schedule_of(serve({"deep.onnx": model}), "deep", "t0=f32[1,512,56,56]")
    growth = 3 * schedule.count("rewrite winograd4") + 7 / 9 * schedule.count("rewrite winograd2")
    assert 3 <= growth <= 4


def test_kernels_stay_small_enough_to_optimise(daemon):
    source = daemon.computectl("explain", "open", "x=f32[2,72,13,18]", "--stage", "source").stdout
    assert max(map(len, source.split("/* kernel"))) < 160 << 10


def test_a_guest_without_its_hosts_block_says_what_is_missing(daemon):
    call = ["block", "x=f32[1,48,27,30]"]
    blocks = daemon.computectl("explain", *call, "--stage", "schedule").stdout.split("\n\n")
    daemon.write("part.op", next(block for block in blocks if '.rows" on cpu' in block))
    error = daemon.computectl("explain", *call, "--schedule", "part.op", expect=1).stderr
    assert "has no block" in error
