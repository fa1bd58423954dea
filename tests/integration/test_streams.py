"""ModelStreamInfer."""

import asyncio
import queue
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio

from harness import eventually, rejected
from harness.daemon import infer_request
from harness.kept import call_request
from harness.models import parse_model, row_sum_model
from harness.team import Member, devices_held, entries

A = np.float32([[1, 2], [3, 4]])
CLIENTS = entries(ops={"admin": True}, alice={"max_queued": 3}, bob={})
BOB = {"authorization": "Bearer bob"}


def start(serve, **limits):
    return serve({"rows.onnx": row_sum_model()}, clients=CLIENTS, limits=limits)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = start(serve_for_module, max_buffered="4MiB", max_transfer_time="2s")
    yield served
    assert served.stop() == 0


def inputs(a):
    return [triton.InferInput("a", a.shape, "FP32").set_data_from_numpy(a)]


@contextmanager
def stream(daemon, name):
    """Gives a function that sends a request, and the call."""
    requests = queue.Queue()
    call = daemon.stub.ModelStreamInfer(iter(requests.get, None), metadata=Member(daemon, name).metadata)
    try:
        yield requests.put, call
    finally:
        call.cancel()
        requests.put(None)


def sums(reply):
    assert not reply.error_message
    return np.frombuffer(reply.infer_response.raw_output_contents[0], np.float32).tolist()


def await_queue(daemon, length):
    eventually(lambda: len(Member(daemon, "ops").query("queue")) == length)


def test_each_request_has_one_final_response_in_order(daemon):
    replies = []
    daemon.client.start_stream(lambda result, error: replies.append(result or error), headers=BOB)
    for i in range(200):
        name = "absent" if i % 7 == 3 else "rows"
        daemon.client.async_stream_infer(
            name, inputs(A * i), request_id=str(i), enable_empty_final_response=i % 2 == 0
        )
    daemon.client.stop_stream()
    assert len(replies) == 200
    for i, reply in enumerate(replies):
        if i % 7 == 3:
            assert reply.message().startswith("NOT_FOUND: ") and "absent" in reply.message()
        else:
            response = reply.get_response()
            assert response.id == str(i) and response.parameters["triton_final_response"].bool_param
            assert reply.as_numpy("b").tolist() == [3 * i, 7 * i]


def test_errors_echo_the_id_and_leave_the_stream_open(daemon):
    wrong, large = (
        infer_request("rows", {"x": A}),
        infer_request("rows", {"a": np.zeros((5, 1 << 18), np.float32)}),
    )
    wrong.id, large.id = "wrong", "large"
    messages = [wrong.SerializeToString(), b"\xff", b"", large.SerializeToString()]
    method = daemon.channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=triton.service_pb2.ModelStreamInferResponse.FromString,
    )
    *errors, last = method(
        iter([*messages, infer_request("rows", {"a": A}).SerializeToString()]), metadata=list(BOB.items())
    )
    assert [(reply.infer_response.id, reply.error_message.split(":")[0]) for reply in errors] == [
        ("wrong", "INVALID_ARGUMENT"),
        ("", "INVALID_ARGUMENT"),
        ("", "NOT_FOUND"),
        ("large", "RESOURCE_EXHAUSTED"),
    ]
    assert sums(last) == [3, 7]


def test_a_stream_needs_an_identity_but_no_requests(daemon):
    with rejected("UNAUTHENTICATED"):
        list(daemon.stub.ModelStreamInfer(iter([])))
    assert list(daemon.stub.ModelStreamInfer(iter([]), metadata=list(BOB.items()))) == []


@pytest.mark.parametrize(("name", "columns", "at_once"), [("alice", 2, 3), ("bob", 1 << 18, 1)])
def test_a_fast_sender_waits_and_is_not_refused(daemon, name, columns, at_once):
    with stream(daemon, name) as (send, call):
        with devices_held(Member(daemon, "ops")):
            for _ in range(10):
                send(infer_request("rows", {"a": np.ones((1, columns), np.float32)}))
            await_queue(daemon, at_once)
        assert [sums(next(call)) for _ in range(10)] == [[columns]] * 10


def test_a_cancel_ends_its_requests(daemon):
    bob = Member(daemon, "bob")
    with devices_held(Member(daemon, "ops")):
        with stream(daemon, "bob") as (send, _):
            for _ in range(5):
                send(infer_request("rows", {"a": A}))
            await_queue(daemon, 5)
        await_queue(daemon, 0)
    assert bob.infer("rows", {"a": A})["b"].tolist() == [3, 7]


def test_a_kept_tensor_whose_response_was_never_sent_is_freed(serve, toolchain):
    slow = parse_model("(float[n, m] a) => (float[n, m] b) { b = Exp(a) }")
    daemon = serve({"rows.onnx": row_sum_model()}, clients=CLIENTS, environment=toolchain.environment)
    bob = Member(daemon, "bob")
    bob.infer("rows", {"a": A}, compute_keep=False)
    list_tensors = daemon.channel.unary_unary("/compute.v1.Compute/ListTensors")
    nothing = list_tensors(b"", metadata=bob.metadata)
    with toolchain.paused():
        bob.computectl("load", daemon.write("slow.onnx", slow))
        with stream(daemon, "bob") as (send, _):
            send(infer_request("slow", {"a": A}))
            send(call_request("rows", {"a": A}, compute_keep=True))
            eventually(lambda: list_tensors(b"", metadata=bob.metadata) != nothing)
        eventually(lambda: list_tensors(b"", metadata=bob.metadata) == nothing)


def test_a_timeout_ends_one_request_and_an_idle_stream_lasts(daemon):
    with stream(daemon, "bob") as (send, call), stream(daemon, "bob") as (send_later, idle):
        with devices_held(Member(daemon, "ops")):
            send(call_request("rows", {"a": A}, timeout=2_500_000))
            assert next(call).error_message.startswith("DEADLINE_EXCEEDED")
        for sender, replies in [(send, call), (send_later, idle)]:
            sender(infer_request("rows", {"a": A}))
            assert sums(next(replies)) == [3, 7]


def test_a_reload_revokes_a_function_and_then_the_stream(daemon):
    ops = Member(daemon, "ops")
    with devices_held(ops), stream(daemon, "bob") as (send, call):
        send(infer_request("rows", {"a": A}))
        await_queue(daemon, 1)
        daemon.configure(clients=CLIENTS | entries(bob={"models": ["other"]}))
        ops.computectl("reload")
        assert next(call).error_message.startswith("NOT_FOUND")
        daemon.configure(clients={"ops": CLIENTS["ops"]})
        ops.computectl("reload")
        with rejected("UNAUTHENTICATED"):
            next(call)
    daemon.configure(clients=CLIENTS)
    ops.computectl("reload")


def test_stopping_closes_idle_streams_and_finishes_accepted_requests(serve):
    daemon = start(serve, shutdown_grace="10m")
    with stream(daemon, "bob") as (_, idle), stream(daemon, "bob") as (send, busy):
        with devices_held(Member(daemon, "ops")):
            send(infer_request("rows", {"a": A}))
            await_queue(daemon, 1)
            daemon.process.terminate()
            with rejected("UNAVAILABLE", "stopping"):
                next(idle)
        assert sums(next(busy)) == [3, 7]
        with rejected("UNAVAILABLE", "stopping"):
            next(busy)
        assert daemon.process.wait(60) == 0


def test_asyncio_client(daemon):
    async def requests():
        for name in ["rows", "absent", "rows"]:
            yield {"model_name": name, "inputs": inputs(A)}

    async def call():
        async with triton_aio.InferenceServerClient(daemon.address) as client:
            assert await client.is_server_ready() and await client.is_model_ready("rows", headers=BOB)
            assert (await client.infer("rows", inputs(A), headers=BOB)).as_numpy("b").tolist() == [3, 7]
            replies = client.stream_infer(requests(), headers=BOB)
            return [result and result.as_numpy("b").tolist() async for result, _ in replies]

    assert asyncio.run(call()) == [[3, 7], None, [3, 7]]
