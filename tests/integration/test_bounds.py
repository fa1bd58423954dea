"""What one client's calls may hold: places in the queue, bytes, and time."""

import os
import pwd
import resource
import socket
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from harness import eventually, infer_request, rejected, row_sum_model
from harness.kept import message_classes
from harness.team import Member, devices_held, enqueue, entries, silent_call

MODELS = {"rows.onnx": row_sum_model()}
SMALL, LARGE = {"a": np.ones((2, 3), np.float32)}, {"a": np.ones((1, 250_000), np.float32)}
INFER, PUT = "/inference.GRPCInferenceService/ModelInfer", "/compute.v1.Compute/PutTensor"
LIMITS = {"max_request": "8MiB", "max_buffered": "8MiB"}


def first_part():
    return message_classes()["compute.v1.PutTensorRequest"](datatype="FP32", shape=[4]).SerializeToString()


@pytest.fixture(scope="module")
def team(serve_for_module):
    clients = entries(ops={"admin": True}, alice={"max_queued": 2}, bob={})
    daemon = serve_for_module(MODELS, clients=clients, limits=LIMITS)
    members = [Member(daemon, name) for name in clients]
    for inputs in SMALL, LARGE:
        members[0].infer("rows", inputs)
    return members


def test_max_queued_counts_what_waits_and_binds_one_client(team):
    ops, alice, bob = team
    with devices_held(ops):
        calls = [enqueue(alice, "rows", SMALL) for _ in range(3)]
        with rejected("RESOURCE_EXHAUSTED", "`max_queued`"):
            alice.infer("rows", SMALL)
        with silent_call(alice, INFER) as unsent, rejected("RESOURCE_EXHAUSTED", "`max_queued`"):
            unsent.result(60)
        calls.append(enqueue(bob, "rows", SMALL))
    assert [call.code().name for call in calls] == ["OK"] * 4


def test_a_request_that_is_given_up_frees_its_place_at_once(team):
    ops, alice, _ = team
    with devices_held(ops):
        calls = [enqueue(alice, "rows", SMALL) for _ in range(3)]
        for _ in range(5):
            assert calls.pop().cancel()
            calls.append(alice.send("rows", SMALL))
            eventually(lambda: calls[-1].done() or len(alice.query("queue")) == 3)
        assert calls.pop().cancel()
        with rejected("DEADLINE_EXCEEDED"):
            alice.infer("rows", SMALL, timeout=1000)
        calls.append(enqueue(alice, "rows", SMALL))
    assert [call.code().name for call in calls] == ["OK"] * 3


def test_one_client_cannot_fill_the_buffers(team):
    ops, alice, bob = team
    with devices_held(ops):
        calls = [enqueue(bob, "rows", LARGE) for _ in range(4)]
        with rejected("RESOURCE_EXHAUSTED", '"bob"', "limits.max_buffered"):
            bob.infer("rows", LARGE)
        calls += [enqueue(alice, "rows", LARGE) for _ in range(2)]
    assert [call.code().name for call in calls] == ["OK"] * 6
    assert bob.infer("rows", {"a": np.ones((1, 1_750_000), np.float32)})["b"] == 1_750_000


def test_a_lone_client_has_all_of_the_buffers(serve):
    alice = Member(serve(MODELS, clients=entries(alice={"admin": True}), limits=LIMITS), "alice")
    alice.infer("rows", LARGE)
    with devices_held(alice):
        calls = [enqueue(alice, "rows", LARGE) for _ in range(7)]
    assert [call.code().name for call in calls] == ["OK"] * 7


def test_calls_that_send_nothing_are_bounded_and_harm_no_other_client(team):
    _, alice, bob = team
    daemon = alice.daemon
    with ExitStack() as stack:
        calls = []
        for _ in range(2):
            channel = stack.enter_context(daemon.connect())
            calls += [stack.enter_context(silent_call(alice, INFER, channel=channel)) for _ in range(130)]
        eventually(lambda: sum(call.done() for call in calls) == 2)
        assert {call.code().name for call in calls if call.done()} == {"RESOURCE_EXHAUSTED"}
        assert bob.infer("rows", SMALL)["b"].tolist() == [3, 3]
    eventually(lambda: alice.send("rows", SMALL).code().name == "OK")


def test_a_stalled_call_is_ended(team):
    ops, alice, _ = team
    daemon = ops.daemon
    with silent_call(alice, INFER) as unary, silent_call(alice, PUT, first_part()) as stream:
        daemon.configure(limits=LIMITS | {"max_transfer_time": "300ms"})
        ops.computectl("reload")
        for call in unary, stream:
            with rejected("DEADLINE_EXCEEDED", "limits.max_transfer_time"):
                call.result(60)
    daemon.configure(limits=LIMITS)
    ops.computectl("reload")


@pytest.mark.long
def test_replies_that_nobody_takes_are_bounded_and_dropped(serve):
    copy = "op copy(a: f32[n, m]) -> (b: f32[n, m]) { b[i, j] = a[i, j] }"
    limits = {"max_request": "64MiB", "max_buffered": "64MiB"}
    daemon = serve({"copy.op": copy}, clients=entries(alice={"admin": True}, bob={}), limits=limits)
    alice, bob = Member(daemon, "alice"), Member(daemon, "bob")
    request = infer_request("copy", {"a": np.ones((1, 6_000_000), np.float32)}).SerializeToString()
    # Left to itself, the library widens its window until a whole reply fits.
    with grpc.insecure_channel(daemon.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        untaken = []
        for count in 1, 2:
            untaken.append(channel.unary_stream(INFER)(request, metadata=bob.metadata))
            eventually(lambda count=count: alice.query("status")["requests_succeeded"] == count)
        with rejected("RESOURCE_EXHAUSTED", "bytes of replies"):
            bob.infer("copy", SMALL)
        assert alice.infer("copy", SMALL)["b"].shape == (2, 3)
        daemon.configure(limits=limits | {"max_transfer_time": "500ms"})
        alice.computectl("reload")
        eventually(lambda: bob.send("copy", SMALL).code().name == "OK")


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_one_user_cannot_use_up_the_descriptors(serve):
    daemon = serve()
    daemon.folder.chmod(0o755)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (200, 200))

    def is_greeted(stack):
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        os.seteuid(pwd.getpwnam("nobody").pw_uid)
        try:
            connection.connect(str(daemon.socket))
        finally:
            os.seteuid(0)
        return bool(connection.recv(1))

    with ExitStack() as stack:
        assert [is_greeted(stack) for _ in range(60)] == [True] * 50 + [False] * 10
        assert daemon.query("whoami")["admin"]
    with ExitStack() as stack:
        eventually(lambda: is_greeted(stack))


@pytest.mark.long
def test_sigterm_closes_idle_streams(serve):
    daemon = serve(clients=entries(alice={}), limits={"shutdown_grace": "1h"})
    alice = Member(daemon, "alice")
    with silent_call(alice, PUT, first_part()) as stream:
        alice.query("whoami")
        daemon.process.terminate()
        with rejected("UNAVAILABLE", "stopping"):
            stream.result(60)
        assert daemon.process.wait(60) == 0
