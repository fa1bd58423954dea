"""The automatic GPU schedules of shapes that the usual rules would serve badly."""

import re

import numpy as np
import pytest
from test_operators import case, normal, weights

from harness import assert_agrees, assert_near, random_array

OPS = """
op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) { c[i, j] = sum[k < p](a[i, k] * b[k, j]) }
op row_sum(a: f32[n, m]) -> (b: f32[n]) { b[i] = sum[k < m](a[i, k]) }
op shares(a: f32[n, m]) -> (y: f32[n, m]) {
  total[i < n] = sum[k < m](exp(a[i, k]))
  y[i, j] = exp(a[i, j]) / total[i]
}
"""
GROUPED = case("Conv", normal(2, 15, 6, 7), weights(27, 5, 3, 3), weights(27), group=3, pads=[1] * 4)
DEEP = case("Conv", normal(2, 32, 6, 7), weights(20, 32, 3, 3), weights(20), pads=[1] * 4, strides=[1, 2])


@pytest.fixture(scope="module")
def daemon(serve_on_gpu):
    return serve_on_gpu("mock", {"ops.op": OPS, "grouped.onnx": GROUPED.model, "deep.onnx": DEEP.model})


def schedule_of(daemon, function, *inputs):
    return daemon.computectl("explain", function, *inputs, "--stage", "schedule").stdout


def test_a_grouped_convolution_is_a_batch_of_tiled_products(daemon):
    schedule = schedule_of(daemon, "grouped", *daemon.input_arguments(GROUPED.inputs))
    assert schedule.count("gathered") == 2
    daemon.write("printed.op", schedule)
    for options in [], ["--schedule", "printed.op"]:
        assert_agrees(daemon.run("grouped", GROUPED.inputs, *options), GROUPED.model, GROUPED.inputs)


def test_a_step_of_a_convolution_stays_at_one_place_in_the_window(daemon):
    schedule = schedule_of(daemon, "deep", *daemon.input_arguments(DEEP.inputs))
    assert "fuse k1, k2, k0 into depth" in schedule
    assert re.search(r"layout \S+ as i2, i3, i1, i0", schedule)
    daemon.write("printed.op", schedule)
    for options in [], ["--schedule", "printed.op"]:
        assert_agrees(daemon.run("deep", DEEP.inputs, *options), DEEP.model, DEEP.inputs)


def test_tiles_are_fetched_four_at_a_time_whether_or_not_their_rows_are_aligned(daemon):
    source = daemon.computectl(
        "explain", "product", "a=f32[70,44]", "b=f32[44,52]", "--stage", "source"
    ).stdout
    assert len(set(re.findall(r"load4_f32\(&r\d+\[0\], &(b\d)", source))) == 2
    for depth, columns in (44, 52), (43, 50):
        a, b = random_array(70, depth), random_array(depth, columns)
        assert_near(daemon.infer("product", {"a": a, "b": b})["c"], a @ b)


@pytest.mark.parametrize("function", ["row_sum", "shares"])
def test_many_short_rows_have_a_thread_each(daemon, function):
    assert "split_reduce" not in schedule_of(daemon, function, "a=f32[1000000,5]")
    assert "split_reduce" in schedule_of(daemon, function, "a=f32[1000000,77]")


def test_a_thin_side_of_a_large_product_has_a_thin_tile(daemon):
    for loop, rows, columns in ("i", 4, 4096), ("j", 4096, 4):
        schedule = schedule_of(daemon, "product", f"a=f32[{rows},4096]", f"b=f32[4096,{columns}]")
        assert re.search(f"split {loop} by (16|32) ", schedule)


@pytest.mark.gpu
def test_thin_shapes_give_the_same_answers(daemon):
    a = random_array(40001, 5)
    assert_near(daemon.infer("row_sum", {"a": a})["b"], a.sum(1))
    assert_near(daemon.infer("shares", {"a": a})["y"], np.exp(a) / np.exp(a).sum(1, keepdims=True))
    a, b = random_array(3, 1031), random_array(1031, 1033)
    assert_near(daemon.infer("product", {"a": a, "b": b})["c"], a @ b)
