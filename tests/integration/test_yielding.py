"""A run gives way to a more urgent one between its kernels, and a benchmark takes turns with other work."""

import os
import pwd
import signal
import subprocess

import numpy as np
import pytest

from harness import BUILD, eventually, parse_model
from harness.faults import await_plan_hits, worker_pid
from harness.kept import call_request, outputs_of

NORMAL, LOW = 2, 3

# It notes x[0] in a journal, and then waits while a file of that name exists.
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
  for (long i = 0; i < n; i++) y[i] = x[i] + 1;
"""
'''
THREE_STEPS = (
    "(float[n] x) => (float[n] y) { a = computed.step(x) b = computed.step(a) y = computed.step(b) }"
)


class Steps:
    """A daemon whose model counts up three times from its input, and can be held at any of those numbers."""

    def __init__(self, serve, folder, **settings):
        self.folder = folder
        source = STEP.replace("FOLDER", str(folder)).replace("APPEND", str(os.O_WRONLY | os.O_APPEND))
        self.daemon = serve({"step.op": source, "steps.onnx": parse_model(THREE_STEPS)}, **settings)

    def journal(self):
        return [int(word) for word in (self.folder / "journal").read_text().split()]

    def send(self, start, priority, length=100):
        x = np.arange(start, start + length, dtype=np.float32)
        return self.daemon.stub.ModelInfer.future(call_request("steps", {"x": x}, priority=priority))

    def send_and_hold(self, start, priority, length=100):
        (self.folder / str(start)).touch()
        return self.send(start, priority, length)

    def release(self, number):
        (self.folder / str(number)).unlink()

    def interrupt(self, length=100, urgent_length=100):
        """Gives a low call from 10 that is paused after one kernel, and a normal one that is held at 20."""
        low = self.send_and_hold(10, LOW, length)
        eventually(lambda: self.journal() == [10])
        hits = self.daemon.query("status")["plan_hits"]
        normal = self.send_and_hold(20, NORMAL, urgent_length)
        await_plan_hits(self.daemon, hits + 1)
        self.release(10)
        eventually(lambda: len(self.journal()) > 1)
        assert self.journal() == [10, 20]
        return low, normal


def assert_counted(call, start):
    y = outputs_of(call.result())["y"]
    assert y.tolist() == list(range(start + 3, start + 3 + len(y)))


@pytest.fixture(scope="module")
def shared_steps(serve_for_module, tmp_path_factory):
    return Steps(serve_for_module, tmp_path_factory.mktemp("steps"))


@pytest.fixture
def steps(shared_steps):
    (shared_steps.folder / "journal").write_text("")
    return shared_steps


def test_a_guarded_run_pauses_like_any_other(serve, tmp_path):
    (tmp_path / "journal").touch()
    steps = Steps(serve, tmp_path, guard=True)
    low, normal = steps.interrupt()
    steps.release(20)
    assert_counted(normal, 20)
    assert_counted(low, 10)
    assert steps.journal() == [10, 20, 21, 22, 11, 12]


def test_a_run_pauses_for_a_more_urgent_one_and_repeats_nothing(steps):
    low, normal = steps.interrupt()
    steps.release(20)
    assert_counted(normal, 20)
    assert_counted(low, 10)
    assert steps.journal() == [10, 20, 21, 22, 11, 12]


def test_a_run_does_not_pause_for_its_equal(steps):
    first = steps.send_and_hold(10, LOW)
    eventually(lambda: steps.journal() == [10])
    hits = steps.daemon.query("status")["plan_hits"]
    second = steps.send(20, LOW)
    await_plan_hits(steps.daemon, hits + 1)
    steps.release(10)
    assert_counted(first, 10)
    assert_counted(second, 20)
    assert steps.journal() == [10, 11, 12, 20, 21, 22]


def test_a_paused_run_that_is_cancelled_gives_up_its_memory(steps):
    length = 1 << 20
    low, normal = steps.interrupt(length)
    assert steps.daemon.query("devices")[0]["memory_used"] >= 4 * length
    assert steps.daemon.query("clients")[0]["memory_used"] >= 4 * length
    failed = steps.daemon.query("status")["requests_failed"]
    low.cancel()
    eventually(lambda: steps.daemon.query("status")["requests_failed"] > failed)
    steps.release(20)
    assert_counted(normal, 20)
    eventually(lambda: steps.daemon.query("devices")[0]["memory_used"] < length)
    assert steps.journal() == [10, 20, 21, 22]


def test_a_paused_run_starts_again_if_its_quota_is_needed(serve, tmp_path):
    length, quota = 1 << 18, 6 << 20  # a run has four tensors of 1 MiB
    me = {"users": [pwd.getpwuid(os.getuid()).pw_name], "admin": True, "memory": "6MiB"}
    steps = Steps(serve, tmp_path, clients={"me": me})
    (tmp_path / "journal").touch()
    low, normal = steps.interrupt(length, length)
    assert steps.daemon.query("clients")[0]["memory_used"] <= quota
    steps.release(20)
    assert_counted(normal, 20)
    assert_counted(low, 10)
    assert steps.journal() == [10, 20, 21, 22, 10, 11, 12]


def test_a_paused_run_starts_again_if_its_worker_dies(steps):
    low, normal = steps.interrupt()
    os.kill(worker_pid(steps.daemon), signal.SIGKILL)
    eventually(lambda: steps.journal() == [10, 20, 20])
    steps.release(20)
    assert_counted(normal, 20)
    assert_counted(low, 10)
    assert steps.journal() == [10, 20, 20, 21, 22, 10, 11, 12]


def test_a_benchmark_takes_turns_with_other_work(steps):
    [x] = steps.daemon.input_arguments({"x": np.full(100_000, 50, np.float32)})
    command = [
        BUILD / "bin/computectl",
        "--address",
        steps.daemon.address,
        "bench",
        "steps",
        x,
        "-n",
        "1000000",
    ]
    with subprocess.Popen(command) as bench:
        try:
            eventually(lambda: steps.journal().count(52) > 1)
            assert_counted(steps.send(10, NORMAL), 10)
            eventually(lambda: steps.journal()[-1] >= 50)
        finally:
            bench.kill()
