"""Random graphs give the same answers fused, op by op, and in ONNX Runtime with its optimisations off.

GRAPH_SEED is the first seed of the long run, and GRAPH_CASES is how many it takes.
"""

import os

import numpy as np
import onnx
import pytest

from harness.random_graphs import RandomGraph, reference_or_none
from harness.recipes import RECIPES

FIRST, COUNT = int(os.environ.get("GRAPH_SEED", 100)), int(os.environ.get("GRAPH_CASES", 300))
QUICK, LONG = range(3), range(FIRST, FIRST + COUNT)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module()


@pytest.fixture(scope="module")
def gpu_daemon(serve_on_gpu):
    return serve_on_gpu("mock")


def assert_same(actual, expected):
    """Operands are of the order of 1, so a result that cancels to less keeps errors of that order."""
    assert {name: (each.dtype, each.shape) for name, each in actual.items()} == {
        name: (each.dtype, each.shape) for name, each in expected.items()
    }
    for name, wanted in expected.items():
        tolerance = 2e-4 * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            actual[name].astype(float), wanted.astype(float), 0, tolerance, err_msg=name
        )


def check(daemon, seed):
    graph = RandomGraph(seed, RECIPES)
    name = graph.model.graph.name
    print(f"GRAPH_SEED={seed} GRAPH_CASES=1\n{onnx.printer.to_text(graph.model)}")
    daemon.write(f"models/{name}.onnx", graph.model)
    daemon.computectl("reload")
    for number, inputs in enumerate(graph.calls()):
        expected = reference_or_none(graph.model, inputs)
        assert expected or number > 0
        # ONNX Runtime lets through some empty tensors that an operator has no meaning for.
        if number > 0 and not (
            expected and all(each.size for each in (*inputs.values(), *expected.values()))
        ):
            continue
        for fuse in (True, False) if number == 0 else (True,):
            print(f"fuse={fuse}", {name: each.shape for name, each in inputs.items()})
            assert_same(daemon.infer(name, inputs, fuse=fuse), expected)


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.long) for seed in LONG)])
def test_all_ways_agree(daemon, seed):
    check(daemon, seed)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", LONG[:40])
def test_all_ways_agree_on_a_gpu(gpu_daemon, seed):
    check(gpu_daemon, seed)
