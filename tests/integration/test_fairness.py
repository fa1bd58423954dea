"""Whose turn it is, what each may hold on a device, and who pays for a lost worker."""

import os
import signal

import numpy as np
import pytest

from harness import Daemon, GraphBuilder, eventually, parse_model, random_array, rejected
from harness.faults import worker_pid
from harness.kept import outputs_of
from harness.team import Member, entries
from harness.train_stream import TrainStream, batches_request

# `note` writes its input to a journal, and then waits for as long as there is a gate for that value.
OPS = '''
op note(x: i32[]) -> (y: i32[])
kernel note on cpu """
  #include <stdio.h>
  #include <unistd.h>
  char gate[200];
  FILE *journal = fopen("FOLDER/journal", "a");
  fprintf(journal, "%d\\n", *x);
  fclose(journal);
  snprintf(gate, sizeof gate, "FOLDER/gate%d", *x);
  while (access(gate, F_OK) == 0) usleep(1000);
  usleep(1000);
  *y = *x;
"""
op crash(x: i32[]) -> (y: i32[])
kernel crash on cpu """ if (*x) *(volatile int *)8 = 1; """
op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }
'''
MIB = 1 << 20
CLIENTS = entries(
    ops={"admin": True},
    alice={"devices": ["cpu:0"]},
    bob={"devices": ["cpu:0"]},
    heavy={"devices": ["cpu:0"], "weight": 100_000},
    urgent={"devices": ["cpu:0"], "priority": "high"},
    small={"devices": ["cpu:1"], "memory": "10MiB"},
    anywhere={},
)


class Machine:
    def __init__(self, daemon):
        self.daemon, self.admin = daemon, Member(daemon, "ops")

    def __getitem__(self, name):
        return Member(self.daemon, name)

    def journal(self):
        return [int(line) for line in (self.daemon.folder / "journal").read_text().split()]

    def note(self, client, value, **parameters):
        """Sends it, and waits until the daemon has it."""
        before = len(self.admin.query("queue"))
        call = self[client].send("note", {"x": np.array(value, np.int32)}, **parameters)
        eventually(lambda: call.done() or len(self.admin.query("queue")) > before)
        return call

    def hold(self, client, value, **parameters):
        """Starts a run that lasts until `release`."""
        self.daemon.write(f"gate{value}", "")
        call = self.note(client, value, **parameters)
        eventually(lambda: value in self.journal())
        return call

    def release(self, value, *calls):
        (self.daemon.folder / f"gate{value}").unlink()
        for call in calls:
            call.result()


@pytest.fixture(scope="module")
def shared():
    with Daemon(devices=[{"backend": "cpu"}] * 2, clients=CLIENTS) as daemon:
        daemon.write("models/ops.op", OPS.replace("FOLDER", str(daemon.folder)))
        Member(daemon, "ops").computectl("reload")
        for device in "cpu:0", "cpu:1":
            Member(daemon, "ops").infer("note", {"x": np.array(0, np.int32)}, device=device)
        yield Machine(daemon)


@pytest.fixture
def machine(shared):
    shared.daemon.write("journal", "")
    return shared


def test_a_newcomer_passes_another_clients_backlog(machine):
    calls = [machine.hold("alice", 1), *(machine.note("alice", value) for value in (2, 3, 4))]
    machine.release(1, *calls, machine.note("bob", 9))
    assert machine.journal() == [1, 9, 2, 3, 4]


def test_a_training_gives_way_between_its_steps(machine):
    """One request has thousands of steps. Another client's run holds them up, so it came among them."""
    model = parse_model("(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }", {"w": random_array(4, 3)})
    machine["alice"].computectl("load", machine.daemon.write("linear.onnx", model))
    x, labels = random_array(4000, 4), np.zeros(4000, np.int32)
    with TrainStream(machine.daemon.channel, machine["alice"].metadata).start("linear") as stream:
        stream.steps({"x": x[:1]}, labels[:1])
        first = machine.hold("ops", 1, device="cpu:0")
        stream.send(**batches_request({"x": x}, labels, batch_size=1))

        def is_waiting():
            return [item["state"] for item in machine["alice"].query("queue")] == ["queued"]

        eventually(is_waiting)
        machine.daemon.write("gate9", "")
        second = machine.note("bob", 9)
        machine.release(1, first)
        eventually(lambda: 9 in machine.journal())
        assert is_waiting()
        machine.release(9, second)
        assert len(stream.receive().stepped.steps) == len(x)


def test_weight_buys_turns(machine):
    calls = [machine.hold("ops", 1, device="cpu:0")]
    calls += [machine.note("bob", value) for value in (10, 11, 12)]
    calls += [machine.note("heavy", value) for value in (20, 21, 22)]
    machine.release(1, *calls)
    assert machine.journal()[-2:] == [11, 12]


def test_a_request_may_lower_its_priority_and_not_raise_it(machine):
    calls = [
        machine.hold("urgent", 1),
        machine.note("urgent", 5, priority=3),
        machine.note("alice", 4, priority=1),
        machine.note("urgent", 2),
        machine.note("urgent", 3),
    ]
    machine.release(1, *calls)
    assert machine.journal() == [1, 2, 3, 4, 5]


def test_a_waiting_request_takes_whichever_device_is_free_first(machine):
    first, second = machine.hold("ops", 1, device="cpu:0"), machine.hold("ops", 2, device="cpu:1")
    waiting = machine.note("anywhere", 3)
    machine.release(2, second)
    assert waiting.result().parameters["device"].string_param == "cpu:1"
    machine.release(1, first)


def test_a_timeout_is_answered_at_once_and_costs_no_worker(machine):
    worker = worker_pid(machine.admin)
    with rejected("DEADLINE_EXCEEDED"):
        machine.hold("alice", 1, timeout=500_000).result()
    machine.release(1, machine.note("bob", 2))
    assert (machine.journal(), worker_pid(machine.admin)) == ([1, 2], worker)


def test_a_killed_worker_repeats_only_its_own_run(machine):
    calls = [machine.hold("alice", 1), machine.note("bob", 2)]
    os.kill(worker_pid(machine.admin), signal.SIGKILL)
    eventually(lambda: machine.journal() == [1, 1])
    machine.release(1, *calls)
    assert [int(outputs_of(call.result())["y"]) for call in calls] == [1, 2]


def test_a_function_that_keeps_crashing_is_set_aside_for_that_client(machine):
    harmless, fatal = ({"x": np.array(value, np.int32)} for value in (0, 1))
    other_worker = machine.admin.query("devices")[1]["pid"]
    for _ in range(3):
        machine["bob"].infer("crash", harmless)
        with rejected("INTERNAL", "two workers of cpu:0"):
            machine["alice"].infer("crash", fatal)
    with rejected("INTERNAL", "set aside", "two workers"):
        machine["alice"].infer("crash", harmless)
    machine["bob"].infer("crash", harmless)
    machine["alice"].infer("note", harmless)
    assert machine.admin.query("devices")[1]["pid"] == other_worker
    machine.admin.computectl("reload")
    machine["alice"].infer("crash", harmless)


def weighty(megabytes):
    graph = GraphBuilder()
    product = graph.node("MatMul", graph.input("x", [1, 256]), graph.weight(256, 1024 * megabytes))
    graph.output("y", product, [1, 1024 * megabytes])
    return graph.model()


def test_a_clients_own_weights_make_way_within_its_quota(machine):
    small, row = machine["small"], {"x": random_array(1, 256)}
    for name, megabytes in {"a": 4, "b": 4, "c": 4, "huge": 11}.items():
        small.computectl("load", machine.daemon.write(f"{name}.onnx", weighty(megabytes)))
    for name in "abca":
        small.infer(name, row)
        assert 4 * MIB <= small.query("clients")[0]["memory_used"] <= 10 * MIB
    with rejected("RESOURCE_EXHAUSTED", "`memory` quota"):
        small.infer("huge", row)


def test_kept_tensors_count_against_the_quota_until_they_are_lost(machine):
    small, four_megabytes = machine["small"], {"x": np.ones(MIB, np.float32)}
    handle = small.infer("twice", four_megabytes, compute_keep=True)["y"]
    with rejected("RESOURCE_EXHAUSTED", "kept tensors"):
        small.infer("twice", four_megabytes)
    worker = machine.admin.query("devices")[1]["pid"]
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: machine.admin.query("devices")[1]["pid"] not in (0, worker))
    with rejected("FAILED_PRECONDITION", "lost with the worker of cpu:0"):
        small.infer("twice", {"x": handle})
    assert small.infer("twice", four_megabytes)["y"][0] == 2


def test_intermediates_count_against_the_quota(machine):
    model = parse_model(
        "(float[2048,1] x) => (float[2048,1] y)"
        "{ t = Transpose(x) square = Mul(x, t) chances = Softmax(square) y = MatMul(chances, x) }"
    )
    machine["small"].computectl("load", machine.daemon.write("square.onnx", model))
    with rejected("RESOURCE_EXHAUSTED", "`memory` quota"):
        machine["small"].infer("square", {"x": random_array(2048, 1)}, fuse=False)
