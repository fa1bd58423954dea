"""Ops, operators and networks under the automatic schedules, on OpenCL and on the mock CUDA driver."""

import math

import numpy as np
import pytest
from test_networks import NETWORKS
from test_operators import BY_THE_SPECIFICATION, LIKE_THE_REFERENCE

from harness import ROOT, assert_agrees, assert_near, random_array, rejected

LONG = pytest.mark.gpu
OPS = """
op lookup(table: f32[v, d], ids: i64[n]) -> (rows: f32[n, d], total: f32[]) {
  rows[i, j] = table[ids[i], j]
  total[] = sum[i < n](table[ids[i], 0])
}
op extremes(x: T[n, m]) -> (top: T[n], place: i64[n], turned: T[m, n]) {
  top[i] = max[k < m](x[i, k])
  place[i] = argmin[k < m](x[i, k])
  turned[j, i] = x[i, j]
}
op arithmetic(a: T[n], b: T[n]) -> (mixed: T[n], quotient: T[n], remainder: T[n], total: T[]) {
  mixed[i] = a[i] * b[i] - b[i]
  quotient[i] = a[i] / b[i]
  remainder[i] = a[i] % b[i]
  total[] = sum[i < n](a[i])
}
op saturate(x: f32[n], like: T[]) -> (y: T[n]) { y[i] = T(x[i]) }
op brain(x: f32[n]) -> (y: f32[n]) { y[i] = bf16(x[i]) }
"""
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
MANUAL = "".join(
    block for block in (ROOT / "docs/language.md").read_text().split("```")[1::2] if block.startswith("\n")
)


@pytest.fixture(scope="module", params=["mock", pytest.param("opencl", marks=pytest.mark.gpu)])
def daemon(request, serve_on_gpu):
    models = {name: each.model for name, each in LIKE_THE_REFERENCE.items()}
    models |= {name: each.model for name, (each, _) in BY_THE_SPECIFICATION.items()}
    models |= {name: model for name, (model, _) in NETWORKS.items()}
    files = {f"{name}.onnx": model for name, model in models.items()}
    return serve_on_gpu(request.param, files | {"ops.op": OPS, "manual.op": MANUAL})


def test_an_index_out_of_range_fails_only_its_call(daemon):
    table, ids = random_array(11, 5), np.arange(300) % 11
    for stray in 11, -1, 2**40:
        with rejected("INVALID_ARGUMENT", f"index {stray} "):
            daemon.infer("lookup", {"table": table, "ids": np.append(ids[1:], stray)})
    got = daemon.infer("lookup", {"table": table, "ids": ids})
    assert_near(got["rows"], table[ids])
    assert_near(got["total"], table[ids, 0].sum())


@LONG
@pytest.mark.parametrize("size", [0, 1])
def test_an_index_is_checked_on_the_shortest_axes(daemon, size):
    with rejected("INVALID_ARGUMENT", f"index {size} "):
        daemon.infer("lookup", {"table": random_array(size, 5), "ids": np.array([0, 0, size])})


@LONG
@pytest.mark.parametrize("rows, depth, columns", [(0, 5, 3), (4, 0, 3), (4, 5, 0)])
def test_empty_tensors(daemon, rows, depth, columns):
    a, b = random_array(rows, depth), random_array(depth, columns)
    assert_near(daemon.infer("product", {"a": a, "b": b})["c"], a @ b)


@LONG
@pytest.mark.parametrize("dtype", [bool, np.float16, np.float32, np.float64, *INTEGERS])
def test_every_type_is_moved_and_compared(daemon, dtype):
    x = random_array(5, 333, dtype=dtype)
    got = daemon.infer("extremes", {"x": x})
    for name, wanted in {"top": x.max(1), "place": x.argmin(1), "turned": x.T}.items():
        np.testing.assert_array_equal(got[name], wanted, name, strict=True)


@LONG
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_round_down_and_saturate(daemon, dtype):
    ends = np.iinfo(dtype)
    values = np.array([ends.min, ends.max, 0, 1, 7, *([-1, -7] if ends.min else [])], dtype)
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    got = daemon.infer("arithmetic", {"a": a, "b": b})
    with np.errstate(all="ignore"):
        wanted = {"mixed": a * b - b, "quotient": a // b, "remainder": a % b, "total": a.sum(dtype=dtype)}
    for name in wanted:
        np.testing.assert_array_equal(got[name], wanted[name], name)
    x = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9, -0.9])
    got = daemon.infer("saturate", {"x": x, "like": np.zeros((), dtype)})["y"]
    assert got.tolist() == [0, ends.max, ends.min, ends.max, ends.min, 2, 0]


@LONG
def test_sixteen_bit_floats_round_to_even(daemon):
    x = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 3e-7, 65520, -np.inf, np.nan])
    with np.errstate(over="ignore"):
        wanted = x.astype(np.float16)
    np.testing.assert_array_equal(
        daemon.infer("saturate", {"x": x, "like": np.zeros((), np.float16)})["y"], wanted
    )
    fraction, exponent = np.frexp(x.astype(float))
    np.testing.assert_array_equal(
        daemon.infer("brain", {"x": x})["y"], np.ldexp(np.round(fraction * 256) / 256, exponent)
    )


@LONG
def test_the_manuals_examples(daemon):
    x, row, ids = random_array(7, 1001), random_array(50), np.arange(50)[::-1].copy()
    assert_near(daemon.infer("softmax", {"x": x})["y"], np.exp(x) / np.exp(x).sum(1, keepdims=True))
    assert_near(
        daemon.infer("mean_square", {"x": x.reshape(7, 7, -1)})["y"], (x * x).reshape(7, 7, -1).mean(2)
    )
    got = daemon.infer("window_sums", {"x": row}, width=5, stride=3, scale=0.5)
    assert_near(got["y"], np.convolve(row, np.ones(5), "valid")[::3] / 2)
    got = daemon.infer("running_total", {"x": row})
    assert_near(got["y"], row.cumsum())
    assert got["peak"] == row.cumsum().argmax()
    got = daemon.infer("three_reads", {"x": row, "ids": ids})
    assert_near(got["proved"], [0, *row[:-1]])
    assert_near(got["padded"], [-math.inf, *row[1::2], *[-math.inf] * 24])
    assert_near(got["checked"], row[ids])


@LONG
@pytest.mark.parametrize("name", LIKE_THE_REFERENCE)
def test_operator_agrees_with_onnx_runtime(daemon, name):
    each = LIKE_THE_REFERENCE[name]
    assert_agrees(daemon.infer(name, each.inputs), each.model, each.inputs)


@LONG
@pytest.mark.parametrize("name", BY_THE_SPECIFICATION)
def test_operator_follows_the_specification(daemon, name):
    each, expected = BY_THE_SPECIFICATION[name]
    assert_near(daemon.infer(name, each.inputs)["y0"], expected)


@LONG
@pytest.mark.parametrize("name", NETWORKS)
def test_network_agrees_with_onnx_runtime(daemon, name):
    model, calls = NETWORKS[name]
    for inputs in calls[:2]:
        assert_agrees(daemon.infer(name, inputs), model, inputs)
