"""A drained or removed device finishes the accepted requests that have no run in its queue."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import eventually, rejected
from harness.faults import Toolchain, is_running
from harness.team import Member, devices_held, enqueue, entries

# Each length is a kernel of its own.
OPS = 'op exact(x: f32[n]) -> (y: f32[n])\nkernel exact on cpu """ for (i64 i = 0; i < n; i++) y[i] = n; """'
CPU = {"backend": "cpu"}


def ones(length):
    return {"x": np.ones(length, np.float32)}


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    return Toolchain(tmp_path_factory.mktemp("toolchain"))


@pytest.fixture(scope="module")
def daemon(serve_for_module, toolchain):
    clients = entries(ops={"admin": True})
    return serve_for_module(
        {"ops.op": OPS}, devices=[CPU, CPU], clients=clients, environment=toolchain.environment
    )


@pytest.fixture
def ops(daemon):
    admin = Member(daemon, "ops")
    daemon.configure(devices=[CPU, CPU])
    admin.computectl("reload")
    admin.computectl("resume", "cpu")
    return admin


def start_drain(threads, ops):
    drain = threads.submit(ops.query, "drain", "cpu:1")
    eventually(lambda: ops.query("devices")[1]["state"] == "draining")
    return drain


def test_a_drain_waits_for_a_request_that_is_compiling(ops, toolchain):
    with ThreadPoolExecutor() as threads, toolchain.paused():
        accepted = enqueue(ops, "exact", ones(2), device="cpu:1")
        drain = start_drain(threads, ops)
        with rejected("UNAVAILABLE"):
            ops.infer("exact", ones(2), device="cpu:1")
        assert not drain.done()
        accepted.cancel()
        assert drain.result(60)[0]["pid"] == 0


def test_a_drain_does_not_wait_for_one_that_can_go_elsewhere(ops, toolchain):
    with toolchain.paused():
        accepted = enqueue(ops, "exact", ones(3))
        ops.computectl("drain", "cpu:1")
    assert accepted.result(60).parameters["device"].string_param == "cpu:0"


def test_a_reload_that_removes_its_device_drops_no_compiling_request(ops, toolchain):
    worker = ops.query("devices")[1]["pid"]
    with toolchain.paused():
        accepted = enqueue(ops, "exact", ones(4), device="cpu:1")
        ops.daemon.configure(devices=[CPU])
        ops.computectl("reload")
    assert accepted.result(60).parameters["device"].string_param == "cpu:1"
    eventually(lambda: not is_running(worker))


def test_a_drain_lets_a_benchmark_finish(ops):
    ops.infer("exact", ones(5), device="cpu:1")
    with ThreadPoolExecutor() as threads:
        with devices_held(ops):
            bench = threads.submit(ops.query, "bench", "exact", "x=f32[5]", "--device", "cpu:1", "-n", 7)
            eventually(lambda: ops.query("queue"))
            drain = start_drain(threads, ops)
        assert bench.result(60)["runs"] == 7
        assert drain.result(60)[0]["pid"] == 0
