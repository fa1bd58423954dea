"""What the steps of Train compute, on one device and on several."""

import numpy as np
import pytest

from harness import assert_near, parse_model, random_array
from harness.train_stream import NumpyTrainer, TrainStream, cross_entropy

TWO = ["cpu:0", "cpu:1"]
SGD = {"optimizer": "OPTIMIZER_SGD"}
SQUARED = {"loss": "LOSS_MEAN_SQUARED_ERROR"}

DENSE_WEIGHTS = {"w1": random_array(5, 6), "b1": random_array(6), "w2": random_array(6, 3)}
SETTINGS = {"gain": np.float32(0.5), "low": np.float32([-0.9]), "high": np.float32([0.9])}
DENSE = parse_model(
    """(float[n, 5] x) => (float[n, 3] y) {
      s = Mul(x, gain)
      h = Gemm(s, w1, b1)
      t = Tanh(h)
      top = Identity(high)
      c = Clip(t, low, top)
      y = MatMul(c, w2) }""",
    DENSE_WEIGHTS | SETTINGS,
)

NORMED_WEIGHTS = {"k": random_array(3, 2, 1, 1), "g": 1 + random_array(3) / 4, "b": random_array(3, seed=1)}
STATISTICS = {"mean": random_array(3, seed=2), "variance": np.float32([1, 2, 3])}
NORMED = parse_model(
    """(float[n, 2, 2, 2] x) => (float[n, 3] y) {
      c = Conv(x, k)
      z = BatchNormalization<momentum=0.75>(c, g, b, mean, variance)
      t = Tanh(z)
      p = GlobalAveragePool(t)
      y = Flatten(p) }""",
    NORMED_WEIGHTS | STATISTICS,
)

DROPPED = parse_model(
    "(float[n, 64] x) => (float[n, 64] y) { s = Mul(x, w)\n y = Dropout(s, ratio) }",
    {"w": np.ones(64, np.float32), "ratio": np.float32(0.25)},
)
LINEAR_WEIGHTS = {"w": random_array(5, 3)}
LINEAR = parse_model("(float[n, 5] x) => (float[n, 3] y) { y = MatMul(x, w) }", LINEAR_WEIGHTS)

FIXED = {"scales": np.float32([1, 1, 2, 2]), "ratio": np.float32(0.2)}
RESIDUAL = parse_model(
    """(float[n, 3, 6, 6] x) => (float[n, 3] y) {
      c1 = Conv<pads=[1, 1, 1, 1]>(x, k1)
      z1 = BatchNormalization(c1, g, b, mean1, variance1)
      r1 = Relu(z1)
      c2 = Conv<pads=[1, 1, 1, 1]>(r1, k2)
      z2 = BatchNormalization(c2, g, b, mean2, variance2)
      s = Add(z2, r1)
      u = Resize(s, , scales)
      d = Dropout(u, ratio)
      p = GlobalAveragePool(d)
      f = Flatten(p)
      h = MatMul(f, w)
      y = BatchNormalization(h, g3, b3, mean, variance) }""",
    {"k1": random_array(16, 3, 3, 3), "k2": random_array(16, 16, 3, 3), "w": random_array(16, 3)}
    | {name: np.ones(16, np.float32) for name in ("g", "b", "mean1", "variance1", "mean2", "variance2")}
    | {"g3": NORMED_WEIGHTS["g"], "b3": NORMED_WEIGHTS["b"], **STATISTICS, **FIXED},
)
MODELS = {
    "dense.onnx": DENSE,
    "normed.onnx": NORMED,
    "dropped.onnx": DROPPED,
    "linear.onnx": LINEAR,
    "residual.onnx": RESIDUAL,
}

X, CLASSES, TARGETS = random_array(17, 5), random_array(17, dtype=np.int64) % 3, random_array(17, 3)


def dense(weights, x):
    return np.clip(np.tanh(x * 0.5 @ weights["w1"] + weights["b1"]), -0.9, 0.9) @ weights["w2"]


def convolved(weights, x):
    return np.einsum("nchw,oc->nhwo", x, weights["k"][..., 0, 0])


def normed(weights, x, statistics=None):
    c = convolved(weights, x)
    mean, variance = statistics or (c.mean((0, 1, 2)), c.var((0, 1, 2)))
    return np.tanh((c - mean) / np.sqrt(variance + 1e-5) * weights["g"] + weights["b"]).mean((1, 2))


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(MODELS, devices=[{"backend": "cpu"}, {"backend": "cpu"}, {"backend": "opencl"}])


def train(daemon, function, devices=("cpu:0",), **settings):
    return TrainStream(daemon.channel).start(function, devices=devices, **settings)


def assert_weights(stream, expected, tolerance=2e-4):
    weights = stream.weights()
    for name, value in expected.items():
        assert_near(weights[name], np.float32(value), tolerance, name)


@pytest.mark.parametrize(
    "devices",
    [
        ["cpu:0"],
        TWO,
        *(pytest.param(names, marks=pytest.mark.long) for names in (["opencl:0"], [*TWO, "opencl:0"])),
    ],
    ids="+".join,
)
def test_adam_and_cross_entropy(daemon, devices):
    """The last batch has one row, which leaves a second device with none."""
    reference = NumpyTrainer(DENSE_WEIGHTS, 0.05)
    with train(daemon, "dense", devices, learning_rate=0.05) as stream:
        assert (stream.started.devices, stream.started.weights) == (devices, 54)
        steps = stream.steps({"x": X}, CLASSES, batch_size=8)
        assert [(step.rows, step.labels) for step in steps] == [(8, 8), (8, 8), (1, 1)]
        for step, first in zip(steps, (0, 8, 16), strict=True):
            x, labels = X[first : first + 8], CLASSES[first : first + 8]
            assert step.correct == (dense(reference.weights, x).argmax(1) == labels).sum()
            loss = reference.step(lambda w, x=x, labels=labels: cross_entropy(dense(w, x), labels))
            assert step.loss == pytest.approx(loss, 1e-4)
        assert_weights(stream, reference.weights | SETTINGS)
        assert stream.finish() == []


@pytest.mark.long
def test_the_mock_card(serve_on_gpu):
    reference = NumpyTrainer(DENSE_WEIGHTS, 0.05)
    with train(serve_on_gpu("mock", {"dense.onnx": DENSE}), "dense", [], learning_rate=0.05) as stream:
        for _ in range(2):
            stream.steps({"x": X}, CLASSES)
            reference.step(lambda w: cross_entropy(dense(w, X), CLASSES))
        assert_weights(stream, reference.weights)


@pytest.mark.long
def test_momentum_and_squared_error_at_changing_rates(daemon):
    reference = NumpyTrainer(DENSE_WEIGHTS, 0, momentum=0.8)
    with train(daemon, "dense", learning_rate=0.1, momentum=0.8, **SGD, **SQUARED) as stream:
        for asked, reference.rate in ((0, 0.1), (0.03, 0.03), (0, 0.1)):
            [step] = stream.steps({"x": X}, TARGETS, learning_rate=asked)
            assert step.loss == pytest.approx(
                reference.step(lambda w: np.mean((dense(w, X) - TARGETS) ** 2)), 1e-4
            )
            assert (step.labels, step.correct) == (0, 0)
        assert_weights(stream, reference.weights)


def test_evaluation_changes_nothing_and_survives_huge_logits(daemon):
    weights = DENSE_WEIGHTS | {"w2": DENSE_WEIGHTS["w2"] * 1000}
    daemon.write(
        "models/huge.onnx", parse_model("(float[n, 6] x) => (float[n, 3] y) { y = MatMul(x, w2) }", weights)
    )
    daemon.computectl("reload")
    x = random_array(17, 6)
    with train(daemon, "huge") as stream:
        before = stream.fetch()
        [step] = stream.steps({"x": x}, CLASSES.astype(np.uint8)[:, None], evaluate=True)
        assert step.loss == pytest.approx(cross_entropy(x @ weights["w2"], CLASSES), 1e-5)
        assert stream.fetch() == before


@pytest.mark.parametrize("devices", [pytest.param(["cpu:0"], marks=pytest.mark.long), TWO], ids="+".join)
def test_batch_normalization_measures_the_whole_batch(daemon, devices):
    """Two devices get 3 rows and 2."""
    reference = NumpyTrainer(NORMED_WEIGHTS, 0.5, momentum=0)
    mean, variance = STATISTICS.values()
    with train(daemon, "normed", devices, learning_rate=0.5, **SGD) as stream:
        for seed in range(3):
            x = random_array(5, 2, 2, 2, seed=seed) + np.float32(np.arange(5)).reshape(5, 1, 1, 1)
            mean = 0.75 * mean + 0.25 * convolved(reference.weights, x).mean((0, 1, 2))
            variance = 0.75 * variance + 0.25 * convolved(reference.weights, x).var((0, 1, 2))
            [step] = stream.steps({"x": x}, CLASSES[:5])
            loss = reference.step(lambda w, x=x: cross_entropy(normed(w, x), CLASSES[:5]))
            assert step.loss == pytest.approx(loss, 1e-4)
        assert_weights(stream, reference.weights | {"mean": mean, "variance": variance})
        [step] = stream.steps({"x": x}, CLASSES[:5], evaluate=True)
        assert step.loss == pytest.approx(
            cross_entropy(normed(reference.weights, x, (mean, variance)), CLASSES[:5]), 1e-4
        )


@pytest.mark.long
def test_a_residual_network_learns_the_same_on_two_devices(daemon):
    x, results = random_array(11, 3, 6, 6), []
    for devices in (["cpu:0"], TWO):
        with train(daemon, "residual", devices, learning_rate=0.1, momentum=0.9, **SGD) as stream:
            losses = [
                step.loss for _ in range(3) for step in stream.steps({"x": x}, CLASSES[:11], batch_size=8)
            ]
            results.append((losses, stream.weights()))
    (losses, weights), (other_losses, other_weights) = results
    assert other_losses == pytest.approx(losses, 1e-3)
    for tensor in RESIDUAL.graph.initializer:
        assert_near(other_weights[tensor.name], weights[tensor.name], 1e-3, tensor.name)
        assert (weights[tensor.name].tobytes() == tensor.raw_data) == (tensor.name in FIXED)


def kept_by_dropout(daemon, devices, seed):
    """How many of 40 rows each column keeps, in two steps. The gradient counts them."""
    ones, counts = np.ones((40, 64), np.float32), []
    with train(daemon, "dropped", devices, seed=seed, learning_rate=1, **SGD, **SQUARED) as stream:
        for _ in range(2):
            before = stream.weights()["w"]
            [step] = stream.steps({"x": ones}, 0 * ones)
            count = (1 - stream.weights()["w"] / before) * ones.size * 0.75**2 / 2
            assert_near(count, np.round(count), 1e-4)
            assert step.loss == pytest.approx((count * (before / 0.75) ** 2).sum() / ones.size, 1e-4)
            counts.append(np.round(count))
        [step] = stream.steps({"x": ones}, 0 * ones, evaluate=True)
        assert step.loss == pytest.approx(np.mean(stream.weights()["w"] ** 2), 1e-5)
    return np.array(counts)


def test_dropout_goes_by_seed_step_and_row(daemon):
    counts = kept_by_dropout(daemon, ["cpu:0"], 1)
    assert abs(counts.mean() / 40 - 0.75) < 0.03
    assert 0.5 < counts.var() / (40 * 0.75 * 0.25) < 1.5
    assert (counts[0] != counts[1]).any()
    assert (kept_by_dropout(daemon, ["cpu:0"], 2) != counts).any()
    assert (kept_by_dropout(daemon, TWO, 1) == counts).all()


@pytest.mark.parametrize(("first", "second"), [(["cpu:0"], TWO), (TWO, ["cpu:1"])])
def test_a_checkpoint_resumes_on_other_devices(daemon, first, second):
    with train(daemon, "dense", first, learning_rate=0.05) as stream:
        stream.steps({"x": X[:16]}, CLASSES[:16], batch_size=8)
        checkpoint = stream.fetch(client_state=b"epoch 1")
        stream.steps({"x": X[:8]}, CLASSES[:8])
        expected = stream.weights()
    with train(daemon, "dense", second, checkpoint=checkpoint, learning_rate=0.05) as stream:
        assert (stream.started.steps, stream.started.client_state) == (2, b"epoch 1")
        assert stream.fetch(client_state=b"epoch 1") == checkpoint
        stream.steps({"x": X[:8]}, CLASSES[:8])
        assert_weights(stream, expected, 1e-5)


@pytest.mark.long
def test_a_larger_batch_keeps_the_shared_weights(daemon):
    x, labels = random_array(3000, 5), random_array(3000, dtype=np.int64) % 3
    with train(daemon, "dense", TWO) as stream:
        stream.steps({"x": X[:8]}, CLASSES[:8])
        expected = cross_entropy(dense(stream.weights(), x), labels)
        [step] = stream.steps({"x": x}, labels, evaluate=True)
        assert step.loss == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(
    "devices", [["opencl:0"], pytest.param(["cpu:0", "opencl:0"], marks=pytest.mark.long)]
)
def test_f16_lowers_its_loss_scale_until_the_gradients_fit(daemon, devices):
    targets = TARGETS * 200
    reference = NumpyTrainer(LINEAR_WEIGHTS, 1e-3, momentum=0)
    with train(daemon, "linear", devices, precision="mixed", learning_rate=1e-3, **SGD, **SQUARED) as stream:
        skipped = 0
        while stream.steps({"x": X}, targets)[0].skipped:
            assert_weights(stream, LINEAR_WEIGHTS, 0)
            skipped += 1
        assert 0 < skipped < 10
        reference.step(lambda w: np.mean((X @ w["w"] - targets) ** 2))
        for name, value in LINEAR_WEIGHTS.items():
            assert_near(
                stream.weights()[name] - value, np.float32(reference.weights[name] - value), 1e-2, name
            )
