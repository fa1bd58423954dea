"""Quantised products are summed as integers, exactly, by whichever instruction the processor has."""

from pathlib import Path

import numpy as np
import pytest

from harness import assert_agrees, assert_near, parse_model, reference_outputs

RANDOM = np.random.default_rng(8)
OPS = """
op centred(a: u8[m, p], b: i8[p, n], zero: u8[m]) -> (c: i32[m, n]) {
  c[i, j] = sum[k < p]((i32(a[i, k]) - i32(zero[i])) * i32(b[k, j]))
}

op blur(x: u8[c, h], w: i8[o, c, r]) -> (y: i32[o, h]) {
  y[f, i] = sum[q < c, k < r]((i32(pad(x[q, i + k - 1], 128)) - 128) * i32(w[f, q, k]))
}

op shorts(a: i16[m, p], b: i16[p, n]) -> (c: i32[m, n]) {
  c[i, j] = sum[k < p](i32(a[i, k]) * i32(b[k, j]))
}

op real(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) {
  c[i, j] = sum[k < p](a[i, k] * b[k, j])
}

op convert(x: f32[n]) -> (a: i8[n], b: u8[n], c: i16[n], d: u16[n], e: i32[n], wrapped: i8[n]) {
  a[i] = i8(x[i]); b[i] = u8(x[i]); c[i] = i16(x[i]); d[i] = u16(x[i]); e[i] = i32(x[i])
  wrapped[i] = i8(e[i]) * a[i]
}
"""


def codes(type_name, *shape):
    """Half are at the ends of the range, where an instruction that saturates would."""
    limits = np.iinfo(type_name)
    ends = RANDOM.choice([limits.min, limits.max], shape)
    return np.where(RANDOM.random(shape) < 0.5, ends, RANDOM.integers(limits.min, limits.max, shape)).astype(
        type_name
    )


def scales(*shape):
    return RANDOM.uniform(0.01, 0.02, shape).astype(np.float32)


def wide(array):
    return array.astype(np.int64)


@pytest.fixture(
    scope="module",
    params=["auto", *(pytest.param(isa, marks=pytest.mark.long) for isa in ("avx2", "generic"))],
)
def daemon(request, serve_for_module):
    if request.param == "avx2" and " avx2 " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor lacks AVX2")
    return serve_for_module({"ops.op": OPS}, devices=[{"backend": "cpu", "isa": request.param}])


def run_with_dots(daemon, function, inputs):
    """Also checks that an instruction does the sum, and that the printed schedule is all that says so."""
    if not isinstance(function, str):
        function = daemon.write("model.onnx", function)
    arguments = "explain", function, *daemon.input_arguments(inputs), "--stage"
    schedule = daemon.write("printed.op", daemon.computectl(*arguments, "schedule").stdout)
    source = daemon.computectl(*arguments, "source").stdout
    assert "= dot_" in source
    assert (
        daemon.computectl(*arguments, "source", "--schedule", schedule, "--no-auto-schedule").stdout == source
    )
    return daemon.run(function, inputs)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("uint8", "int8"),
        ("int8", "int8"),
        pytest.param("uint8", "uint8", marks=pytest.mark.long),
        pytest.param("int8", "uint8", marks=pytest.mark.long),
    ],
)
def test_integer_product_is_exact(daemon, left, right):
    b, b_zero = codes(right, 1031, 21), codes(right, 21)
    model = parse_model(
        f"({left}[9,1031] a, {left} a_zero) => (int32[9,21] y) {{ y = MatMulInteger(a, b, a_zero, b_zero) }}",
        {"b": b, "b_zero": b_zero},
    )
    inputs = {"a": codes(left, 9, 1031), "a_zero": codes(left)}
    wanted = (wide(inputs["a"]) - inputs["a_zero"]) @ (wide(b) - b_zero)
    np.testing.assert_array_equal(run_with_dots(daemon, model, inputs)["y"], wanted)


def convolved(x, w, attributes):
    """These sums are short enough to be exact in f32."""
    model = parse_model(
        f"(float[n,c,h,v] x) => (float[n,o,p,q] y) {{ y = Conv<{attributes}>(x, w) }}", {"w": w.astype("f")}
    )
    return reference_outputs(model, {"x": x.astype("f")})["y"]


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), pytest.param(40, 2, marks=pytest.mark.long)])
def test_integer_convolution_pads_with_its_zero_point(daemon, channels, groups):
    x, w, w_zero = (
        codes("uint8", 1, channels, 6, 7),
        codes("uint8", 32, channels // groups, 3, 3),
        codes("uint8", 32),
    )
    attributes = f"pads=[1,1,1,1], strides=[2,1], group={groups}"
    model = parse_model(
        f"(uint8[1,{channels},6,7] x) => (int32[1,32,3,7] y) "
        f"{{ y = ConvInteger<{attributes}>(x, w, x_zero, w_zero) }}",
        {"w": w, "x_zero": np.uint8(77), "w_zero": w_zero},
    )
    wanted = convolved(wide(x) - 77, wide(w) - w_zero.reshape(-1, 1, 1, 1), attributes)
    np.testing.assert_array_equal(run_with_dots(daemon, model, {"x": x})["y"], wanted)


def test_channels_that_end_within_a_block_are_all_tensorized(daemon):
    model = parse_model(
        "(uint8[1,24,4,8] x) => (int32[1,16,4,8] y) { y = ConvInteger<pads=[1,1,1,1]>(x, w) }",
        {"w": codes("int8", 16, 24, 3, 3)},
    )
    path = daemon.write("model.onnx", model)
    source = daemon.computectl("explain", path, "x=u8[1,24,4,8]", "--stage", "source").stdout
    assert "= dot_" in source
    assert "mul_ints(" not in source


def test_dequantised_operands_are_multiplied_as_integers(daemon):
    model = parse_model(
        """(int8[1,16,5,6] x) => (float[1,16,3,6] y) {
          real = DequantizeLinear(x, x_scale, x_zero)
          filters = DequantizeLinear<axis=0>(w, w_scale, w_zero)
          y = Conv<pads=[1,1,1,1], strides=[2,1]>(real, filters) }""",
        {"x_scale": scales(), "x_zero": np.int8(-9)}
        | {"w": codes("int8", 16, 16, 3, 3), "w_scale": scales(16), "w_zero": np.zeros(16, np.int8)},
    )
    inputs = {"x": codes("int8", 1, 16, 5, 6)}
    assert_agrees(run_with_dots(daemon, model, inputs), model, inputs, optimised=False)


@pytest.mark.long
def test_scales_along_the_sum_stay_inside_it(daemon):
    a, b, b_scale = codes("uint8", 5, 24), codes("int8", 24, 16), scales(24)
    model = parse_model(
        """(uint8[5,24] a) => (float[5,16] y) {
          left = DequantizeLinear(a, one)
          right = DequantizeLinear<axis=0>(b, b_scale)
          y = MatMul(left, right) }""",
        {"one": np.float32(1), "b": b, "b_scale": b_scale},
    )
    y = daemon.run(daemon.write("model.onnx", model), {"a": a})["y"]
    assert_near(y, (a @ (b * b_scale[:, None].astype(float))).astype("f"))


@pytest.mark.long
def test_requantised_product_is_within_a_step(daemon):
    a, b, b_scale = codes("uint8", 7, 64), codes("int8", 64, 20), scales(20)
    model = parse_model(
        "(uint8[7,64] a) => (uint8[7,20] y) "
        "{ y = QLinearMatMul(a, one, zero, b, b_scale, b_zero, step, zero) }",
        {"one": np.float32(1), "zero": np.uint8(120), "step": np.float32(16)}
        | {"b": b, "b_scale": b_scale, "b_zero": np.zeros(20, np.int8)},
    )
    wanted = np.clip((wide(a) - 120) @ wide(b) * b_scale / 16 + 120, 0, 255)
    assert np.abs(run_with_dots(daemon, model, {"a": a})["y"] - wanted).max() < 0.501


def test_op_with_open_sizes(daemon):
    for depth in 36, 7:
        a, b, zero = codes("uint8", 5, depth), codes("int8", depth, 19), codes("uint8", 5)
        c = run_with_dots(daemon, "centred", {"a": a, "b": b, "zero": zero})["c"]
        np.testing.assert_array_equal(c, (wide(a) - zero[:, None]) @ wide(b))


@pytest.mark.long
def test_op_that_pads_as_it_reads(daemon):
    x, w = codes("uint8", 6, 40), codes("int8", 20, 6, 3)
    wanted = convolved(wide(x)[None, :, None] - 128, w[:, :, None], "pads=[0,1,0,1]")[0, :, 0]
    np.testing.assert_array_equal(run_with_dots(daemon, "blur", {"x": x, "w": w})["y"], wanted)


@pytest.mark.parametrize("layout", ["layout b as k / 2, j, k % 2", pytest.param("", marks=pytest.mark.long)])
def test_written_tensorize_wraps_and_takes_a_ragged_sum(daemon, layout):
    schedule = daemon.write(
        "mine.op",
        f"schedule shorts.c on cpu {{\n{layout}\nsplit k by 2 into step, term\n"
        "tensorize j, term with dot_shorts\n}",
    )
    inputs = {"a": codes("int16", 3, 15), "b": codes("int16", 15, 21)}
    options = "--schedule", schedule
    source = daemon.computectl(
        "explain", "shorts", *daemon.input_arguments(inputs), *options, "--stage", "source"
    )
    assert ("= dot_shorts" in source.stdout) == bool(layout)
    wanted = (wide(inputs["a"]) @ wide(inputs["b"])).astype(np.int32)
    np.testing.assert_array_equal(daemon.run("shorts", inputs, *options)["c"], wanted)


@pytest.mark.parametrize(
    ("op", "directives", "reason"),
    [
        ("shorts", "tensorize j, k with mma", 'no instruction "mma" (it has '),
        ("shorts", "tensorize j with dot_shorts", "takes two loops"),
        ("shorts", "tensorize j, k with dot_shorts", "split a reduction loop by 2"),
        ("shorts", "split i by 2 into a, b; tensorize j, b with dot_shorts", "split a reduction loop by 2"),
        (
            "shorts",
            "split k by 2 into a, b; tensorize j, b with dot_shorts; prefetch a at b by 1",
            "a loop outside it",
        ),
        ("real", "split k by 2 into a, b; tensorize j, b with dot_shorts", "products of i16 and i16 in i32"),
    ],
)
def test_tensorize_is_refused_with_the_reason(daemon, op, directives, reason):
    schedule = daemon.write("bad.op", f"schedule {op}.c on cpu {{ {directives} }}")
    element = "i16" if op == "shorts" else "f32"
    arguments = f"a={element}[5,8]", f"b={element}[8,9]", "--schedule", schedule, "--stage", "loops"
    assert reason in daemon.computectl("explain", op, *arguments, expect=1).stderr


def test_vectors_saturate_and_wrap_as_single_values_do(daemon):
    ends = np.array([127, 128, 255, 32767, 65535, 2**31 - 128, 2**31, 1e30, np.inf])
    x = np.concatenate([ends, -ends, ends + 1.5, -ends - 1.5, [np.nan, 0.9, -0.9]]).astype("f")
    outputs = daemon.infer("convert", {"x": x})
    for name in "abcde":
        limits = np.iinfo(outputs[name].dtype)
        wanted = np.clip(np.trunc(np.nan_to_num(x.astype(float))), limits.min, limits.max)
        np.testing.assert_array_equal(outputs[name], wanted, name)
    np.testing.assert_array_equal(outputs["wrapped"], outputs["e"].astype(np.int8) * outputs["a"])


def test_deep_sum_is_not_cut_into_single_steps(daemon):
    model = parse_model(
        "(uint8[64,8192] a) => (int32[64,64] y) { y = MatMulInteger(a, b) }", {"b": codes("int8", 8192, 64)}
    )
    path = daemon.write("model.onnx", model)
    schedule = daemon.computectl("explain", path, "a=u8[64,8192]", "--stage", "schedule").stdout
    assert "tensorize" in schedule
    assert "_step by 1 " not in schedule
