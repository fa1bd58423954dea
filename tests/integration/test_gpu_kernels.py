"""Hand-written kernels on OpenCL and on the mock CUDA driver."""

import numpy as np
import pytest

from harness import ROOT, assert_agrees, assert_near, parse_model, random_array, rejected

OPS = '''
op places(x: f32[depth, height, width]) -> (y: i64[depth, height, width]) { y[k, j, i] = -1 }
kernel places on cuda grid((width + 3) / 4, (height + 1) / 2, depth) block(4, 2) """
  i64 i = blockIdx.x * 4 + threadIdx.x, j = blockIdx.y * 2 + threadIdx.y;
  i64 at = (blockIdx.z * height + j) * width + i;
  if (i < width && j < height) y[at] = at;
"""
kernel places on opencl grid((width + 3) / 4, (height + 1) / 2, depth) block(4, 2) """
  i64 i = get_global_id(0), j = get_global_id(1), at = (get_group_id(2) * height + j) * width + i;
  if (i < width && j < height) y[at] = at;
"""

op mirror(x: T[..., m]; gain = 1.0, negate = false) -> (y: T[..., m], positive: bool[..., m])
kernel mirror on cuda grid(rest) block(m) """
  __shared__ T row[m];
  i64 at = blockIdx.x * m + threadIdx.x;
  row[threadIdx.x] = x[at];
  __syncthreads();
  y[at] = (T)((negate ? -gain : gain) * row[m - 1 - threadIdx.x]);
  positive[at] = x[at] > 0;
"""
kernel mirror on opencl grid(rest) block(m) """
  __local T row[m];
  i64 at = get_global_id(0);
  row[get_local_id(0)] = x[at];
  barrier(CLK_LOCAL_MEM_FENCE);
  y[at] = (T)((negate ? -gain : gain) * row[m - 1 - get_local_id(0)]);
  positive[at] = x[at] > 0;
"""

op head(x: f32[n]; count = 0) -> (y: f32[n])
kernel head on cuda grid(count) """ y[blockIdx.x] = x[blockIdx.x]; """
kernel head on opencl grid(count) """ y[get_global_id(0)] = x[get_global_id(0)]; """

op cpu_only(x: f32[n]) -> (y: f32[n])
kernel cpu_only on cpu """ """

op elsewhere(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] + 1 }
kernel elsewhere on cpu """ """

op narrow(x: f32[n]) -> (small: f16[n], back: f32[n], brain: f32[n])
'''
NARROW = '''kernel narrow on %s """
  for (i64 i = 0; i < n; i++) {
    small[i] = f16_from_f32(x[i]);
    back[i] = f32_from_f16(small[i]);
    brain[i] = f32_from_bf16(bf16_from_f32(x[i]));
  }
"""
'''
CALLER = "(float[n] x) => (float[n] y) { e = Exp(x) %s y = Add(e, h) }"


@pytest.fixture(scope="module", params=["mock", pytest.param("opencl", marks=pytest.mark.gpu)])
def stand_in(request):
    return request.param


@pytest.fixture(scope="module")
def target(stand_in):
    return "cuda" if stand_in == "mock" else "opencl"


@pytest.fixture(scope="module")
def daemon(serve_on_gpu, stand_in, target):
    caller = parse_model(CALLER % "h = computed.head<count=9>(e)")
    return serve_on_gpu(stand_in, {"kernels.op": OPS + NARROW % target, "caller.onnx": caller})


def test_a_kernel_wins_over_the_body_and_its_grid_counts_blocks(daemon):
    got = daemon.infer("places", {"x": random_array(3, 5, 7)})["y"]
    np.testing.assert_array_equal(got, np.arange(3 * 5 * 7).reshape(3, 5, 7))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.int16, marks=pytest.mark.gpu)])
def test_it_sees_the_signature_and_shares_memory(daemon, dtype):
    x = (random_array(2, 3, 19) * 9).astype(dtype)
    for gain in 2.0, 3.0:
        got = daemon.infer("mirror", {"x": x}, gain=gain, negate=True)
        assert_near(got["y"], -gain * x[..., ::-1])
        np.testing.assert_array_equal(got["positive"], x > 0)


def test_what_it_leaves_unwritten_is_zero(daemon):
    x = np.ones(100, np.float32)
    for count in 100, 0:
        assert daemon.infer("head", {"x": x}, count=count)["y"].tolist() == [1] * count + [0] * (100 - count)


@pytest.mark.gpu
def test_the_manuals_example(daemon):
    examples = (ROOT / "docs/language.md").read_text().split("```")
    daemon.write("manual.op", next(example for example in examples if "kernel row_totals" in example))
    x = random_array(70, 150, dtype=np.float16)
    assert_near(daemon.run("manual.op", {"x": x})["y"], x.astype(float).sum(1))


@pytest.mark.gpu
def test_sixteen_bit_floats_round_to_nearest(daemon):
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((exact[1:] + exact[:-1]) / 2, np.float32(65520))
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e30, np.inf]])
    x = np.concatenate([x, -x, [np.nan]]).astype(np.float32)
    got = daemon.infer("narrow", {"x": x})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got["small"], x.astype(np.float16))
    np.testing.assert_array_equal(got["back"], got["small"].astype(np.float32))
    fraction, exponent = np.frexp(x.astype(float))
    np.testing.assert_array_equal(got["brain"], np.ldexp(np.round(fraction * 256) / 256, exponent))


@pytest.mark.gpu
def test_other_targets_kernels_are_passed_over(daemon, target):
    x = random_array(4)
    assert_near(daemon.infer("elsewhere", {"x": x})["y"], x + 1)
    with rejected("UNIMPLEMENTED", f"no kernel for {target}", "only for cpu"):
        daemon.infer("cpu_only", {"x": x})


@pytest.mark.gpu
def test_a_model_calls_a_kernel(daemon):
    inputs = {"x": random_array(9)}
    assert_agrees(daemon.infer("caller", inputs), parse_model(CALLER % "h = Identity(e)"), inputs)


def assert_refused(daemon, target, size, launch, line, *phrases):
    daemon.write(
        "bad.op",
        f'op bad(x: f32[{size}]) -> (y: f32[1])\nkernel bad on {target} {launch} """\n\n  {line}\n"""\n',
    )
    daemon.computectl("load", "bad.op")
    with rejected("INVALID_ARGUMENT", *phrases):
        daemon.infer("bad", {"x": random_array(4)})


@pytest.mark.parametrize(
    "launch, cause",
    [("grid(n - 5)", "at least 0"), ("block(1, n - 4)", "at least 1"), ("block(n * 64, 64)", "threads")],
)
def test_a_launch_that_cannot_be_made_is_refused(daemon, target, launch, cause):
    assert_refused(daemon, target, "n", launch, "", "bad.op:2:", cause)


@pytest.mark.parametrize("line, cause", [("y[0] = absent;", "absent"), ("#include <absent.h>", "absent.h")])
def test_an_error_in_the_text_gives_its_line(daemon, target, line, cause):
    assert_refused(daemon, target, "n", "", line, "bad.op:4", cause)


def test_the_targets_own_words_are_not_names(daemon, target):
    for name in {"cuda": ["new", "threadIdx", "z"], "opencl": ["local", "half"]}[target]:
        assert_refused(daemon, target, name, "", "", "bad.op:1:15:", "rename it")
