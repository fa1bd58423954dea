"""Training models as exporters leave them: with a fixed batch, or in training mode."""

import numpy as np
import pytest

from harness import parse_model, random_array, reference_outputs, rejected
from harness.train_stream import NumpyTrainer, TrainStream, cross_entropy

X, LABELS = random_array(7, 2, 4), np.arange(7) % 3
WEIGHTS = {"w": random_array(8, 3), "v": random_array(4, 4)}
LONG = pytest.mark.long

FLAT = "f = Reshape(x, a)\n y = MatMul(f, w)"
HEADS = """t = Transpose<perm=[1, 0, 2]>(x)\n m = Reshape(t, a)\n p = MatMul(m, v)
    h = Reshape(p, b)\n s = Softmax(h)\n u = Reshape(s, c)\n r = Transpose<perm=[1, 0, 2]>(u)
    f = Reshape(r, d)\n y = MatMul(f, w)"""


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(devices=[{"backend": "cpu"}, {"backend": "cpu"}])


def train(daemon, rows, nodes, constants, **settings):
    model = parse_model(f"(float[{rows}, 2, 4] x) => (float[{rows}, 3] y) {{ {nodes} }}", WEIGHTS | constants)
    daemon.computectl("load", daemon.write("m.onnx", model))
    return TrainStream(daemon.channel).start("m", learning_rate=0.05, **settings)


def shapes(*sizes):
    return {name: np.int64(shape) for name, shape in zip("abcd", sizes, strict=False)}


def flat(weights, x):
    return x.reshape(-1, 8) @ weights["w"]


def heads(weights, x):
    powers = np.exp(x @ weights["v"]).reshape(-1, 2, 2, 2)
    return flat(weights, powers / powers.sum(-1, keepdims=True))


@pytest.mark.parametrize(
    ("rows", "nodes", "constants", "forward", "devices"),
    [
        (1, FLAT, shapes([1, -1]), flat, ["cpu:0"]),
        pytest.param(1, HEADS, shapes([2, 4], [2, 2, 2], [2, 1, 4], [1, 8]), heads, ["cpu:0"], marks=LONG),
        pytest.param(3, HEADS, shapes([6, 4], [2, 6, 2], [2, 3, 4], [3, 8]), heads, ["cpu:0"], marks=LONG),
        pytest.param(1, FLAT, shapes([-1, 8]), flat, ["cpu:0"], marks=LONG),
        pytest.param(1, FLAT, shapes([0, -1]), flat, ["cpu:0"], marks=LONG),
        pytest.param(4, FLAT, shapes([4, 8]), flat, ["cpu:0", "cpu:1"], marks=LONG),
    ],
    ids=["flat", "heads", "heads of 3", "inferred", "copied", "divided"],
)
def test_a_fixed_batch_takes_any_rows(daemon, rows, nodes, constants, forward, devices):
    reference = NumpyTrainer(WEIGHTS, 0.05)
    with train(daemon, rows, nodes, constants, devices=devices) as stream:
        for step, part in zip(
            stream.steps({"x": X}, LABELS, batch_size=4), (slice(4), slice(4, 7)), strict=True
        ):
            loss = reference.step(lambda w, part=part: cross_entropy(forward(w, X[part]), LABELS[part]))
            assert step.loss == pytest.approx(loss, 1e-4)


def test_a_fixed_batch_whose_rows_would_mix_is_refused(daemon):
    nodes = "m = ReduceMean<keepdims=1>(x)\n c = Sub(x, m)\n f = Flatten(c)\n y = MatMul(f, w)"
    with train(daemon, 1, nodes, {}) as stream, rejected("INVALID_ARGUMENT", "batches of 1", "dynamic first"):
        stream.steps({"x": X}, LABELS)


def test_evaluation_overrules_an_exported_training_mode(daemon):
    settings = {name: np.float32([1, 2]) for name in ("g", "b", "mean", "variance")}
    settings |= {"ratio": np.float32(0.5), "mode": np.array(True)}
    exported = """z, m, s = BatchNormalization<training_mode=1>(x, g, b, mean, variance)
        d, mask = Dropout(z, ratio, mode)\n f = Flatten(d)\n y = MatMul(f, w)"""
    inferring = """(float[n, 2, 4] x) => (y) {
        z = BatchNormalization(x, g, b, mean, variance)\n f = Flatten(z)\n y = MatMul(f, w) }"""
    logits = reference_outputs(parse_model(inferring, WEIGHTS | settings), {"x": X})["y"]
    with train(daemon, "n", exported, settings) as stream:
        [step] = stream.steps({"x": X}, LABELS, evaluate=True)
    assert step.loss == pytest.approx(cross_entropy(logits, LABELS), 1e-4)
