"""Queued requests run as one where their rows are proved independent, and nobody can tell but by the time."""

import hashlib
import os
import pwd
import signal
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import assert_agrees, assert_near, eventually, infer_request, parse_model, random_array, rejected
from harness.batches import (
    answers_when_queued,
    batched_answers,
    outputs_of,
    queue_up,
    runs_saved,
    statistics_of,
)
from harness.faults import worker_pid
from harness.networks import IMAGE_SHAPE, minilm, mobilenet_v2, resnet50
from harness.trained import download_minilm

DOUBLE = parse_model("(float[1, 4] x) => (float[1, 4] y) { y = Add(x, x) }")

# The mask is read as recent exporters have it: flattened, at offsets that are worked out from the shape.
MASKED = parse_model(
    """(float[n, s] x, float[n, s] mask) => (float[n, s] y) {
        rows = Shape<end=1>(x)
        length = Shape<start=1>(x)
        row_count = Squeeze(rows)
        column_count = Squeeze(length)
        row = Range(zero, row_count, one)
        column = Range(zero, column_count, one)
        start = Mul(row, length)
        starts = Unsqueeze(start, last)
        places = Add(starts, column)
        flat = Reshape(mask, all)
        kept = Gather(flat, places)
        y = Mul(x, kept)
    }""",
    {"zero": 0, "one": 1, "last": [1], "all": [-1]},
)
LOOKUP = parse_model(
    "(int64[n] at) => (float[n, 3] y) { y = Gather(table, at) }", {"table": random_array(9, 3)}
)
PROVED = {"double": DOUBLE, "masked": MASKED, "lookup": LOOKUP}

UNPROVED = {
    "softmax": parse_model("(float[n, 4] x) => (float[n, 4] y) { y = Softmax<axis=0>(x) }"),
    "squeezed": parse_model("(float[n, 4] x) => (float[4] y) { y = Squeeze(x) }"),
    "flattened": parse_model("(float[1, 4] x) => (float[1, 4] y) { y = Reshape(x, to) }", {"to": [1, -1]}),
    "counted": parse_model(
        "(float[n, 4] x) => (float[n, 4] y) { n = Shape<end=1>(x) f = Cast<to=1>(n) y = Mul(x, f) }"
    ),
}

OPS = """
op scale(x: f32[n, m], by: f32[m]; shift = 0.0) -> (y: f32[n, m]) { y[i, j] = x[i, j] * by[j] + shift }
op few(x: f32[n]) -> (y: f32[n]) { require n <= 6; y[i] = -x[i] }
"""


def entry(name, **settings):
    return {name: {"token_sha256": hashlib.sha256(name.encode()).hexdigest(), **settings}}


def clients(**entries):
    """With the test's own user as an admin. A client's token is its name."""
    listed = {"me": {"users": [pwd.getpwuid(os.getuid()).pw_name], "admin": True}}
    for name, settings in entries.items():
        listed |= entry(name, **settings)
    return listed


def rows_of_four(count):
    return [{"x": random_array(1, 4, seed=seed)} for seed in range(count)]


def assert_all_agree(answers, model, inputs):
    for answer, each in zip(answers, inputs, strict=True):
        assert_agrees(answer, model, each)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = {f"{name}.onnx": model for name, model in (PROVED | UNPROVED).items()}
    team = clients(alice={}, bob={}, frugal={"memory": "1KiB"})
    return serve_for_module(models | {"ops.op": OPS}, clients=team)


def test_a_model_exported_for_one_row_is_batched_and_counted(daemon):
    inputs = rows_of_four(12)
    assert_all_agree(batched_answers(daemon, "double", inputs), DOUBLE, inputs)
    statistics = statistics_of(daemon, "double")
    runs = {batch.batch_size: batch.compute_infer.count for batch in statistics.batch_stats}
    assert statistics.execution_count == sum(runs.values())
    assert statistics.inference_count == sum(size * count for size, count in runs.items())
    with rejected("INVALID_ARGUMENT", "expected f32[1, 4]"):
        daemon.infer("double", {"x": random_array(2, 4)})


def test_one_plan_serves_batches_of_any_rows_and_lengths(daemon):
    def requests(shapes):
        return [
            {"x": random_array(*shape, seed=seed), "mask": random_array(*shape, seed=100 + seed)}
            for seed, shape in enumerate(shapes)
        ]

    batched_answers(daemon, "masked", requests([(1, 5), (2, 5)] * 4))
    plans, saved = daemon.query("status")["plans_compiled"], runs_saved(daemon, "masked")
    inputs = requests([(rows, length) for rows in (1, 2, 3, 7, 1, 4) for length in (3, 5, 11)])
    assert_all_agree(answers_when_queued(daemon, "masked", inputs), MASKED, inputs)
    assert runs_saved(daemon, "masked") > saved
    assert daemon.query("status")["plans_compiled"] == plans


@pytest.mark.parametrize("name", UNPROVED)
def test_rows_that_are_not_proved_independent_run_alone(daemon, name):
    inputs = rows_of_four(10)
    daemon.infer(name, inputs[0])
    assert_all_agree(answers_when_queued(daemon, name, inputs), UNPROVED[name], inputs)
    eventually(lambda: f"{name} is not batched" in daemon.log)
    assert_all_agree(answers_when_queued(daemon, name, inputs), UNPROVED[name], inputs)
    assert runs_saved(daemon, name) == 0
    assert daemon.log.count(f"{name} is not batched") == 1


def test_other_inputs_and_attributes_must_be_equal(daemon):
    inputs = [{"x": random_array(2, 4, seed=i), "by": random_array(4, seed=i % 2)} for i in range(16)]
    batched_answers(daemon, "scale", inputs)
    requests = [infer_request("scale", each) for each in inputs]
    for index, request in enumerate(requests):
        request.parameters["shift"].double_param = index // 8
    daemon.stub.ModelInfer(requests[0])
    saved = runs_saved(daemon, "scale")

    def were_batched():
        for index, call in enumerate(queue_up(daemon, requests)):
            assert_near(outputs_of(call)["y"], inputs[index]["x"] * inputs[index]["by"] + index // 8)
        return runs_saved(daemon, "scale") > saved

    eventually(were_batched)


def test_a_batch_keeps_within_what_an_op_requires(daemon):
    inputs = [{"x": random_array(2, seed=seed)} for seed in range(10)]
    for answer, each in zip(batched_answers(daemon, "few", inputs), inputs, strict=True):
        assert_near(answer["y"], -each["x"])
    assert max(batch.batch_size for batch in statistics_of(daemon, "few").batch_stats) <= 3


def test_one_bad_request_fails_alone(daemon):
    inputs = [{"at": np.array([index, 8 - index])} for index in range(8)]
    batched_answers(daemon, "lookup", inputs)
    inputs[5] = {"at": np.array([0, 77])}
    calls = queue_up(daemon, [infer_request("lookup", each) for each in inputs])
    with rejected("INVALID_ARGUMENT", "77"):
        calls.pop(5).result()
    del inputs[5]
    assert_all_agree(map(outputs_of, calls), LOOKUP, inputs)


def test_clients_share_a_batch_within_their_quotas(daemon):
    batched_answers(daemon, "double", rows_of_four(8))

    def batch_sizes(tokens):
        def runs():
            return {
                each.batch_size: each.compute_infer.count
                for each in statistics_of(daemon, "double").batch_stats
            }

        before, inputs = runs(), rows_of_four(len(tokens))
        calls = queue_up(daemon, [infer_request("double", each) for each in inputs], tokens)
        assert_all_agree(map(outputs_of, calls), DOUBLE, inputs)
        return [size for size, count in runs().items() if count > before.get(size, 0)]

    eventually(lambda: 2 in batch_sizes(["frugal", "alice", "bob"]))
    eventually(lambda: max(batch_sizes(["alice"] * 60)) > 8)
    assert 1 < max(batch_sizes(["frugal"] * 60)) <= 8


class HeldBatch:
    """A batch that has formed, on a worker that stopped itself as it loaded the batch's kernel."""

    def __init__(self, serve, toolchain):
        self.daemon = serve({"double.onnx": DOUBLE}, environment=toolchain.environment)
        self.inputs = rows_of_four(12)
        self.daemon.infer("double", self.inputs[0])
        self.worker = worker_pid(self.daemon)
        stop = f"if (getpid() == {self.worker}) raise({signal.SIGSTOP:d});"
        toolchain.run_when_loaded(f"extern int getpid(void), raise(int); {stop}")
        eventually(self._try_to_form)
        eventually(lambda: sum(not call.done() for call in self.calls) == self._unanswered())

    def _is_stopped(self):
        return "(stopped)" in Path(f"/proc/{self.worker}/status").read_text()

    def _unanswered(self):
        return self.sent - statistics_of(self.daemon, "double").inference_count

    def _try_to_form(self):
        self.sent = statistics_of(self.daemon, "double").inference_count + len(self.inputs)
        self.calls = queue_up(self.daemon, [infer_request("double", each) for each in self.inputs])
        eventually(lambda: self._is_stopped() or all(call.done() for call in self.calls))
        return self._is_stopped()

    def cancel(self, calls):
        """Returns once the daemon has ended them, but for the batch's last, which waits for the worker."""
        members = self._unanswered()
        count = min(sum(call.cancel() for call in calls), members - 1)
        eventually(lambda: statistics_of(self.daemon, "double").inference_stats.fail.count == count)

    def assert_answered(self):
        for call, inputs in zip(self.calls, self.inputs, strict=True):
            if not call.cancelled():
                assert_agrees(outputs_of(call), DOUBLE, inputs)


@pytest.fixture
def held(serve, toolchain):
    return HeldBatch(serve, toolchain)


def test_members_leave_without_harming_the_rest(held):
    held.cancel([call for call in held.calls if not call.done()][::2])
    os.kill(held.worker, signal.SIGCONT)
    held.assert_answered()
    assert runs_saved(held.daemon, "double") > 0


def test_a_batch_that_nobody_waits_for_does_not_run(held):
    held.cancel(held.calls)
    eventually(lambda: not held.daemon.query("queue"))
    os.kill(held.worker, signal.SIGCONT)
    assert_agrees(held.daemon.infer("double", held.inputs[0]), DOUBLE, held.inputs[0])
    assert runs_saved(held.daemon, "double") == 0


def test_members_run_alone_after_a_lost_worker(held):
    os.kill(held.worker, signal.SIGKILL)
    held.assert_answered()
    assert runs_saved(held.daemon, "double") == 0


@pytest.mark.long
@pytest.mark.parametrize("stand_in", ["opencl", "mock"])
def test_batches_on_a_gpu(serve_on_gpu, stand_in):
    daemon = serve_on_gpu(stand_in, {"masked.onnx": MASKED})
    inputs = [{"x": random_array(1, 9, seed=i), "mask": random_array(1, 9, seed=50 + i)} for i in range(40)]
    for count in 8, 40, 5, 21:
        assert_all_agree(batched_answers(daemon, "masked", inputs[:count]), MASKED, inputs[:count])
    assert daemon.query("status")["plans_compiled"] <= 4


@pytest.mark.long
@pytest.mark.parametrize("layers", [8, 32])
def test_weights_divide_a_device_between_batches(serve, layers):
    nodes = " ".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Tanh(m{i})" for i in range(layers))
    graph = f"(float[n, 1024] h0) => (float[n, 1024] h{layers}) {{ {nodes} }}"
    model = parse_model(graph, {"w": random_array(1024, 1024) / 32})
    daemon = serve({"chain.onnx": model}, clients=clients(alice={"weight": 3}, bob={}))
    inputs = {"h0": random_array(8, 1024)}
    batched_answers(daemon, "chain", [inputs] * 8)
    request, end = infer_request("chain", inputs), time.monotonic() + 8

    def flood(token):
        identity, pending, answered = [("authorization", f"Bearer {token}")], deque(), 0
        while time.monotonic() < end:
            while len(pending) < 12:
                pending.append(daemon.stub.ModelInfer.future(request, metadata=identity))
            pending.popleft().result()
            answered += 1
        for call in pending:
            call.result()
        return answered

    with ThreadPoolExecutor() as pool:
        alice, bob = pool.map(flood, ["alice", "bob"])
    print(f"answered: {alice} and {bob}")
    assert runs_saved(daemon, "chain") > (alice + bob) / 3
    assert 2.5 < alice / bob < 3.6


def images(count):
    return [{"image": random_array(*IMAGE_SHAPE, seed=seed)} for seed in range(count)]


def sentences(count):
    """Padded to one length."""
    return [
        {
            "input_ids": 1000 + random_array(1, 16, dtype=np.int64, seed=seed),
            "attention_mask": (np.arange(16)[None] < 16 - seed).astype(np.int64),
        }
        for seed in range(count)
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("network", "requests"),
    [(resnet50, images), (mobilenet_v2, images), (lambda: minilm("batch", "length"), sentences)],
    ids=["resnet50", "mobilenet_v2", "minilm"],
)
def test_networks_are_batched(serve, network, requests):
    model, inputs = network(), requests(8)
    assert_all_agree(batched_answers(serve({"m.onnx": model}), "m", inputs, 400), model, inputs)


@pytest.mark.downloads
def test_trained_minilm_is_batched(serve):
    daemon = serve({"m.onnx": download_minilm().path})
    inputs = [each | {"token_type_ids": each["input_ids"] % 2} for each in sentences(8)]
    for answer, each in zip(batched_answers(daemon, "m", inputs, 400), inputs, strict=True):
        assert_near(answer["last_hidden_state"], daemon.infer("m", each)["last_hidden_state"])
