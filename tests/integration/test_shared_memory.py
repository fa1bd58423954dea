"""Tensors in system shared memory, through tritonclient."""

import asyncio
import json
import os
import pwd
import queue
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
import tritonclient.http as triton_http
from tritonclient.utils import shared_memory

from harness import eventually, infer_request, parse_model, random_array, rejected
from harness.certificates import tcp_addresses
from harness.faults import frozen_worker
from harness.regions import SharedObject, shared_input, shared_output
from harness.rest import ANY_PORT, http_address, read_reply, start_post
from harness.team import entries

MODELS = {
    "pair.onnx": parse_model(
        "(float[n] a, float[n] b) => (float[n] sum, float[n] gap) { sum = Add(a, b) gap = Sub(a, b) }"
    ),
    "negate.onnx": parse_model("(float[n] x) => (float[n] y) { y = Neg(x) }"),
    "fresh.onnx": parse_model("(float[n] x) => (float[n] y) { y = Abs(x) }"),
    "fill.onnx": parse_model("(int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }"),
    "found.onnx": parse_model("(float[n] x) => (int64[1, m] y) { y = NonZero(x) }"),
}
CLIENTS = {"me": {"users": [os.geteuid()], "admin": True}, "guest": {"anonymous": True}, **entries(bob={})}
SIZE = 8 << 20
X = random_array(1000)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    listen = [{"unix": "computed.sock"}, {"tcp": ANY_PORT}]
    return serve_for_module(MODELS, listen=listen, http=ANY_PORT, clients=CLIENTS)


@pytest.fixture
def memory(daemon):
    """All of it is the region "io"."""
    with SharedObject(SIZE) as memory:
        daemon.client.register_system_shared_memory("io", memory.key, SIZE)
        yield memory
        daemon.client.unregister_system_shared_memory()


def negate(client, x=X, function="negate", **options):
    """From the start of "io" to just after that."""
    output = shared_output("y", "io", x.nbytes, x.nbytes)
    return client.infer(function, [shared_input("x", x, "io")], outputs=[output], **options)


def negate_later(daemon, **options):
    """Gives a future, once the request is in the daemon."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(negate, daemon.client, **options)
    pool.shutdown(wait=False)
    eventually(lambda: future.done() or daemon.query("queue"))
    return future


@pytest.mark.parametrize("count", [0, 5, 1000, 500_000])
def test_shared_and_sent_tensors_mix_at_any_offset(daemon, count):
    a, b = random_array(count), np.arange(count, dtype=np.float32)
    with SharedObject(SIZE) as memory:
        daemon.client.register_system_shared_memory("part", memory.key, SIZE - 20, offset=20)
        memory.put(a, 23)
        sent = triton.InferInput("b", [count], "FP32").set_data_from_numpy(b)
        outputs = [shared_output("gap", "part", a.nbytes + 8, SIZE // 2), triton.InferRequestedOutput("sum")]
        result = daemon.client.infer("pair", [shared_input("a", a, "part", 3), sent], outputs=outputs)
        daemon.client.unregister_system_shared_memory("part")
        written = memory.floats()[(SIZE // 2 + 20) // 4 :]
    np.testing.assert_array_equal(result.as_numpy("sum"), a + b)
    np.testing.assert_array_equal(written[:count], a - b)
    assert not written[count:].any()
    assert result.get_output("gap").shape == [count] and result.get_response().raw_output_contents[0] == b""


def test_values_and_sizes_that_come_from_data(daemon, memory):
    memory.put(np.int64([7]))
    filled = daemon.client.infer("fill", [shared_input("size", np.int64([7]), "io")])
    assert filled.as_numpy("y").shape == (7,)
    memory.put(np.float32(X > 0))
    result = daemon.client.infer(
        "found", [shared_input("x", X, "io")], outputs=[shared_output("y", "io", 8000)]
    )
    [expected] = np.nonzero(X > 0)
    assert result.get_output("y").shape == [1, len(expected)]
    np.testing.assert_array_equal(memory.floats().view(np.int64)[: len(expected)], expected)


def test_many_requests_at_once(daemon, memory):
    x = random_array(16, 20_000)
    memory.put(x)
    futures = [Future() for _ in x]
    with frozen_worker(daemon):
        for row, future in enumerate(futures):
            daemon.client.async_infer(
                "negate",
                [shared_input("x", x[row], "io", row * x[0].nbytes)],
                lambda result, error, future=future: future.set_result(error),
                outputs=[shared_output("y", "io", x[0].nbytes, row * x[0].nbytes)],
            )
    assert [future.result(60) for future in futures] == [None] * len(x)
    np.testing.assert_array_equal(memory.floats()[: x.size], -x.ravel())


def test_more_clients_copy_at_once_than_there_are_threads(serve):
    names = [f"client{i}" for i in range(6)]
    daemon = serve(
        {"negate.onnx": MODELS["negate.onnx"]}, clients=CLIENTS | entries(**{name: {} for name in names})
    )
    x = random_array(len(names), 4, 100_000)
    size = x[0, 0].nbytes

    def send(place):
        headers = {"authorization": f"Bearer {names[place % len(names)]}"}
        inputs, outputs = (
            shared_input("x", x[0, 0], "io", place * size),
            shared_output("y", "io", size, place * size),
        )
        daemon.client.infer("negate", [inputs], outputs=[outputs], headers=headers)

    with SharedObject(x.nbytes) as memory, ThreadPoolExecutor(24) as pool:
        memory.put(x)
        for name in names:
            daemon.client.register_system_shared_memory(
                "io", memory.key, x.nbytes, headers={"authorization": f"Bearer {name}"}
            )
        list(pool.map(send, range(x.nbytes // size)))
        np.testing.assert_array_equal(memory.floats(), -x.ravel())


def test_tritons_own_helpers_over_loopback_and_asyncio(daemon):
    async def run(key):
        async with triton_aio.InferenceServerClient(tcp_addresses(daemon)[0]) as client:
            await client.register_system_shared_memory("io", key, 2 * X.nbytes)
            [status] = (await client.get_system_shared_memory_status("io")).regions.values()
            assert (status.name, status.key, status.offset, status.byte_size) == ("io", key, 0, 2 * X.nbytes)
            await negate(client)
            await client.unregister_system_shared_memory()
            assert not (await client.get_system_shared_memory_status()).regions

    key = f"/computed-test-{os.getpid()}"
    handle = shared_memory.create_shared_memory_region("io", key, 2 * X.nbytes)
    try:
        shared_memory.set_shared_memory_region(handle, [X])
        asyncio.run(run(key))
        y = shared_memory.get_contents_as_numpy(handle, np.float32, X.shape, X.nbytes).copy()
    finally:
        shared_memory.destroy_shared_memory_region(handle)
    np.testing.assert_array_equal(y, -X)


def test_a_stream_over_loopback(daemon):
    replies = queue.Queue()
    with SharedObject(SIZE) as memory, triton.InferenceServerClient(tcp_addresses(daemon)[0]) as client:
        memory.put(X)
        client.register_system_shared_memory("io", memory.key, SIZE)
        client.start_stream(lambda result, error: replies.put(error))
        for offset in SIZE, X.nbytes:
            output = shared_output("y", "io", X.nbytes, offset)
            client.async_stream_infer("negate", [shared_input("x", X, "io")], outputs=[output])
        assert "do not fit" in str(replies.get(timeout=60)) and replies.get(timeout=60) is None
        client.unregister_system_shared_memory()
        np.testing.assert_array_equal(memory.floats()[X.size : 2 * X.size], -X)


def post_as(user, daemon, path, body):
    text = json.dumps(body).encode()
    with start_post(daemon, path, len(text)) as connection:
        os.fchown(connection.fileno(), user, -1)
        connection.sendall(text)
        return read_reply(connection)


@as_root
def test_users_who_share_the_anonymous_client_share_no_regions(daemon):
    register, unregister = "/v2/systemsharedmemory/region/io/register", "/v2/systemsharedmemory/unregister"
    where = {"shared_memory_region": "io", "shared_memory_byte_size": 4}
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "parameters": where}]}
    with SharedObject(4) as memory, triton_http.InferenceServerClient(http_address(daemon)) as roots:
        memory.put(np.float32([5]))
        os.fchown(memory.file, 12345, -1)
        region = {"key": memory.key, "offset": 0, "byte_size": 4}
        assert "the caller is user 12346" in post_as(12346, daemon, register, region)[1]["error"]
        assert post_as(12345, daemon, register, region)[0] == 200
        assert "register it first" in post_as(12346, daemon, "/v2/models/negate/infer", request)[1]["error"]
        assert roots.get_system_shared_memory_status() == []
        roots.unregister_system_shared_memory()
        assert post_as(12345, daemon, "/v2/models/negate/infer", request)[1]["outputs"][0]["data"] == [-5]
        assert post_as(12345, daemon, unregister, {})[0] == 200


def test_regions_belong_to_their_client(daemon, memory):
    bob = {"headers": {"authorization": "Bearer bob"}}
    assert not daemon.client.get_system_shared_memory_status(**bob).regions
    with rejected("NOT_FOUND", '"io"'):
        negate(daemon.client, **bob)
    with rejected("NOT_FOUND", '"io"'):
        daemon.client.get_system_shared_memory_status("io", **bob)
    daemon.client.register_system_shared_memory("io", memory.key, 4, **bob)
    daemon.client.unregister_system_shared_memory(**bob)
    assert daemon.client.get_system_shared_memory_status().regions["io"].byte_size == SIZE


@as_root
def test_another_users_object_is_refused(daemon):
    with SharedObject(64) as memory, triton.InferenceServerClient(tcp_addresses(daemon)[0]) as over_tcp:
        os.fchown(memory.file, 12345, -1)
        memory.path.chmod(0o666)
        for client in daemon.client, over_tcp:
            with rejected("PERMISSION_DENIED", "belongs to user 12345"):
                client.register_system_shared_memory("theirs", memory.key, 64)


@as_root
def test_a_daemon_that_cannot_open_it_says_how_to_let_it(serve):
    daemon = serve(user="nobody")
    with SharedObject(64) as memory:
        with rejected("PERMISSION_DENIED", f"setfacl -m u:{pwd.getpwnam('nobody').pw_uid}:rw {memory.path}"):
            daemon.client.register_system_shared_memory("io", memory.key, 64)
        memory.path.chmod(0o666)
        daemon.client.register_system_shared_memory("io", memory.key, 64)


def test_bad_registrations(daemon, memory):
    register = daemon.client.register_system_shared_memory
    for size, offset in (SIZE + 1, 0), (1, SIZE), (2**64 - 1, 2), (2, 2**64 - 1), (2**63, 2**63):
        with rejected("INVALID_ARGUMENT", "do not fit"):
            register("more", memory.key, size, offset)
    for key in "", "/", "..", f"/../shm{memory.key}", "x" * 300:
        with rejected("INVALID_ARGUMENT"):
            register("more", key, 0)
    with SharedObject(0) as link:
        link.path.unlink()
        with rejected("NOT_FOUND", "create it first"):
            register("more", link.key, 0)
        link.path.symlink_to(memory.path)
        with rejected("INVALID_ARGUMENT", "not a shared memory object"):
            register("more", link.key, 0)
    with rejected("INVALID_ARGUMENT", "a name"):
        register("", memory.key, 4)
    with rejected("ALREADY_EXISTS"):
        register("io", memory.key, 4)
    daemon.client.unregister_system_shared_memory("absent")
    assert list(daemon.client.get_system_shared_memory_status().regions) == ["io"]


def test_regions_are_bounded_in_number_and_closed_when_they_go(daemon, memory):
    with rejected("RESOURCE_EXHAUSTED", "unregister some"):
        for index in range(1024):
            daemon.client.register_system_shared_memory(f"region {index}", memory.key, 4)
    daemon.client.unregister_system_shared_memory()
    folder = Path(f"/proc/{daemon.pid}/fd")
    eventually(lambda: len(list(folder.iterdir())) < 200)


@pytest.mark.parametrize(
    ("side", "parameters", "phrase"),
    [
        ("inputs", {"byte_size": 3996}, "expected 4000 bytes"),
        ("inputs", {"byte_size": 4000, "offset": SIZE - 3999}, "do not fit"),
        ("inputs", {"byte_size": 4000, "offset": -4}, "shared_memory_offset"),
        ("outputs", {"byte_size": 2**63 - 1, "offset": 2**63 - 1}, "do not fit"),
        ("outputs", {"byte_size": -1}, "shared_memory_byte_size"),
        ("outputs", {}, "takes both"),
        ("outputs", {"byte_size": 3999}, "it takes 4000 bytes"),
    ],
)
def test_a_refused_request_writes_nothing(daemon, memory, side, parameters, phrase):
    request = infer_request("pair", {"a": X, "b": X + 1})
    first = request.outputs.add(name="sum").parameters
    first["shared_memory_region"].string_param, first["shared_memory_byte_size"].int64_param = "io", X.nbytes
    request.outputs.add(name="gap")
    if side == "inputs":
        request.raw_input_contents.pop()
    faulty = getattr(request, side)[1].parameters
    faulty["shared_memory_region"].string_param = "io"
    for name, value in parameters.items():
        faulty[f"shared_memory_{name}"].int64_param = value
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.stub.ModelInfer(request)
    assert not memory.floats().any()


def test_a_tensor_takes_one_route(daemon, memory):
    with rejected("INVALID_ARGUMENT", "to be kept"):
        negate(daemon.client, parameters={"compute_keep": True})
    request = infer_request("negate", {"x": X})
    request.inputs[0].parameters["shared_memory_region"].string_param = "io"
    with rejected("INVALID_ARGUMENT", "0 inputs outside shared memory"):
        daemon.stub.ModelInfer(request)


@pytest.mark.parametrize("change", ["shrunk", "unregistered", "replaced", "timeout"])
def test_a_change_during_the_run_fails_only_that_request(daemon, memory, change):
    memory.put(X)
    with frozen_worker(daemon):
        future = negate_later(daemon, timeout=300_000 if change == "timeout" else None)
        if change == "shrunk":
            os.ftruncate(memory.file, X.nbytes + 8)
        elif change == "timeout":
            future.exception(60)
        else:
            daemon.client.unregister_system_shared_memory()
        if change == "replaced":
            daemon.client.register_system_shared_memory("io", memory.key, SIZE)
    with rejected("DEADLINE_EXCEEDED" if change == "timeout" else "FAILED_PRECONDITION"):
        future.result(60)
    np.testing.assert_array_equal(daemon.infer("negate", {"x": X})["y"], -X)
    assert not memory.floats()[X.size :].any()


def test_an_input_that_shrinks_during_the_compile(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    with SharedObject(SIZE) as memory:
        daemon.client.register_system_shared_memory("io", memory.key, SIZE)
        with toolchain.paused():
            future = negate_later(daemon, x=random_array(500_000), function="fresh")
            os.ftruncate(memory.file, 100)
        with rejected("FAILED_PRECONDITION", "shrunk"):
            future.result(60)
    assert daemon.stop() == 0


def test_an_object_serves_after_it_is_unlinked(daemon, memory):
    memory.put(X)
    memory.path.unlink()
    negate(daemon.client)
    np.testing.assert_array_equal(memory.floats()[X.size : 2 * X.size], -X)


def test_timeouts_that_race_the_copies(daemon, memory):
    x = random_array(SIZE // 8)
    memory.put(x)
    negate(daemon.client, x)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(negate, daemon.client, x, timeout=micros) for micros in range(1, 30_000, 400)]
    assert {call.exception().status() for call in calls if call.exception()} == {
        "StatusCode.DEADLINE_EXCEEDED"
    }
    negate(daemon.client, x)
    np.testing.assert_array_equal(memory.floats()[x.size :], -x)


def test_cuda_shared_memory_is_only_listed_and_cleared(daemon):
    assert not daemon.client.get_cuda_shared_memory_status().regions
    daemon.client.unregister_cuda_shared_memory()
    with rejected("UNIMPLEMENTED", "system shared memory"):
        daemon.client.register_cuda_shared_memory("card", b"AAAA", 0, 4)
