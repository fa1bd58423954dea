"""TCP connections that are too many, idle, slow or cut short, and replies that nobody takes."""

import json
import queue
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import grpc
import numpy as np
import pytest

from harness import eventually, infer_request, rejected
from harness.certificates import issue, tcp_addresses
from harness.kept import KeptTensors
from harness.pressure import ANYONE, TCP, dial_from, limited_files, open_files
from harness.rest import ANY_PORT, fetch, http_address, read_reply, start_post

OPS = """
op copy(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }
op spread(x: f32[n]) -> (y: f32[n, n]) { y[i, j] = x[i] / 7 }
"""
LIMITS = {"max_request": "8MiB", "max_buffered": "8MiB"}
X = np.arange(100_000, dtype=np.float32)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = serve_for_module({"ops.op": OPS}, clients=ANYONE, also_listen=TCP, http=ANY_PORT, limits=LIMITS)
    served.infer("copy", {"x": X})
    yield served
    assert served.stop() == 0


@contextmanager
def limits(daemon, **changed):
    daemon.configure(limits=LIMITS | changed)
    daemon.computectl("reload")
    yield
    daemon.configure(limits=LIMITS)
    daemon.computectl("reload")


def is_greeted(stack, host, address):
    try:
        return bool(stack.enter_context(dial_from(host, address)).recv(1))
    except ConnectionResetError:
        return False


def test_a_host_has_half_of_the_connections_that_others_leave(daemon):
    [address] = tcp_addresses(daemon)
    with limited_files(daemon, 192):
        with ExitStack() as stack:
            for host, room in ("127.0.0.2", 24), ("127.0.0.3", 12), ("127.0.0.4", 6):
                greetings = [is_greeted(stack, host, address) for _ in range(30)]
                assert greetings == [True] * room + [False] * (30 - room)
            assert daemon.query("status")["ready"]
        with ExitStack() as stack:
            eventually(lambda: is_greeted(stack, "127.0.0.2", address))
    assert "TCP connections are being refused" in daemon.log


@pytest.mark.parametrize("has_tls", [False, True])
def test_ports_turn_callers_away_while_descriptors_are_short_and_then_serve(serve, tmp_path, has_tls):
    own = issue(tmp_path, "server", None, "subjectAltName=IP:127.0.0.1")
    tls = {"tls": {"cert": str(own.path), "key": str(own.key)}} if has_tls else {}
    daemon = serve(clients=ANYONE, also_listen=TCP | tls, http=ANY_PORT)
    [address] = tcp_addresses(daemon)
    with ExitStack() as stack, limited_files(daemon, min(set(range(1000)) - open_files(daemon))):
        assert not any(is_greeted(stack, "127.0.0.1", port) for port in [address, http_address(daemon)] * 3)
    assert "limit on open files" in daemon.log
    trust = grpc.ssl_channel_credentials(own.path.read_bytes())
    with grpc.secure_channel(address, trust) if has_tls else grpc.insecure_channel(address) as channel:
        assert KeptTensors(daemon, channel).ask("GetStatus").ready
    assert fetch(daemon, "/v2/health/ready")[0] == 200


def test_a_stream_ends_once_it_has_been_idle(daemon):
    requests = queue.Queue()
    requests.put(infer_request("copy", {"x": X}))
    with limits(daemon, max_stream_idle="1s"):
        replies = daemon.stub.ModelStreamInfer(iter(requests.get, None))
        assert not next(replies).error_message
        with rejected("DEADLINE_EXCEEDED", "limits.max_stream_idle"):
            next(replies)
    requests.put(None)


def test_json_replies_are_bounded_together(daemon):
    """Each is over 6 MB as text, which is more than a socket holds, and 2 MB as a tensor."""
    path, tensor = (
        "/v2/models/spread/infer",
        {"name": "x", "datatype": "FP32", "shape": [700], "data": [1] * 700},
    )
    body = json.dumps({"inputs": [tensor]}).encode()
    with start_post(daemon, path, len(body), body) as untaken:
        untaken.recv(1, socket.MSG_PEEK)
        status, reply = fetch(daemon, path, body)
        assert status == 429 and "JSON replies in progress" in reply["error"]
        assert fetch(daemon, path, {"inputs": [tensor | {"shape": [1], "data": [7]}]})[0] == 200
        assert len(read_reply(untaken)[1]["outputs"][0]["data"]) == 700 * 700
    eventually(lambda: fetch(daemon, path, body)[0] == 200)


# ---- Clients that stall or vanish in the middle of a call ----


@contextmanager
def failing_link(address, budget):
    """Gives an address that leads to the other, and an event that is set once `budget` bytes have passed.
    Nothing passes after that, and both sides are reset when the block ends."""
    stalled, left = threading.Event(), [budget]

    def relay(source, target):
        with suppress(OSError):
            while (data := source.recv(4096)) and left[0] > 0:
                left[0] -= len(data)
                target.sendall(data)
        stalled.set()

    def connect(stack):
        ends = listener.accept()[0], dial_from("127.0.0.1", address)
        for end, other in ends, ends[::-1]:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            stack.enter_context(end)
            stack.callback(end.shutdown, socket.SHUT_RD)
            threading.Thread(target=relay, args=(end, other), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        threading.Thread(target=connect, args=(stack,), daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", stalled


def over_grpc(call):
    def make(daemon, address):
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError):
            call(KeptTensors(daemon, channel))

    return make


def over_rest(_, address):
    body = json.dumps(
        {"inputs": [{"name": "x", "datatype": "FP32", "shape": X.shape, "data": [100] * X.size}]}
    )
    head = f"POST /v2/models/copy/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with dial_from("127.0.0.1", address) as connection, suppress(OSError):
        connection.sendall((head + body).encode())
        while connection.recv(1 << 16):
            pass


def stream_twice(api):
    list(api.stub.ModelStreamInfer(iter([infer_request("copy", {"x": X})] * 2)))


CALLS = {
    "unary": over_grpc(lambda api: api.call("copy", {"x": X})),
    "stream": over_grpc(stream_twice),
    "put": over_grpc(lambda api: api.put(np.tile(X, 2))),
    "upload": over_grpc(lambda api: api.upload("cut.op", OPS.encode().ljust(2 * X.nbytes))),
    "rest": over_rest,
}


@pytest.mark.parametrize("kind", CALLS)
def test_a_client_that_stalls_and_vanishes_leaves_nothing_behind(daemon, kind):
    def sockets():
        return sum(Path(f"/proc/{daemon.pid}/fd/{n}").is_socket() for n in open_files(daemon))

    before = sockets()
    port = http_address(daemon) if kind == "rest" else tcp_addresses(daemon)[0]
    for budget in 1, X.nbytes // 2, X.nbytes * 7 // 4:
        with ThreadPoolExecutor() as pool, failing_link(port, budget) as (address, stalled):
            call = pool.submit(CALLS[kind], daemon, address)
            assert stalled.wait(60)
            assert np.array_equal(daemon.infer("copy", {"x": X})["y"], X)
        call.result()
    eventually(lambda: sockets() <= before and not daemon.query("queue"))
    eventually(lambda: not KeptTensors(daemon).listing())
    assert "upload" not in {entry["origin"] for entry in daemon.query("models")}
    assert daemon.infer("copy", {"x": np.tile(X, 10)})["y"].size == 10 * X.size
