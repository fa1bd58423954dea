"""REST's connections: limits, clients that stall or vanish, reloads, TLS and stopping."""

import http.client
import json
import resource
import ssl
from contextlib import ExitStack, closing

import pytest

from harness import Daemon, eventually
from harness.certificates import authority, issue
from harness.models import row_sum_model
from harness.rest import ANY_PORT, dial, fetch, http_address, read_reply, start_post
from harness.team import Member, devices_held, entries

INFER = "/v2/models/rows/infer"
BODY = json.dumps({"inputs": [{"name": "a", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}).encode()
CLIENTS = entries(ops={"admin": True}, alice={"max_queued": 2}, bob={})


def start(serve, **settings):
    return serve({"rows.onnx": row_sum_model()}, **{"http": ANY_PORT, "clients": CLIENTS} | settings)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = start(serve_for_module, limits={"max_request": "1MiB", "max_buffered": "1536KiB"})
    assert infer(served, "bob")[0] == 200
    yield served
    assert served.stop() == 0


def infer(daemon, token):
    return fetch(daemon, INFER, BODY, {"Authorization": f"Bearer {token}"})


def post(daemon, token):
    return start_post(daemon, INFER, len(BODY), BODY, token)


def await_queue(daemon, length):
    eventually(lambda: len(Member(daemon, "ops").query("queue")) == length)


@pytest.mark.parametrize(("token", "size", "status"), [("", 100, 401), ("bob", 2 << 20, 413)])
def test_headers_are_enough_to_be_refused(daemon, token, size, status):
    with start_post(daemon, INFER, size, token=token) as connection:
        assert read_reply(connection)[0] == status


def test_a_body_holds_its_room_while_it_arrives(daemon):
    padded = BODY.ljust(1 << 20)
    with start_post(daemon, INFER, len(padded), token="bob"):
        infer(daemon, "ops")  # by when the headers have been read
        status, reply = fetch(daemon, INFER, padded, {"Authorization": "Bearer alice"})
        assert status == 429 and "max_buffered" in reply["error"]
    eventually(lambda: fetch(daemon, INFER, padded, {"Authorization": "Bearer alice"})[0] == 200)


def test_the_queue_is_bounded_and_a_vanished_client_leaves_it(daemon):
    with devices_held(Member(daemon, "ops")), ExitStack() as connections:
        connections.enter_context(post(daemon, "bob"))
        await_queue(daemon, 1)
        for _ in range(2):
            connections.enter_context(post(daemon, "alice"))
        await_queue(daemon, 3)
        status, reply = infer(daemon, "alice")
        assert status == 429 and "max_queued" in reply["error"]
        connections.close()
        await_queue(daemon, 0)
    assert infer(daemon, "alice")[0] == 200


def test_a_reload_revokes_requests_that_wait_or_are_arriving(daemon):
    ops = Member(daemon, "ops")
    with (
        devices_held(ops),
        start_post(daemon, INFER, len(BODY), token="bob") as slow,
        post(daemon, "bob") as waiting,
    ):
        await_queue(daemon, 1)
        daemon.configure(clients={name: CLIENTS[name] for name in ["ops", "alice"]})
        ops.computectl("reload")
        slow.sendall(BODY)
        assert read_reply(waiting)[0] == read_reply(slow)[0] == 401
    daemon.configure(clients=CLIENTS, http="127.0.0.1:00")
    assert "http has changed" in ops.refusal("reload")
    daemon.configure(http=ANY_PORT)
    ops.computectl("reload")


def test_idle_connections_make_way(daemon):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        idle = [stack.enter_context(dial(daemon)) for _ in range(1200)]
        assert infer(daemon, "bob")[0] == 200
        assert idle[0].recv(1) == b""


def test_a_second_daemon_cannot_take_the_port(daemon):
    with (
        pytest.raises(RuntimeError, match=r"(?s)status 1.*http: cannot listen"),
        Daemon(http=http_address(daemon)),
    ):
        pass


def test_slow_clients_are_dropped(serve):
    daemon = start(serve, limits={"max_transfer_time": "300ms"})
    with dial(daemon) as silent, start_post(daemon, INFER, 100, b"{", "bob") as stalled:
        assert silent.recv(1) == stalled.recv(1) == b""


@pytest.mark.parametrize("grace", ["60s", "0s"])
def test_stopping(serve, grace):
    daemon = start(serve, limits={"shutdown_grace": grace})
    with dial(daemon) as idle, start_post(daemon, INFER, 100, b"{", "bob") as stalled:
        with devices_held(Member(daemon, "ops")):
            accepted = post(daemon, "bob")
            await_queue(daemon, 1)
            daemon.process.terminate()
            if grace == "0s":
                assert accepted.recv(1) == b""
            else:
                eventually(lambda: fetch(daemon, "/v2/health/ready")[0] == 400)
                assert infer(daemon, "bob")[0] == 503
        with accepted:
            assert grace == "0s" or read_reply(accepted)[1]["outputs"][0]["data"] == [3]
        assert daemon.process.wait(30) == 0
        assert idle.recv(1) == stalled.recv(1) == b""


def test_tls_certificates_identify_callers_and_are_reloaded(serve, tmp_path):
    old, new = authority(tmp_path, "old"), authority(tmp_path, "new")

    def setting(issuer):
        server = issue(tmp_path, "server", issuer, "subjectAltName=IP:127.0.0.1")
        return {
            "tcp": ANY_PORT,
            "tls": {"cert": str(server.path), "key": str(server.key), "client_ca": str(issuer.path)},
        }

    def connect(trusted, shown=None):
        context = ssl.create_default_context(cafile=trusted.path)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if shown:
            context.load_cert_chain(shown.path, shown.key)
        return connections.enter_context(
            closing(http.client.HTTPSConnection(http_address(daemon), context=context))
        )

    def status(connection, **headers):
        connection.request("POST", INFER, BODY.ljust(300_000), headers)
        response = connection.getresponse()
        response.read()
        return response.status

    names = ["carol", "spiffe://lab/x", "10.0.0.7", "CN=dave,O=Lab"]
    daemon = start(serve, http=setting(old), clients=CLIENTS | {"known": {"certificate": names}})
    with ExitStack() as connections:
        carol = connect(old, issue(tmp_path, "carol", old))
        assert status(carol) == status(connect(old), Authorization="Bearer bob") == 200
        assert status(connect(old, issue(tmp_path, "x", old, "subjectAltName=URI:spiffe://lab/x"))) == 200
        assert status(connect(old, issue(tmp_path, "y", old, "subjectAltName=IP:10.0.0.7"))) == 200
        assert status(connect(old, issue(tmp_path, "z", old, subject="/O=Lab/CN=dave"))) == 200
        new_carol = issue(tmp_path, "new-carol", new, subject="/CN=carol")
        assert status(connect(old)) == status(connect(old, new_carol)) == 401

        daemon.configure(http=setting(new))
        Member(daemon, "ops").computectl("reload")
        assert (status(carol), status(connect(new, new_carol))) == (401, 200)
    assert daemon.stop() == 0
