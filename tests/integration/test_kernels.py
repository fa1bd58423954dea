"""Hand-written kernels."""

import numpy as np
import pytest

from harness import ROOT, assert_agrees, assert_near, parse_model, random_array, rejected

OPS = '''
op moments(x: T[..., m]; shift = 0.0, power = 1, negate = false) -> (total: T[...], each: T[..., half]) {
  let half = m / 2
  let weight = 1.0 / m
  total[...] = sum[k < m](x[..., k]) * 0
  each[..., k] = x[..., k] * 0
}
kernel moments on cpu """
  #include <complex.h>
  for (int64_t row = 0; row < rest; row++) {
    double sum = 0;
    for (int64_t k = 0; k < m; k++) sum += pow(x[row * m + k] + shift, power);
    total[row] = (T)(cabs(sum * I) * weight);
    for (int64_t k = 0; k < half; k++) each[row * half + k] = negate ? -x[row * m + k] : x[row * m + k];
  }
"""

op borrowed(buffers: f32[sizes], y0: f32[NAN]; linux = 2, kernel = 3) -> (first: f32[sizes])
kernel borrowed on cpu """
  for (i64 i = 0; i < sizes; i++) first[i] = buffers[i] * linux + y0[NAN - 1] * kernel;
\N{NO-BREAK SPACE} if (sizes) return;
  abort();
"""

op head(x: f32[n]; count = 0) -> (y: f32[n])
kernel head on cpu """ memcpy(y, x, count * sizeof *x); """

op reversed(x: f32[..., n]; shift = 0) -> (y: f32[..., n])
kernel reversed on cpu """
  _Static_assert(sizeof(n * n) == 8 && rest > 0, "sizes are i64 constants");
  float t[rest * n + shift] = {0};
  for (i64 i = 0; i < rest * n; i++) t[i + shift] = x[rest * n - 1 - i];
  memcpy(y, t, rest * n * sizeof *y);
"""

op crash(x: f32[n]) -> (y: f32[n])
kernel crash on cpu """ __builtin_trap(); """

op elsewhere(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] + 1 }
kernel elsewhere on cuda grid(n) block(1) """ y[blockIdx.x] = x[blockIdx.x] + 1; """

op gpu_only(x: f32[n]) -> (y: f32[n])
kernel gpu_only on cuda grid(n) block(1) """ """
kernel gpu_only on opencl grid(n) block(1) """ """
'''


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"kernels.op": OPS})


@pytest.mark.parametrize("shape", [(7,), (3, 4, 9), (0, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_a_kernel_wins_over_the_body_and_sees_the_signature(daemon, shape, dtype):
    x = (random_array(*shape) * 5).astype(dtype)
    got = daemon.infer("moments", {"x": x}, power=2, negate=True)
    total = (x.astype(float) ** 2).sum(-1) * (1.0 / shape[-1])
    np.testing.assert_allclose(got["total"], total.astype(dtype), rtol=1e-5)
    np.testing.assert_array_equal(got["each"], -x[..., : shape[-1] // 2])


def test_the_manuals_example(daemon):
    examples = (ROOT / "docs/language.md").read_text().split("```")
    daemon.write("manual.op", next(example for example in examples if "kernel sorted" in example))
    x = random_array(2, 3, 17)
    np.testing.assert_array_equal(daemon.run("manual.op", {"x": x})["y"], np.sort(x))


def test_sizes_and_integer_attributes_are_constants(daemon):
    for length, shift in (3, 0), (5, 0), (5, 2):
        x = random_array(length)
        expected = np.concatenate([np.zeros(shift, np.float32), x[::-1]])[:length]
        np.testing.assert_array_equal(daemon.infer("reversed", {"x": x}, shift=shift)["y"], expected)


def test_float_attributes_compile_nothing(daemon):
    daemon.infer("moments", {"x": random_array(3, 8)}, shift=1.5)
    before = daemon.query("status")["kernels_compiled"]
    x = random_array(3, 8, seed=1)
    assert_near(daemon.infer("moments", {"x": x}, shift=40.25)["total"], (x + 40.25).mean(-1))
    assert daemon.query("status")["kernels_compiled"] == before


def test_names_may_be_those_of_headers_or_of_the_compiler(daemon):
    x, y = random_array(5), random_array(3)
    assert_near(daemon.infer("borrowed", {"buffers": x, "y0": y})["first"], x * 2 + y[-1] * 3)


def test_what_a_kernel_leaves_unwritten_is_zero(daemon):
    x = np.ones(1000, np.float32)
    for count in (1000, 3):
        assert daemon.infer("head", {"x": x}, count=count)["y"].tolist() == [1] * count + [0] * (1000 - count)


def test_other_targets_use_the_body(daemon):
    x = random_array(4)
    assert_near(daemon.infer("elsewhere", {"x": x})["y"], x + 1)
    with rejected("UNIMPLEMENTED", "no kernel for cpu", "cuda, opencl"):
        daemon.infer("gpu_only", {"x": x})


def test_a_crash_costs_one_request(daemon):
    x = random_array(4)
    with rejected("INTERNAL"):
        daemon.infer("crash", {"x": x})
    assert_near(daemon.infer("head", {"x": x}, count=4)["y"], x)


def test_explain_shows_the_call(daemon):
    for stage, shown in (
        ("graph", "y = kernel head(x)"),
        ("loops", "y = kernel head(x)"),
        ("source", "memcpy"),
    ):
        assert shown in daemon.computectl("explain", "head", "x=f32[4]", "--stage", stage).stdout


def test_a_kernel_has_no_schedule(daemon):
    daemon.write("mine.op", "schedule head.y on cpu { vectorize i0 }")
    refusal = daemon.computectl("run", "head", "x=f32[4]", "--schedule", "mine.op", expect=1).stderr
    assert "mine.op:1:" in refusal and "hand-written" in refusal


@pytest.mark.parametrize(
    "size, line, place, cause",
    [
        ("n", "y[0] = z;", "bad.op:4:10:", "z"),
        ("n", "x[0] = 1;", "bad.op:4:", "read-only"),
        ("n", "y[0] = absent(1);", "bad.op:4:", "absent"),
        ("n", "float absent(void); y[0] = absent();", "bad.op:4", "undefined reference"),
        ("n", "#include <absent.h>", "bad.op:4:", "absent.h"),
        ("n", "if (n) {", "bad.op:5:", "expected"),
        ("long", "", "bad.op:1:15:", "C reserves"),
        ("x", "", "bad.op:1:15:", "something else has that name"),
    ],
)
def test_errors_point_at_the_file(daemon, size, line, place, cause):
    daemon.write("bad.op", f'op bad(x: f32[{size}]) -> (y: f32[1])\nkernel bad on cpu """\n\n  {line}\n"""\n')
    daemon.computectl("load", "bad.op")
    with rejected("INVALID_ARGUMENT", place, cause):
        daemon.infer("bad", {"x": random_array(4)})


BETWEEN_CONVOLUTIONS = """(float[1, 16, 9, 9] x) => (float[1, 32, 9, 9] y, float[1, 32, 9, 9] z) {
  a = Conv<pads=[1, 1, 1, 1]>(x, first)
  b = Relu(a)
  z = Conv<pads=[1, 1, 1, 1]>(b, second)
  %s
  d = Conv<pads=[1, 1, 1, 1]>(less, second)
  y = Add(d, more)
}"""
SIGNS = '''
op signs(x: f32[...], offset: f32[]) -> (low: f32[...], unused: i64[3], high: f32[...])
kernel signs on cpu """
  for (i64 i = 0; i < rest; i++) low[i] = x[i] - *offset, high[i] = x[i] + *offset;
  unused[2] = -1;
"""
'''


def test_a_model_calls_a_kernel_between_blocked_layers(serve):
    weights = {
        "first": random_array(32, 16, 3, 3),
        "second": random_array(32, 32, 3, 3),
        "one": np.float32(1),
    }
    model = parse_model(BETWEEN_CONVOLUTIONS % "less, spare, more = computed.signs(b, one)", weights)
    plain = parse_model(BETWEEN_CONVOLUTIONS % "less = Sub(b, one) more = Add(b, one)", weights)
    daemon = serve({"signs.op": SIGNS, "caller.onnx": model})
    inputs = {"x": random_array(1, 16, 9, 9)}
    assert_agrees(daemon.infer("caller", inputs), plain, inputs)
    assert "kernel b.operand" in daemon.computectl(
        "explain", "caller", "x=f32[1,16,9,9]", "--stage", "loops"
    ).stdout.replace('"', "")


@pytest.mark.parametrize("directive", ["inline", "compute_at y.i0"])
def test_a_schedule_cannot_take_an_operand_away(serve, directive):
    model = parse_model("(float[n] x) => (float[n] y) { e = Exp(x) h = computed.head(e) y = Add(e, h) }")
    daemon = serve({"kernels.op": OPS, "caller.onnx": model})
    daemon.write("mine.op", f"schedule caller.e on cpu {{ {directive} }}")
    message = daemon.computectl("run", "caller", "x=f32[9]", "--schedule", "mine.op", expect=1).stderr
    assert "mine.op:1:" in message and "read by a hand-written kernel" in message
