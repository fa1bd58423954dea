"""One client's compiles and plans leave room for the others'."""

import numpy as np
import pytest

from harness import eventually
from harness.faults import is_running
from harness.team import Member, entries

# A hand-written kernel has its sizes as constants, so each length is a plan of its own.
OPS = """
op exact(x: f32[n]) -> (y: f32[n])
kernel exact on cpu \"\"\" for (i64 i = 0; i < n; i++) y[i] = n; \"\"\"

op any(x: f32[n]; variant = 0) -> (y: f32[n]) { y[i] = -x[i] }
"""


def ones(length):
    return {"x": np.ones(length, np.float32)}


@pytest.fixture
def start(serve):
    def start_team(**settings):
        clients = entries(alice={"max_queued": 1000}, bob={}, boss={"admin": True})
        daemon = serve({"ops.op": OPS}, clients=clients, **settings)
        return [Member(daemon, name) for name in clients]

    return start_team


def test_a_stuck_client_stalls_nobody_else(start, toolchain):
    alice, bob, _ = start(environment=toolchain.environment)
    bob.infer("exact", ones(2))
    bob.infer("any", ones(2))
    bob.daemon.restart()  # bob's kernels are now in the cache, so his plans need a slot but no C compiler
    with toolchain.paused():
        stuck = [alice.send("exact", ones(3))]
        _, compile_process = toolchain.await_call()
        stuck += [alice.send("exact", ones(4 + i), compute_schedule="#" * (1 + i)) for i in range(7)]
        eventually(lambda: len(alice.query("queue")) == len(stuck))
        assert bob.infer("exact", ones(2))["y"].tolist() == [2, 2]
        assert bob.infer("any", ones(2))["y"].tolist() == [-1, -1]
        assert is_running(compile_process) and not any(call.done() for call in stuck)
        for call in stuck:
            call.cancel()


def test_clients_share_a_compile_that_is_under_way(start, toolchain):
    alice, bob, boss = start(environment=toolchain.environment)
    with toolchain.paused():
        first = alice.send("exact", ones(3))
        _, compile_process = toolchain.await_call()
        second = bob.send("exact", ones(3))
        eventually(lambda: len(boss.query("queue")) == 2)
        first.cancel()
        eventually(lambda: len(boss.query("queue")) == 1)
        assert is_running(compile_process)
    assert second.exception() is None
    assert boss.query("status")["plans_compiled"] == 1


@pytest.mark.long
def test_a_flood_of_plans_evicts_only_its_own(start):
    alice, bob, boss = start()
    alice.infer("any", ones(2))
    bob.infer("any", ones(2))
    bob.infer("exact", ones(2))
    for call in [alice.send("any", ones(2), variant=1 + i) for i in range(260)]:
        call.result()
    compiled = boss.query("status")["plans_compiled"]
    bob.infer("any", ones(2))
    bob.infer("exact", ones(2))
    assert boss.query("status")["plans_compiled"] == compiled == 262
    assert boss.query("cache", "list")["plans"] == 256
