"""The Python client's trainer, which must learn what `computectl train` does, and the MNIST example."""

import gzip
import os
import re
import signal

import numpy as np
import onnx
import pytest

import compute_client
from compute_client import FailedPreconditionError, InvalidArgumentError
from compute_client._training.examples import Examples
from harness import assert_near, parse_model, random_array, reference_outputs
from harness.python_client import EXAMPLES, client_environment, run_python

pytestmark = pytest.mark.usefixtures("no_client_settings")

W = random_array(6, 3) / 4
LINEAR = parse_model("(float[n, 6] x) => (float[n, 3] y) { y = MatMul(x, w) }", {"w": W})
X = random_array(100, 6)
LABELS = X[:, :3].argmax(1)
FIT = {"epochs": 3, "batch_size": 16}  # whose last batch is ragged
COMMAND = "train linear.onnx x=x.npy --labels labels.npy -o out.onnx --batch 16 --seed 7 --lr 0.05"


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = serve_for_module(devices=[{"backend": "cpu"}] * 2)
    np.save(served.folder / "x.npy", X)
    np.save(served.folder / "labels.npy", LABELS)
    return served


@pytest.fixture(scope="module")
def model(daemon):
    with compute_client.connect(daemon.address) as client:
        yield client.load(daemon.write("linear.onnx", LINEAR))


@pytest.fixture
def start(model, tmp_path):
    """Gives a trainer, whose checkpoint is the same each time."""
    usual = {"seed": 7, "learning_rate": 0.05, "checkpoint": tmp_path / "run.checkpoint"}
    return lambda **settings: model.trainer(**usual | settings)


def weights_of(source):
    model = onnx.load_from_string(source.export() if hasattr(source, "export") else source.read_bytes())
    return onnx.numpy_helper.to_array(model.graph.initializer[0])


@pytest.fixture(scope="module")
def expected(daemon, model):
    """The weights after computectl's three epochs."""
    daemon.computectl(*COMMAND.split(), "--epochs", 3)
    return weights_of(daemon.folder / "out.onnx")


def cross_entropy(weights):
    logits = X @ weights
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(X)), LABELS])


def test_it_learns_what_computectl_does(start, expected, tmp_path):
    heard = []
    with start(checkpoint=None) as trainer:
        history = trainer.fit(X, LABELS, **FIT, test=({"x": X}, LABELS), on_epoch=heard.append)
        trainer.save(tmp_path / "trained.onnx")
    np.testing.assert_array_equal(weights_of(tmp_path / "trained.onnx"), expected)
    assert (heard, [epoch.number for epoch in history], trainer.steps) == (history, [1, 2, 3], 21)
    assert history[2].train.loss < history[0].train.loss
    assert history[2].test.loss == pytest.approx(cross_entropy(expected), rel=1e-5)
    assert history[2].test.accuracy == np.mean((X @ expected).argmax(1) == LABELS)
    assert [path.name for path in tmp_path.iterdir()] == ["trained.onnx"]
    with pytest.raises(FailedPreconditionError, match="has ended"):
        trainer.export()


@pytest.mark.long
def test_two_devices_learn_the_same(start, expected):
    with start(devices=["cpu:0", "cpu:1"]) as trainer:
        trainer.fit(X, LABELS, **FIT)
        assert_near(weights_of(trainer), expected)
    with pytest.raises(compute_client.NotFoundError, match="cpu:2"):
        start(devices="cpu:0,cpu:2")


@pytest.mark.long
def test_mixed_precision_learns_almost_the_same(start, expected):
    with start(precision="mixed") as trainer:
        trainer.fit(X, LABELS, **FIT)
        assert 0 < np.abs(weights_of(trainer) - expected).max() < 0.05


def test_single_steps_of_sgd(start):
    settings, targets = {"optimizer": "sgd", "loss": "mse", "momentum": 0.5}, np.ascontiguousarray(X[:, 3:])
    weights, velocity = W, 0
    for steps, rate in enumerate([0.1, 0.3]):
        error = X @ weights - targets
        velocity = 0.5 * velocity + 2 * X.T @ error / error.size
        weights = weights - rate * velocity
        with start(**settings) as trainer:
            assert trainer.steps == steps
            measured = trainer.step(X, targets, learning_rate=rate)
            assert (measured.loss, measured.accuracy) == (pytest.approx(np.mean(error**2), rel=1e-5), None)
            assert_near(weights_of(trainer), weights)
            trainer.save_checkpoint()


def test_bad_data_costs_no_weights(start):
    with start() as trainer:
        for inputs, labels, message in [
            (np.float64(X), LABELS, 'input "x": expected float32[n, 6], got float64[100, 6]'),
            (X[:, :5], LABELS, "got float32[100, 5]"),
            ({"z": X}, LABELS, "expected a dict of ['x'], got ['z']"),
            (X[:0], LABELS[:0], "expected a row for each example"),
            (X, LABELS[1:], "has 100 rows, but labels have 99"),
            (X, np.float32(LABELS), 'targets need loss="mse"'),
            (X[:2], [0, 3], "row 1 holds 3; expected a class number from 0 to 2"),
        ]:
            with pytest.raises(InvalidArgumentError, match=re.escape(message)):
                trainer.step(inputs, labels)
        assert trainer.evaluate(X, LABELS).loss == pytest.approx(cross_entropy(W), rel=1e-5)
        assert trainer.steps == 0


def test_a_nan_overwrites_nothing(start, tmp_path):
    spoilt = X.copy()
    spoilt[41, 2] = np.nan
    with start(checkpoint_every=1e-6) as trainer:
        trainer.fit(X, LABELS)
        saved = (tmp_path / "run.checkpoint").read_bytes()
        with pytest.raises(compute_client.ComputeError, match="row 41 holds a NaN"):
            trainer.fit(spoilt, LABELS, batch_size=100)
        with pytest.raises(FailedPreconditionError, match=r"has ended: .*NaN"):
            trainer.save(tmp_path / "run.checkpoint")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [saved]


# ---- Resuming ----


def before_request(monkeypatch, number, action):
    """The first few requests have one batch each, and so do all if each is followed by a checkpoint."""
    make_request, made = Examples.request, []

    def watched(*arguments, **settings):
        made.append(None)
        if len(made) == number:
            action()
        return make_request(*arguments, **settings)

    monkeypatch.setattr(Examples, "request", watched)


def test_ctrl_c_loses_nothing_and_computectl_can_go_on(start, expected, daemon, tmp_path, monkeypatch):
    before_request(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with none
    with start() as trainer:
        with pytest.raises(KeyboardInterrupt):
            trainer.fit(X, LABELS, **FIT)
        assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
        assert trainer.steps == 2
        trainer.save_checkpoint(tmp_path / "copy")
    with start() as trainer:
        assert (trainer.steps, len(trainer.fit(X, LABELS, **FIT))) == (2, 3)
        np.testing.assert_array_equal(weights_of(trainer), expected)

    done = daemon.computectl(*COMMAND.split(), "--epochs", 2, "--checkpoint", tmp_path / "copy")
    assert "after 0 epochs and 32 rows" in done.stderr
    with start(checkpoint=tmp_path / "copy") as trainer:
        assert [epoch.number for epoch in trainer.fit(X, LABELS, **FIT)] == [3]
        np.testing.assert_array_equal(weights_of(trainer), expected)


def test_a_program_of_several_fits_skips_what_is_done(start):
    def run(last_epochs):
        with start() as trainer:
            first = trainer.fit(X, LABELS, **FIT)
            last = trainer.fit(X, LABELS, epochs=last_epochs, batch_size=16, learning_rate=0.01)
            return [epoch.number for epoch in first + last]

    assert [run(1), run(1), run(2)] == [[1, 2, 3, 4], [], [5]]


def test_a_checkpoint_of_another_training_is_refused(start, tmp_path):
    with start() as trainer:
        trainer.fit(X, LABELS, batch_size=16)
    path = tmp_path / "run.checkpoint"
    saved = path.read_bytes()
    with pytest.raises(FailedPreconditionError, match=r"cannot resume from .*: it was made with seed=7"):
        start(seed=8)
    with pytest.raises(FailedPreconditionError, match="batch_size=16"):
        start().fit(X, LABELS, epochs=2)
    with pytest.raises(FailedPreconditionError, match="other data"):
        start().fit(-X, LABELS, **FIT)
    assert path.read_bytes() == saved
    for damaged in (saved[:-1], b""):
        path.write_bytes(damaged)
        with pytest.raises(compute_client.ComputeError, match="cannot resume"):
            start()
    with pytest.raises(FileNotFoundError, match="absent/run"):
        start(checkpoint=tmp_path / "absent/run")


@pytest.mark.parametrize("loss", [pytest.param("worker", marks=pytest.mark.long), "daemon"])
def test_it_outlasts_a_loss(start, expected, daemon, monkeypatch, caplog, loss):
    def kill_worker():
        os.kill(daemon.query("devices")[0]["pid"], signal.SIGKILL)

    before_request(monkeypatch, 10, kill_worker if loss == "worker" else daemon.restart)
    with start(checkpoint_every=1e-6) as trainer:
        assert len(trainer.fit(X, LABELS, **FIT)) == 3
        np.testing.assert_array_equal(weights_of(trainer), expected)
    assert "after 1 epochs and 32 rows" in caplog.text


# ---- The example ----


def write_bars(folder, part, count):
    """IDX files in which the digit d is a bright bar, d places down, on noise."""
    generator = np.random.default_rng(count)
    labels, images = (
        generator.integers(0, 10, count, np.uint8),
        generator.integers(0, 64, (count, 28, 28), np.uint8),
    )
    for offset in (4, 5):
        images[np.arange(count), 2 * labels + offset] = 255
    for name, array, pack in (
        ("images-idx3-ubyte.gz", images, gzip.compress),
        ("labels-idx1-ubyte", labels, bytes),
    ):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"{part}-{name}").write_bytes(pack(header + array.tobytes()))
    return images[:, None] / np.float32(255), labels


@pytest.mark.parametrize("network", ["mlp", pytest.param("cnn", marks=pytest.mark.long)])
def test_the_mnist_example(daemon, tmp_path, network):
    write_bars(tmp_path, "train", 320)
    images, labels = write_bars(tmp_path, "t10k", 64)
    options = ["--epochs", 3, "--output", tmp_path / "digits.onnx"]
    printed = run_python(client_environment(daemon), EXAMPLES / "mnist.py", network, tmp_path, *options)
    (logits,) = reference_outputs(onnx.load(tmp_path / "digits.onnx"), {"x": images}).values()
    accuracy = np.mean(logits.argmax(1) == labels)
    assert accuracy > 0.9
    assert re.fullmatch(rf"epoch 3: loss .*; test loss .*, accuracy {accuracy:.2%}", printed.splitlines()[-1])
