"""A request that is cut into segments is still one request, of one client. And when a request may start."""

import os
import signal

import grpc
import numpy as np
import pytest

from harness import eventually, parse_model, random_array, rejected
from harness.kept import call_request, outputs_of
from harness.team import Member, entries

# It notes x[0] in a journal, waits while a file of that name exists, and then for x[1] microseconds.
STEP = '''
op step(x: f32[n]) -> (y: f32[n])
kernel step on cpu """
  extern int open(const char *, int, ...), close(int), access(const char *, int), usleep(unsigned);
  extern int dprintf(int, const char *, ...), sprintf(char *, const char *, ...);
  char gate[4096];
  int journal = open("FOLDER/journal", APPEND);
  dprintf(journal, "%d ", (int)x[0]);
  close(journal);
  sprintf(gate, "FOLDER/%d", (int)x[0]);
  while (access(gate, 0) == 0) usleep(1000);
  usleep(x[1]);
  y[0] = x[0] + 1, y[1] = x[1];
"""
'''
STEPS = "(float[2] x) => (float[2] y) { a = computed.step(x) b = computed.step(a) y = computed.step(b) }"
OUTER = """(float[n, 1] x) => (float[n] y) {
    row = Transpose(x)  wide = Mul(x, row)  y = ReduceMax<axes=[1], keepdims=0>(wide) }"""
SPLIT = {"device": "cpu:0", "compute_place": "b=cpu:1"}


class Steps:
    """A daemon whose model counts up three times, and can be held at any of those numbers."""

    def __init__(self, serve, folder, **settings):
        self.folder = folder
        source = STEP.replace("FOLDER", str(folder)).replace("APPEND", str(os.O_WRONLY | os.O_APPEND))
        clients = entries(
            ops={"admin": True}, alice={"devices": ["cpu:2", "cpu:1"]}, small={"memory": "1MiB"}
        )
        self.daemon = serve(
            {"step.op": source, "steps.onnx": parse_model(STEPS), "outer.onnx": parse_model(OUTER)},
            devices=[{"backend": "cpu"}] * 3,
            clients=clients,
            **settings,
        )
        self.ops = Member(self.daemon, "ops")
        self.forget()
        self.send(0, **SPLIT).result()

    def forget(self):
        (self.folder / "journal").write_text("")

    def journal(self):
        return [int(word) for word in (self.folder / "journal").read_text().split()]

    def send(self, start, microseconds=0, deadline=None, **parameters):
        request = call_request("steps", {"x": np.array([start, microseconds], np.float32)}, **parameters)
        return self.daemon.stub.ModelInfer.future(request, deadline, metadata=self.ops.metadata)

    def send_and_hold(self, start, held_at, **parameters):
        (self.folder / str(held_at)).touch()
        call = self.send(start, **parameters)
        eventually(lambda: held_at in self.journal())
        return call

    def release(self, number):
        (self.folder / str(number)).unlink()

    def finish(self):
        """Runs one more on both devices, behind whatever they still had."""
        self.send(90, **SPLIT).result()
        return [number for number in self.journal() if number < 90]

    def statistics(self):
        reply = self.daemon.client.get_inference_statistics("steps", headers=dict(self.ops.metadata))
        return reply.model_stats[0]


@pytest.fixture(scope="module")
def shared(serve_for_module, tmp_path_factory):
    return Steps(serve_for_module, tmp_path_factory.mktemp("steps"), limits={"max_buffered": "64MiB"})


@pytest.fixture
def steps(shared):
    shared.forget()
    return shared


def test_it_is_one_request_in_the_statistics(steps):
    before = steps.statistics()
    response = steps.send(10, 1000, **SPLIT).result()
    after = steps.statistics()
    assert outputs_of(response)["y"][0] == 13
    assert response.parameters["compute_launches"].int64_param == 3
    assert after.execution_count == before.execution_count + 1
    assert after.inference_stats.success.count == before.inference_stats.success.count + 1


def test_no_device_is_held_while_another_works(steps):
    held = steps.send_and_hold(10, 11, **SPLIT)
    assert outputs_of(steps.send(20, device="cpu:0").result())["y"][0] == 23
    steps.release(11)
    assert outputs_of(held.result())["y"][0] == 13


def test_only_the_segment_that_lost_its_worker_is_retried(steps):
    held = steps.send_and_hold(10, 11, **SPLIT)
    os.kill(steps.ops.query("devices")[1]["pid"], signal.SIGKILL)
    eventually(lambda: steps.journal() == [10, 11, 11])
    steps.release(11)
    assert outputs_of(held.result())["y"][0] == 13
    assert steps.journal() == [10, 11, 11, 12]


def test_a_cancel_ends_the_later_segments(steps):
    held = steps.send_and_hold(10, 11, **SPLIT)
    steps.ops.computectl("cancel", "--client", "ops")
    with rejected("CANCELLED"):
        held.result()
    steps.release(11)
    assert steps.finish() == [10, 11]


def test_a_timeout_is_answered_while_the_kernel_runs(steps):
    (steps.folder / "10").touch()
    with rejected("DEADLINE_EXCEEDED", "timeout"):
        steps.send(10, timeout=200_000, **SPLIT).result()
    steps.release(10)
    assert steps.finish() in ([10], [])


def test_a_request_that_has_expired_is_never_started(steps):
    with rejected("DEADLINE_EXCEEDED", "timeout"):
        steps.send(10, timeout=1, **SPLIT).result()
    held = steps.send_and_hold(20, 20, **SPLIT)
    assert steps.send(30, deadline=0.05, **SPLIT).code() == grpc.StatusCode.DEADLINE_EXCEEDED
    eventually(lambda: len(steps.ops.query("queue")) == 1)
    steps.release(20)
    held.result()
    assert steps.finish() == [20, 21, 22]


def test_a_soft_request_starts_again_when_its_next_device_is_drained(steps):
    held = steps.send_and_hold(10, 10, soft_placement=True, compute_log_placement=True, **SPLIT)
    steps.ops.computectl("drain", "cpu:1")
    steps.release(10)
    response = held.result()
    steps.ops.computectl("resume", "cpu:1")
    assert outputs_of(response)["y"][0] == 13
    assert response.parameters["compute_placement"].string_param == "a=cpu:0\nb=cpu:0\ny=cpu:0\n"


def test_pins_use_the_callers_numbers_and_reveal_no_device(steps):
    alice, x = Member(steps.daemon, "alice"), {"x": np.zeros(2, np.float32)}
    (steps.folder / "0").touch()
    call = alice.send("steps", x, device="cpu:1", compute_place="a=cpu:0", compute_log_placement=True)
    eventually(lambda: steps.journal() == [0])
    assert [entry["device"] for entry in steps.ops.query("queue")] == ["cpu:2"]
    steps.release(0)
    assert call.result().parameters["compute_placement"].string_param == "a=cpu:0\nb=cpu:1\ny=cpu:1\n"
    hidden, absent = (alice.send("steps", x, compute_place=f"a=cpu:{number}") for number in (2, 7))
    assert hidden.code() == absent.code() == grpc.StatusCode.NOT_FOUND
    assert hidden.details().replace("cpu:2", "cpu:7") == absent.details()


def test_the_quota_refuses_what_crosses_before_a_region_is_taken(steps):
    small, pinned = Member(steps.daemon, "small"), {"device": "cpu:0", "compute_place": "y=cpu:1"}
    x = random_array(100, 1)
    assert small.infer("outer", {"x": x}, **pinned)["y"].tolist() == (x * x.T).max(1).tolist()
    with rejected("RESOURCE_EXHAUSTED", "`memory` quota"):
        small.infer("outer", {"x": random_array(8000, 1)}, **pinned)
    with rejected("RESOURCE_EXHAUSTED", "max_buffered"):
        steps.ops.infer("outer", {"x": random_array(8000, 1)}, **pinned)


def test_a_device_that_is_revoked_gets_no_later_segment(steps):
    alice, clients = Member(steps.daemon, "alice"), steps.daemon.settings["clients"]
    (steps.folder / "10").touch()
    call = alice.send("steps", {"x": np.array([10, 0], np.float32)}, **SPLIT)
    eventually(lambda: steps.journal() == [10])
    steps.daemon.configure(clients=clients | entries(alice={"devices": ["cpu:2"]}))
    steps.ops.computectl("reload")
    steps.release(10)
    code = call.code()
    steps.daemon.configure(clients=clients)
    steps.ops.computectl("reload")
    assert (code, steps.journal()) == (grpc.StatusCode.NOT_FOUND, [10])


@pytest.mark.long
def test_max_run_time_bounds_the_segments_together(serve, tmp_path):
    steps = Steps(serve, tmp_path, limits={"max_run_time": "1s"})
    with rejected("DEADLINE_EXCEEDED", "max_run_time"):
        steps.send(10, 400_000, **SPLIT).result()
