"""The vector exp, erf and tanh are our own polynomials, so they are checked over their whole range."""

import math

import numpy as np
import pytest

OPS = "\n".join(
    f"op {name}_of(x: f32[n]) -> (y: f32[n]) {{ y[i] = {name}(x[i]) }}" for name in ("exp", "erf", "tanh")
)
SMALL = np.geomspace(1e-30, 1, 4001)
ORDINARY = np.concatenate([np.linspace(-87, 88.7, 40001), np.linspace(-10, 10, 40001), SMALL, -SMALL])
INF = math.inf


@pytest.fixture(scope="module", params=["auto", "generic"])
def daemon(serve_for_module, request):
    return serve_for_module({"math.op": OPS}, devices=[{"backend": "cpu", "isa": request.param}])


def apply(daemon, name, values):
    return daemon.infer(f"{name}_of", {"x": np.asarray(values, np.float32)})["y"]


@pytest.mark.parametrize("name", ["exp", "erf", "tanh"])
def test_relative_error(daemon, name):
    x = ORDINARY.astype(np.float32)
    exact = [getattr(math, name)(value) for value in x.tolist()]
    np.testing.assert_allclose(apply(daemon, name, x), exact, rtol=5e-7, atol=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [0, 0, 0, 1, INF, INF, INF, math.nan]),
        ("erf", [-1, -1, -1, 0, 1, 1, 1, math.nan]),
        ("tanh", [-1, -1, -1, 0, 1, 1, 1, math.nan]),
    ],
)
def test_limits_are_exact(daemon, name, expected):
    np.testing.assert_array_equal(
        apply(daemon, name, [-INF, -3e38, -89, 0, 89, 3e38, INF, math.nan]), expected
    )
