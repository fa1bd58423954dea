"""All speed comes through the schedule, which can be printed, edited and handed back."""

import re

import numpy as np
import pytest

from harness import assert_agrees, assert_near, networks, parse_model, random_array

CONVOLUTION = parse_model(
    "(float[n,20,9,11] x) => (float[n,24,9,11] y) { c = Conv<pads=[1,1,1,1]>(x, w)\n y = Relu(c) }",
    {"w": random_array(24, 20, 3, 3)},
)
IMAGE = {"x": random_array(2, 20, 9, 11)}
OPS = """
op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) {
  c[i, j] = sum[k < p](a[i, k] * b[k, j])
}

op rows(x: f32[..., m]) -> (y: f32[..., m]) {
  top[...] = max[k < m](x[..., k])
  e[..., j < m] = exp(x[..., j] - top[...])
  total[...] = sum[k < m](e[..., k])
  y[..., j] = e[..., j] / total[...]
}

op blur(x: f16[c, h], w: f16[o, c, r]) -> (y: f16[o, h]) {
  y[f, i] = sum[q < c, k < r](pad(x[q, i + k - 1], 0) * w[f, q, k])
}
"""
MATRICES = "a=f32[13,7]", "b=f32[7,35]"


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    softmax = parse_model("(float[n,m] x) => (float[n,m] y) { y = Softmax(x) }")
    return serve_for_module(
        {
            "conv.onnx": CONVOLUTION,
            "mobilenet.onnx": networks.mobilenet_v2(),
            "encoder.onnx": networks.minilm("batch", "length"),
            "normalise.onnx": softmax,
            "ops.op": OPS,
        }
    )


def explain(daemon, stage, *arguments):
    return daemon.computectl("explain", *arguments, "--stage", stage).stdout


def without(schedule, keywords):
    return re.sub(rf"(?m)^\s*({keywords}) .*$", "", schedule)


@pytest.mark.parametrize("target", ["cpu:avx2", "cpu:avx512", "cpu:neon"])
@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        ("mobilenet", networks.image_inputs()),
        ("encoder", networks.token_inputs(2, 19)),
        (
            "blur",
            {"x": random_array(20, 50, dtype=np.float16), "w": random_array(24, 20, 3, dtype=np.float16)},
        ),
    ],
)
def test_printed_schedule_alone_gives_the_same_source(daemon, function, inputs, target):
    call = [function, *daemon.input_arguments(inputs), "--target", target]
    daemon.write("printed.op", explain(daemon, "schedule", *call))
    automatic = explain(daemon, "source", *call)
    assert explain(daemon, "source", *call, "--schedule", "printed.op", "--no-auto-schedule") == automatic
    assert explain(daemon, "source", *call, "--no-auto-schedule") != automatic


@pytest.mark.parametrize("keywords", ["layout", "vectorize|unroll", "reorder"])
def test_deleting_directives_changes_the_source_and_not_the_answer(daemon, keywords):
    call = ["conv", *daemon.input_arguments(IMAGE)]
    printed = explain(daemon, "schedule", *call)
    daemon.write("edited.op", without(printed, keywords))
    assert explain(daemon, "source", *call, "--schedule", "edited.op") != explain(daemon, "source", *call)
    assert_agrees(daemon.run("conv", IMAGE, "--schedule", "edited.op"), CONVOLUTION, IMAGE)


@pytest.mark.parametrize("batch", [0, 1, 5])
def test_printed_schedule_suits_other_sizes(daemon, batch):
    daemon.write("printed.op", explain(daemon, "schedule", "conv", *daemon.input_arguments(IMAGE)))
    other = {"x": random_array(batch, 20, 9, 11)}
    assert_agrees(daemon.run("conv", other, "--schedule", "printed.op"), CONVOLUTION, other)


def test_a_directive_left_behind_by_inlining_says_where_it_belongs(daemon):
    daemon.write(
        "stale.op", "schedule conv.c on cpu {\n}\nschedule conv.y on cpu {\n  layout w as i1, i2, i3, i0\n}\n"
    )
    call = ["run", "conv", *daemon.input_arguments(IMAGE), "--schedule", "stale.op"]
    error = daemon.computectl(*call, expect=1).stderr
    assert "stale.op:4:" in error
    assert 'but "c" does' in error


@pytest.mark.parametrize("rows", [1, 8])
def test_softmax_is_one_launch(daemon, rows):
    assert daemon.query("run", "normalise", f"x=f32[{rows},100]")["kernels"] == 1


def test_loops_are_shown_in_the_schedules_own_words(daemon):
    block = "split j by 32 into jo, ji\n reorder i, jo, k, ji\n parallel i\n vectorize ji"
    daemon.write("mine.op", f"schedule product.c on cpu {{\n {block}\n}}\n")
    loops = explain(daemon, "loops", "product", *MATRICES, "--schedule", "mine.op")
    lines = [line.strip() for line in loops.splitlines()]
    assert "parallel for i < m:" in lines
    assert "vectorized for ji < 32:" in lines
    assert "acc[ji] = acc[ji] + a[i, k] * b[k, jo * 32 + ji]" in lines


def test_padded_half_precision_operands_are_converted_once(daemon):
    x, w = random_array(20, 50, dtype=np.float16), random_array(24, 20, 3, dtype=np.float16)
    inputs = {"x": x, "w": w}
    assert "rewrite plain_operands" in explain(daemon, "schedule", "blur", *daemon.input_arguments(inputs))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x.astype(float), [(0, 0), (1, 1)]), 3, axis=1)
    assert_near(daemon.infer("blur", inputs)["y"], np.einsum("qik,fqk->fi", windows, w.astype(float)), 1e-3)


@pytest.mark.parametrize(
    ("directives", "reason"),
    [
        ("parallel k", "would race"),
        ("vectorize k", "would race"),
        ("unroll i", "varies with the request"),
        ("split z by 2 into a, b", "the loops here are i, j, k"),
        ("split i by 2 into j, b", 'already a loop "j"'),
        ("fuse i, k into both", "not directly inside"),
        ("fuse j, k into both", "only be fused with another"),
        ("split i by 2000 into a, b; unroll b", "limit is 1024"),
        ("vectorize i; vectorize j", "one vector loop"),
        ("inline", "is an output"),
        ("layout b as j / 8, k", "leaves out part of"),
        ("bind i to block.x", "use `parallel i`"),
        ("stage a at k in shared", "in local"),
        ("rewrite faster", "plain_operands"),
    ],
)
def test_illegal_schedule_is_refused_at_its_line(daemon, directives, reason):
    daemon.write("bad.op", f"schedule product.c on cpu {{\n  {directives}\n}}\n")
    error = daemon.computectl("run", "product", *MATRICES, "--schedule", "bad.op", expect=1).stderr
    assert "bad.op:2:" in error
    assert reason in error


def test_legal_gpu_block_leaves_the_cpu_alone(daemon):
    block = """
      split i by 16 into io, ii
      split j by 16 into jo, ji
      split k by 8 into ko, ki
      reorder io, jo, ii, ji, ko, ki
      bind io to block.y; bind jo to block.x; bind ii to thread.y; bind ji to thread.x
      stage a at ko in shared double_buffered
      stage b at ko in shared
      stage a at ki in local
      unroll ki
    """
    daemon.write("gpu.op", f"schedule product.c on gpu {{{block}}}\n")
    call = ["product", *MATRICES]
    assert explain(daemon, "source", *call, "--schedule", "gpu.op") == explain(daemon, "source", *call)


def test_padding_far_larger_than_the_input_is_not_stored(daemon):
    far = 2**30
    x, w = random_array(1, 1, 1, 1, 16, dtype=np.float16), random_array(1, 3, 3, 16, 16, dtype=np.float16)
    pads = {f"pad_{side}": far for side in ("left", "right", "top", "bottom")}
    y = daemon.infer("conv2d_nc1hwc0", {"x": x, "w": w}, dilation_h=far, dilation_w=far, **pads)["y"]
    assert_near(y.ravel(), w[0, 1, 1].astype(float) @ x.ravel().astype(float), 1e-3)


@pytest.mark.parametrize("shape", [(40,), (6, 40), (2, 3, 40), (1, 2, 3, 40)])
@pytest.mark.parametrize("stage", [None, "top", "e", "total"])
def test_one_block_of_a_row_group_is_enough_at_any_rank(daemon, stage, shape):
    block = "compute_at y.rest" if stage else "layout x as m / 8, rest, m % 8"
    daemon.write("one.op", f"schedule rows.{stage or 'top'} on cpu {{\n {block}\n}}\n")
    x = random_array(*shape)
    assert_near(
        daemon.run("rows", {"x": x}, "--schedule", "one.op")["y"],
        np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    )
    assert daemon.query("run", "rows", *daemon.input_arguments({"x": x}))["kernels"] == 1


def test_an_outputs_axes_go_by_their_sizes_names_too(daemon):
    daemon.write("sized.op", "schedule product.c on cpu {\n layout c as n / 4, m, n % 4\n}\n")
    a, b = random_array(13, 7), random_array(7, 35)
    assert_near(daemon.run("product", {"a": a, "b": b}, "--schedule", "sized.op")["c"], a @ b)


def test_a_tile_too_large_for_the_registers_is_still_right(daemon):
    block = "split i by 24 into io, ii; split j by 32 into jo, ji; reorder io, jo, k, ii, ji"
    block += "; unroll ii; vectorize ji"
    daemon.write("large.op", f"schedule product.c on cpu {{\n {block}\n}}\n")
    a, b = random_array(53, 7), random_array(7, 70)
    assert_near(daemon.run("product", {"a": a, "b": b}, "--schedule", "large.op")["c"], a @ b)


@pytest.mark.parametrize(("rows", "is_packed"), [(2, False), (200, True)])
def test_an_operand_of_open_size_is_packed_for_many_rows(daemon, rows, is_packed):
    schedule = explain(daemon, "schedule", "product", f"a=f32[{rows},300]", "b=f32[300,400]")
    assert ("layout b as" in schedule) == is_packed
