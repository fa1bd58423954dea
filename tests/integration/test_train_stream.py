"""Train as a call: what it refuses, its place among other work, and how it ends."""

import os
import signal

import numpy as np
import pytest

from harness import eventually, parse_model, random_array, rejected
from harness.team import Member, devices_held, entries
from harness.train_stream import TrainStream, batches_request, header

TWO = ["cpu:0", "cpu:1"]


def linear(columns):
    return parse_model(
        "(float[n, 4] x) => (float[n, c] y) { y = MatMul(x, w) }", {"w": random_array(4, columns)}
    )


MODELS = {
    "linear.onnx": linear(3),
    "sharded.onnx": linear(10),
    "wide.onnx": linear(50_000),
    "bare.onnx": parse_model("(float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"),
    "sparse.onnx": parse_model(
        """(float[n, 4] x) => (float[a, b] y) {
          i = NonZero(x)\n f = Cast<to=1>(i)\n y = Mul(f, w) }""",
        {"w": np.float32([1])},
    ),
}
CLIENTS = entries(root={"admin": True}, alice={"memory": "2MiB", "devices": ["cpu:1"]})
X, LABELS = {"x": random_array(6, 4)}, np.int32([0, 1, 2, 0, 1, 2])


def start_daemon(serve):
    return serve(MODELS, devices=[{"backend": "cpu"}, {"backend": "cpu"}], clients=CLIENTS)


@pytest.fixture(scope="module")
def root(serve_for_module):
    return Member(start_daemon(serve_for_module), "root")


def stream_of(member):
    return TrainStream(member.daemon.channel, member.metadata)


def memory_of(root, name):
    return sum(client["memory_used"] for client in root.query("clients") if client["name"] == name)


@pytest.mark.parametrize(
    ("function", "settings", "code", "phrase"),
    [
        ("absent", {}, "NOT_FOUND", "absent"),
        ("matmul", {}, "INVALID_ARGUMENT", "is an op"),
        ("bare", {}, "INVALID_ARGUMENT", "nothing to train"),
        ("linear", {"learning_rate": -1}, "INVALID_ARGUMENT", "learning_rate"),
        ("linear", {"momentum": 1}, "INVALID_ARGUMENT", "momentum"),
        ("linear", {"beta2": float("nan")}, "INVALID_ARGUMENT", "beta2"),
        ("linear", {"optimizer": 7}, "INVALID_ARGUMENT", "optimizer"),
        ("linear", {"loss": 7}, "INVALID_ARGUMENT", "loss"),
        ("linear", {"precision": "f8"}, "INVALID_ARGUMENT", "f32 or mixed"),
        ("linear", {"devices": ["cpu:2"]}, "NOT_FOUND", "cpu:2"),
        ("linear", {"devices": ["cpu:1", "cpu:1"]}, "INVALID_ARGUMENT", "named twice"),
        ("linear", {"checkpoint_bytes": 2**64 - 1}, "RESOURCE_EXHAUSTED", "max_buffered"),
    ],
)
def test_a_bad_start(root, function, settings, code, phrase):
    with stream_of(root) as stream, rejected(code, phrase):
        stream.start(function, **settings)


def with_contents(contents):
    return batches_request(X, LABELS) | {"contents": contents}


@pytest.mark.parametrize(
    ("sent", "phrase"),
    [
        ({}, "expected `batches` or `fetch`"),
        ({"batches": {"inputs": [header("x", X["x"])]}}, "no labels"),
        (with_contents([X["x"].tobytes()]), "contents for 1 inputs and the labels"),
        (with_contents([b"", LABELS.tobytes()]), 'input "x": expected 96 bytes, got 0'),
        (batches_request({}, LABELS), 'input "x" of linear is missing'),
        (batches_request({"z": X["x"]}, LABELS), "no such input"),
        (batches_request(X, LABELS[:5]), "it has 6 rows, and the labels have 5"),
        (batches_request({"x": X["x"][:0]}, LABELS[:0]), "at least one row"),
        (batches_request(X, np.float32(LABELS)), "integer type"),
        (batches_request({"x": random_array(6, 5)}, LABELS), "expected f32[n, 4], got f32[6, 5]"),
        (batches_request(X, np.zeros((6, 3), np.int32)), "labels of the shape [6], got [6, 3]"),
        (batches_request(X, np.int32([0, 1, 3, 0, 1, 2])), "step 1: the label 3 is out of range"),
        (batches_request(X, np.int32([0, 1, -1, 0, 1, 2])), "the model has 3 classes"),
        (batches_request({"x": X["x"] * np.nan}, LABELS), "step 1: the loss is NaN"),
        ({"fetch": {"client_state": bytes(70_000)}}, "client_state"),
        ({"fetch": {"file": 7}}, "a checkpoint or the model"),
    ],
)
def test_a_bad_request(root, sent, phrase):
    with stream_of(root).start("linear") as stream, rejected("INVALID_ARGUMENT", phrase):
        stream.send(**sent)
        stream.receive()


def test_the_first_request_is_a_start(root):
    with stream_of(root) as stream, rejected("INVALID_ARGUMENT", "expected `start`"):
        stream.steps(X, LABELS)


def test_sizes_that_depend_on_data(root):
    with stream_of(root).start("sparse") as stream, rejected("UNIMPLEMENTED", "cannot be trained"):
        stream.steps(X, LABELS)


def test_weights_that_the_last_step_ruined_are_not_saved(root):
    with stream_of(root).start("linear", learning_rate=1e300) as stream:
        stream.steps(X, LABELS)
        with rejected("INVALID_ARGUMENT", '"w"', "NaN or infinite"):
            stream.fetch()


def test_a_checkpoint_that_does_not_suit(root):
    with stream_of(root).start("linear") as stream:
        checkpoint = stream.fetch()
    with stream_of(root) as stream, rejected("INVALID_ARGUMENT", "another model", "f32[4, 50000]"):
        stream.start("wide", checkpoint)
    with stream_of(root) as stream, rejected("INVALID_ARGUMENT", "optimizer is adam"):
        stream.start("linear", checkpoint, optimizer="OPTIMIZER_SGD")
    with stream_of(root) as stream, rejected("INVALID_ARGUMENT", "checkpoint of 10 bytes, got at least"):
        stream.start("linear", checkpoint, checkpoint_bytes=10)
    with stream_of(root) as stream, rejected("INVALID_ARGUMENT", "checkpoint of 10 bytes, got 0"):
        stream.send(start={"function": "linear", "checkpoint_bytes": 10})
        stream.finish()


def test_requests_in_flight_are_answered_in_order(root):
    with stream_of(root) as stream:
        stream.send(start={"function": "wide"})
        stream.send(fetch={})
        stream.send(fetch={"file": "FILE_MODEL"})
        responses = stream.finish()
    assert [response.WhichOneof("kind") for response in responses] == ["started"] + ["piece"] * 4
    assert [response.piece.last for response in responses[1:]] == [False, False, True, True]


def test_it_keeps_to_the_clients_devices_and_quota(root):
    alice = Member(root.daemon, "alice")
    with stream_of(alice) as stream, rejected("NOT_FOUND", "cpu:1"):
        stream.start("linear", devices=TWO)
    with stream_of(alice) as stream, rejected("RESOURCE_EXHAUSTED", "the training's state"):
        stream.start("wide")
    with stream_of(alice).start("linear") as stream:
        assert stream.started.devices == ["cpu:0"]
        stream.steps(X, LABELS)
        assert memory_of(root, "alice") > 0
        rows = 200_000
        with rejected("RESOURCE_EXHAUSTED", "quota"):
            stream.steps({"x": random_array(rows, 4)}, np.zeros(rows, np.int32))
    eventually(lambda: memory_of(root, "alice") == 0)


@pytest.mark.parametrize("devices", [["cpu:0"], pytest.param(TWO, marks=pytest.mark.long)], ids="+".join)
def test_it_is_in_the_queue_and_can_be_cancelled(root, devices):
    with stream_of(root).start("linear", devices=devices) as stream:
        stream.steps(X, LABELS)
        eventually(
            lambda: (
                [(item["function"], item["state"]) for item in root.query("queue")] == [("linear", "idle")]
            )
        )
        with devices_held(root):
            stream.send(**batches_request(X, LABELS))
            eventually(lambda: root.query("queue")[0]["state"] == "running")
            root.computectl("cancel", root.query("queue")[0]["id"])
            with rejected("CANCELLED", "you cancelled"):
                stream.receive()
    eventually(lambda: memory_of(root, "root") == 0)


@pytest.mark.parametrize("devices", [["cpu:0"], pytest.param(TWO, marks=pytest.mark.long)], ids="+".join)
def test_a_killed_worker_calls_for_a_checkpoint(root, devices):
    with stream_of(root).start("sharded", devices=devices) as stream:
        checkpoint = stream.fetch()
        expected = stream.steps(X, LABELS)
        os.kill(root.query("devices")[0]["pid"], signal.SIGKILL)
        with rejected("UNAVAILABLE", "worker of cpu:0", "resume from a checkpoint"):
            stream.steps(X, LABELS)
    with stream_of(root).start("sharded", checkpoint, devices=devices) as stream:
        assert stream.steps(X, LABELS) == expected


def test_a_drained_device_calls_for_a_checkpoint(root):
    with stream_of(root).start("linear", devices=["cpu:1"]) as stream:
        root.computectl("drain", "cpu:1")
        with rejected("UNAVAILABLE", "cpu:1 is down"):
            stream.steps(X, LABELS)
    root.computectl("resume", "cpu:1")


def test_a_reload_that_takes_its_device_ends_it(root):
    with stream_of(Member(root.daemon, "alice")).start("linear") as stream:
        root.daemon.configure(clients=CLIENTS | entries(alice={"devices": ["cpu:0"]}))
        root.computectl("reload")
        with rejected("NOT_FOUND", "cpu:0"):
            stream.receive()
    root.daemon.configure(clients=CLIENTS)
    root.computectl("reload")


@pytest.mark.long
def test_a_step_is_bound_by_max_run_time(serve):
    """This one would take some 500 billion operations."""
    model = parse_model(
        """(float[n, 4] x) => (float[n, 4] y) {
          h = Mul(x, w)\n t = Transpose(h)\n a = MatMul(h, t)\n b = MatMul(a, a)\n y = MatMul(b, x) }""",
        {"w": random_array(4)},
    )
    daemon = serve({"slow.onnx": model}, limits={"max_run_time": "200ms"})
    with TrainStream(daemon.channel).start("slow") as stream, rejected("DEADLINE_EXCEEDED", "max_run_time"):
        stream.steps({"x": random_array(4400, 4)}, np.zeros(4400, np.int32))


def test_an_idle_one_does_not_hold_up_a_stopping_daemon(serve):
    daemon = serve({"linear.onnx": linear(3)}, limits={"shutdown_grace": "1h"})
    with TrainStream(daemon.channel).start("linear") as stream:
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0
        with rejected("UNAVAILABLE", "stopping"):
            stream.receive()


@pytest.mark.long
def test_a_stopping_daemon_ends_a_busy_one(serve):
    daemon = serve({"linear.onnx": linear(3)})
    with TrainStream(daemon.channel).start("linear") as stream, rejected("UNAVAILABLE", "stopping"):
        stream.steps(X, LABELS)
        daemon.process.terminate()
        while True:
            stream.steps(X, LABELS)
    assert daemon.process.wait(60) == 0
