"""Plans that are specialised in the background. Timing decides a trial, so either plan may win one."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import eventually, parse_model, random_array
from harness.batches import batched_answers
from harness.gpus import gpu_environment

W = random_array(32, 32, seed=1)
LAYER = parse_model("(float[n,32] x) => (float[n,32] y) { p = MatMul(x, w) y = Relu(p) }", {"w": W})
FIXED = parse_model("(float[5,32] x) => (float[5,32] y) { p = MatMul(x, w) y = Relu(p) }", {"w": W})
EAGER = {"specialise_after": "0.001ms"}


def ask(daemon, rows, function="layer"):
    x = np.random.default_rng().normal(size=(rows, 32)).astype(np.float32)
    np.testing.assert_allclose(daemon.infer(function, {"x": x})["y"], np.maximum(x @ W, 0), atol=1e-4)


def heat(daemon, rows):
    """Asks until the shape's trial is over."""
    verdict = re.compile(rf"layer\(f32\[{rows}, 32\]\) .* ms specialised")
    eventually(lambda: ask(daemon, rows) or verdict.search(daemon.log))


def plans(daemon):
    return daemon.query("status")["plans_compiled"]


def test_only_a_hot_shape_gets_a_plan_and_that_goes_with_the_general_one(serve):
    daemon = serve({"layer.onnx": LAYER, "fixed.onnx": FIXED}, cache=EAGER)
    for rows in range(2, 50):
        ask(daemon, rows)
        ask(daemon, 5, "fixed")
    heat(daemon, 37)
    for rows in [37, 36, 38] * 3:
        ask(daemon, rows)
    assert plans(daemon) == 3
    daemon.computectl("cache", "clear")
    assert daemon.query("cache", "list")["plans"] == 0
    heat(daemon, 21)
    assert daemon.stop() == 0


def test_a_shape_must_take_enough_time(serve):
    daemon = serve({"layer.onnx": LAYER}, cache={"specialise_after": "1h"})
    for _ in range(100):
        ask(daemon, 9)
    daemon.configure(cache=EAGER)
    daemon.computectl("reload")
    heat(daemon, 10)
    assert plans(daemon) == 2


def test_requests_go_on_while_the_compile_is_stuck(serve, toolchain):
    daemon = serve({"layer.onnx": LAYER}, cache=EAGER, environment=toolchain.environment)
    ask(daemon, 9)
    with toolchain.paused():
        for _ in range(40):
            ask(daemon, 9)
        toolchain.await_call()
        for rows in [9, 10] * 40:
            ask(daemon, rows)
        assert plans(daemon) == 1
    heat(daemon, 9)


@pytest.mark.long
def test_a_hot_shape_is_still_batched_with_others(serve):
    daemon = serve({"layer.onnx": LAYER}, cache=EAGER)
    heat(daemon, 9)
    inputs = [{"x": random_array(rows, 32, seed=seed)} for seed, rows in enumerate([9, 9, 9, 4, 9, 9])]
    for answer, given in zip(batched_answers(daemon, "layer", inputs), inputs, strict=True):
        np.testing.assert_allclose(answer["y"], np.maximum(given["x"] @ W, 0), atol=1e-4)


@pytest.mark.long
def test_a_gpu_gets_one_too(serve, tmp_path):
    environment = gpu_environment("mock", tmp_path)
    daemon = serve({"layer.onnx": LAYER}, cache=EAGER, devices=[{"backend": "cuda"}], environment=environment)
    heat(daemon, 9)
    assert plans(daemon) == 2


@pytest.mark.long
def test_batches_and_clearing_do_not_disturb_it(serve):
    daemon = serve({"layer.onnx": LAYER}, cache=EAGER, devices=[{"backend": "cpu"}] * 2)
    heat(daemon, 9)
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(ask, daemon, 9 + turn % 7) for turn in range(6000)]
        answers[3000].result()
        daemon.computectl("cache", "clear")
    for answer in answers:
        answer.result()
    daemon.computectl("cache", "clear")
    heat(daemon, 40)
    assert daemon.query("status")["worker_restarts"] == 0
    assert daemon.stop() == 0
