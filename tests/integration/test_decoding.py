"""A decoder's step: one query row against a cache that grows."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import assert_agrees, eventually, parse_model, random_array, rejected
from harness.kept import KeptTensors

STEP = parse_model(
    """(float[4, n, 64] query, float[4, old, 64] past, float[4, n, 64] new)
        => (float[4, n, 64] y, float[4, length, 64] keys) {
        keys = Concat<axis=1>(past, new)
        turned = Transpose<perm=[0, 2, 1]>(keys)  scaled = Mul(turned, scale)
        scores = MatMul(query, scaled)  weights = Softmax(scores)  y = MatMul(weights, keys) }""",
    {"scale": np.float32(0.125)},
)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"step.onnx": STEP})


def step_inputs(old, rows=1):
    return {
        "query": random_array(4, rows, 64),
        "past": random_array(4, old, 64, seed=1),
        "new": random_array(4, rows, 64, seed=old),
    }


def test_one_plan_serves_every_length(daemon):
    daemon.infer("step", step_inputs(5))
    compiled = daemon.query("status")["kernels_compiled"]
    for old in (2, 15, 16, 63, 300):
        assert_agrees(daemon.infer("step", step_inputs(old)), STEP, step_inputs(old))
    assert daemon.query("status")["kernels_compiled"] == compiled


@pytest.mark.parametrize(("rows", "is_packed"), [(1, False), (20, True)])
def test_keys_are_packed_only_for_several_rows(daemon, rows, is_packed):
    arguments = daemon.input_arguments(step_inputs(50, rows))
    loops = daemon.computectl("explain", "step", *arguments, "--stage", "loops").stdout
    assert ("scaled[" in loops) == is_packed


def test_a_kept_cache_grows_in_recycled_memory_which_is_given_back(daemon):
    def resident_mebibytes():
        status = Path(f"/proc/{daemon.query('devices')[0]['pid']}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024

    tensors, inputs = KeptTensors(daemon), step_inputs(8190)  # which passes 8 MiB as it grows
    daemon.infer("step", inputs)
    before, expected, handle = resident_mebibytes(), inputs["past"], tensors.put(inputs["past"])
    for step in range(5):
        new = random_array(4, 1, 64, seed=step)
        grown = tensors.call("step", inputs | {"past": handle, "new": new}, **{"compute_keep:keys": True})
        tensors.free(handle)
        expected, handle = np.concatenate([expected, new], 1), grown["keys"]
    np.testing.assert_array_equal(tensors.get(handle), expected)
    tensors.free(handle)
    eventually(lambda: resident_mebibytes() < before + 4, 10)


def test_a_whole_cache_is_freed_in_one_call_or_not_at_all(daemon):
    tensors = KeptTensors(daemon)
    first, second, third = (tensors.put(random_array(3)) for _ in range(3))
    with rejected("NOT_FOUND", "absent"):
        tensors.free(first, second, "absent")
    assert tensors.listing().keys() == {first, second, third}
    tensors.free(first, third, first)
    assert tensors.listing().keys() == {second}
