"""GPU schedules under Oclgrind, which reports races, divergent barriers, and accesses out of bounds."""

import numpy as np
import pytest
from test_operators import case, normal, weights

from harness import assert_agrees, assert_near

LONG = pytest.mark.gpu
OPS = '''
op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) { c[i, j] = sum[k < p](a[i, k] * b[k, j]) }

op racing(x: f32[n]) -> (y: f32[n])
kernel racing on opencl block(n) """ y[0] = x[get_local_id(0)]; """

op straying(x: f32[n]) -> (y: f32[n])
kernel straying on opencl block(n) """ y[get_local_id(0)] = x[get_local_id(0) + (1 << 28)]; """
'''
TILED = """schedule product.c on gpu {
  split i by 16 into io, ii
  split j by 16 into jo, ji
  split k by 16 into ko, ki
  reorder io, jo, ii, ji, ko, ki
  bind io to block.y; bind jo to block.x; bind ii to thread.y; bind ji to thread.x
  stage a at ko in shared double_buffered
  stage b at ko in shared double_buffered
}"""
AUTOMATIC = {
    "product": case("MatMul", normal(37, 53), normal(53, 21)),
    "wide_product": case("MatMul", normal(131, 19), weights(19, 70)),
    "deep_product": case("MatMul", normal(9, 1031), normal(1031, 17)),
    "batched_product": case("MatMul", normal(3, 17, 33), normal(3, 33, 18)),
    "transposed_product": case("Gemm", normal(35, 20), normal(33, 35), normal(33), transA=1, transB=1),
    "half_product": case("MatMul", normal(20, 36).astype(np.float16), normal(36, 28).astype(np.float16)),
    "product_by_a_vector": case("MatMul", normal(1, 301), weights(301, 43)),
    "convolution": case("Conv", normal(2, 5, 9, 11), weights(19, 5, 3, 3), weights(19), pads=[1] * 4),
    "strided_convolution": case(
        "Conv", normal(1, 3, 19, 17), weights(17, 3, 7, 7), pads=[3] * 4, strides=[2, 2]
    ),
    "pointwise_convolution": case("Conv", normal(1, 37, 7, 7), weights(35, 37, 1, 1)),
    "grouped_convolution": case("Conv", normal(1, 12, 6, 7), weights(34, 6, 3, 3), group=2, pads=[1] * 4),
    "depthwise_convolution": case("Conv", normal(1, 7, 9, 10), weights(7, 1, 3, 3), group=7, pads=[1] * 4),
    "short_softmax": case("Softmax", normal(37, 13)),
    "long_softmax": case("Softmax", normal(3, 1301)),
    "softmax_of_columns": case("Softmax", normal(67, 35), axis=0),
    "layer_norm": case("LayerNormalization", normal(2, 7, 389), normal(389), normal(389, seed=1)),
    "row_sums": case("ReduceSum", normal(11, 777), [1]),
    "column_sums": case("ReduceSum", normal(777, 11), [0]),
    "whole_sum": case("ReduceSum", normal(70001)),
    "search": case("ArgMax", normal(5, 601), axis=1),
    "pooling": case("GlobalAveragePool", normal(2, 9, 7, 7)),
    "elementwise": case("Add", normal(13, 79), normal(79)),
    "transpose": case("Transpose", normal(45, 67)),
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("oclgrind") / "oclgrind.log"


@pytest.fixture(scope="module")
def daemon(serve_on_gpu, log):
    models = {f"{name}_model.onnx": each.model for name, each in AUTOMATIC.items()}
    return serve_on_gpu("oclgrind", models | {"ops.op": OPS}, log.parent)


@pytest.fixture
def reports(daemon, log):
    """Gives what Oclgrind has said during this test."""
    log.write_text("")
    return lambda: log.read_text().strip("\0")


@pytest.mark.parametrize("name, report", [("racing", "data race"), ("straying", "Invalid read")])
def test_a_faulty_kernel_is_reported(daemon, reports, name, report):
    daemon.infer(name, {"x": normal(8)})
    assert report in reports()


def test_double_buffered_tiles(daemon, reports):
    a, b = normal(37, 53), normal(53, 21)
    daemon.write("tiled.op", TILED)
    assert_near(daemon.run("product", {"a": a, "b": b}, "--schedule", "tiled.op")["c"], a @ b)
    assert reports() == ""


@LONG
@pytest.mark.parametrize("name", AUTOMATIC)
def test_automatic_schedule(daemon, reports, name):
    each = AUTOMATIC[name]
    tolerance = 2e-3 if name == "half_product" else 1e-4
    assert_agrees(daemon.infer(f"{name}_model", each.inputs), each.model, each.inputs, tolerance)
    assert reports() == ""
