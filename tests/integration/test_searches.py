"""argmax and argmin read each value twice, from memory, since two kernels may round it differently."""

import numpy as np
import pytest

from harness import parse_model, random_array

OPS = """
op peak(x: f32[n, m], w: f32[m]) -> (y: i64[n]) {
  y[i] = argmax[k < m](exp(x[i, k]) * w[k] + sin(x[i, k]))
}

op trough(x: f32[n, m]) -> (y: i64[n]) {
  e[i < n, k < m] = exp(x[i, k])
  view[k < m, i < n] = e[i, k]
  y[i] = argmin[k < m](view[k, i])
}
"""
MODEL = parse_model("(float[n, m] x) => (int64[n] y) { e = Exp(x) y = ArgMax<axis=1, keepdims=0>(e) }")

# The vector exp is a polynomial, and the scalar one is the C library's.
ONE_SIDE_IN_VECTORS = """
schedule peak."y/extreme" on cpu {
  split_reduce k by 16 into step, lane
  vectorize lane
}
schedule peak.y on cpu {}
"""


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"searches.op": OPS, "model.onnx": MODEL})


@pytest.mark.parametrize("schedule", ["", ONE_SIDE_IN_VECTORS])
def test_an_inexact_body_gives_the_place_of_its_extreme(daemon, schedule):
    x, w = random_array(500, 37), random_array(37)
    options = ["--schedule", daemon.write("mine.op", schedule)] if schedule else []
    places = daemon.run("peak", {"x": x, "w": w}, *options)["y"]
    values = np.exp(x.astype(float)) * w + np.sin(x)
    np.testing.assert_allclose(values[np.arange(len(x)), places], values.max(1), atol=1e-4)


@pytest.mark.parametrize("function", ["trough", "model"])
def test_what_is_searched_cannot_be_inlined(daemon, function):
    daemon.write("mine.op", f"schedule {function}.e on cpu {{ inline }}")
    message = daemon.computectl("run", function, "x=f32[4,9]", "--schedule", "mine.op", expect=1).stderr
    assert "mine.op:1:" in message and "searched for its extreme" in message
