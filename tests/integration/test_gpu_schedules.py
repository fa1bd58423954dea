"""The GPU directives as people write them, and what they are told when one is wrong."""

import numpy as np
import pytest

from harness import assert_near, random_array

OPS = """
op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) { c[i, j] = sum[k < p](a[i, k] * b[k, j]) }
op row_sum(a: T[n, m]) -> (b: T[n]) { b[i] = sum[k < m](a[i, k]) }
op shares(x: f32[n, m]) -> (y: f32[n, m]) {
  total[i < n] = sum[k < m](exp(x[i, k]))
  y[i, j] = exp(x[i, j]) / total[i]
}
"""
TILES = "split i by 8 into io, ii; split j by 8 into jo, ji; split k by 4 into ko, ki"
TILES += "; reorder io, jo, ii, ji, ko, ki; bind io to block.y; bind jo to block.x; bind ii to thread.y"
ROW_SUMS = {
    "a_thread_a_row": "split i by 8 into rows, row; bind rows to block.x; bind row to thread.x",
    "a_block_a_row": "split_reduce k by 100 into ko, part; bind i to block.x; bind part to thread.x",
    "blocks_share_a_row": "split_reduce k by 192 into ko, parts; split parts by 64 into group, part;"
    " bind i to block.y; bind group to block.x; bind part to thread.x",
    "one_thread": "",
}
PRODUCTS = {
    "shared_then_local": "bind ji to thread.x; stage a at ko in shared; stage a at ki in local",
    "gathered": "bind ji to thread.x; stage a at ko in shared gathered; stage b at ko in shared gathered",
    "vectors": "vectorize ji; unroll ki; stage b at ko in shared double_buffered packed",
}


@pytest.fixture(scope="module", params=["mock", pytest.param("opencl", marks=pytest.mark.gpu)])
def daemon(request, serve_on_gpu):
    return serve_on_gpu(request.param, {"ops.op": OPS})


def run(daemon, function, inputs, schedule):
    daemon.write("mine.op", schedule)
    return daemon.run(function, inputs, "--schedule", "mine.op")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ROW_SUMS)
def test_ways_to_sum_rows(daemon, name):
    for shape in (13, 777), (3, 5):
        a = random_array(*shape)
        got = run(daemon, "row_sum", {"a": a}, f"schedule row_sum.b on gpu {{ {ROW_SUMS[name]} }}")
        assert_near(got["b"], a.sum(1))


@pytest.mark.gpu
@pytest.mark.parametrize("name", PRODUCTS)
def test_ways_to_tile_a_product(daemon, name):
    a, b = random_array(37, 53), random_array(53, 21)
    got = run(
        daemon, "product", {"a": a, "b": b}, f"schedule product.c on gpu {{ {TILES}; {PRODUCTS[name]} }}"
    )
    assert_near(got["c"], a @ b)


@pytest.mark.gpu
def test_a_block_computes_a_stage_together(daemon):
    schedule = """
      schedule shares.y on gpu { split j by 32 into jo, ji; bind i to block.x; bind ji to thread.x }
      schedule shares.total on gpu {
        compute_at y.i; split_reduce k by 32 into ko, part; bind part to thread.x
      }
    """
    x = random_array(5, 77)
    assert_near(run(daemon, "shares", {"x": x}, schedule)["y"], np.exp(x) / np.exp(x).sum(1, keepdims=True))


@pytest.mark.gpu
def test_a_block_computes_a_ragged_run_of_rows_together(daemon):
    schedule = """
      schedule shares.y on gpu {
        split i by 4 into io, ii; split j by 32 into jo, ji
        bind io to block.x; bind ii to thread.y; bind ji to thread.x
      }
      schedule shares.total on gpu {
        compute_at y.ii; split_reduce k by 32 into ko, part; bind part to thread.x
      }
    """
    x = random_array(19, 45)
    assert_near(run(daemon, "shares", {"x": x}, schedule)["y"], np.exp(x) / np.exp(x).sum(1, keepdims=True))


@pytest.mark.gpu
def test_more_blocks_than_a_grid_has_along_y(daemon):
    a = random_array(70001, 2)
    assert_near(
        run(daemon, "row_sum", {"a": a}, "schedule row_sum.b on gpu { bind i to block.y }")["b"], a.sum(1)
    )


@pytest.mark.parametrize(
    "stage, directives, reason",
    [
        ("product.c", "bind k to thread.x", "use `split_reduce` first"),
        ("product.c", "bind z to block.x", 'no loop "z"'),
        ("product.c", "bind i to block.x; bind j to block.x", "bound to block.x already"),
        ("product.c", "bind i to block.x; unroll i", "or bound"),
        ("product.c", "parallel i", "use `bind i to block.x`"),
        ("product.c", "tensorize i, j, k with mma", "no instruction"),
        ("product.c", "stage z at k in shared", 'no tensor "z"'),
        ("product.c", "call cudnn", 'no routine "cudnn"'),
        ("product.c", "split i by 8192 into io, ii; bind ii to thread.x", "8192 threads along x"),
        ("product.c", "bind i to block.x; stage b at i in shared", "bytes of shared memory"),
        ("product.c", "bind i to block.x; stage b at i in local", "bytes of local memory"),
        ("row_sum.b", "stage a at i in shared gathered", "cannot be `gathered`"),
        ("shares.total", "compute_at y.i; bind i to block.x", "only bind to threads"),
    ],
)
def test_a_wrong_directive_is_refused_with_its_reason(daemon, stage, directives, reason):
    function = stage.split(".")[0]
    inputs = {
        "product": ["a=f32[9,2000]", "b=f32[2000,2000]"],
        "row_sum": ["a=f32[9,9]"],
        "shares": ["x=f32[9,9]"],
    }
    daemon.write("bad.op", f"\nschedule {stage} on gpu {{ {directives} }}\n")
    error = daemon.computectl("run", function, *inputs[function], "--schedule", "bad.op", expect=1).stderr
    assert "bad.op:2:" in error and reason in error
