"""The log's formats, request ids and audit lines."""

import http.client
import json
import os
import re
import subprocess

import grpc
import numpy as np
import pytest

from compute_client import NotFoundError, connect
from harness import BUILD, eventually, parse_model, rejected
from harness.daemon import Daemon, infer_request
from harness.rest import ANY_PORT, http_address, scrape
from harness.team import Member, entries

MODELS = {"relu.onnx": parse_model("(float[n] x) => (float[n] y) { y = Relu(x) }")}
X = {"x": np.ones(4, np.float32)}
CLIENTS = entries(ops={"admin": True}, alice={})
ODD_NAME = 'x" event=admin\n2030-01-01T00:00:00.000Z info: \x1b[2J\x9b\u2028\\é'
FIELD = r'(\w+)=("(?:[^"\\]|\\.)*"|[^\s"]+)'


def lines(daemon):
    if daemon.settings["log"]["format"] == "json":
        return [json.loads(line) for line in daemon.log.splitlines()]
    assert all(re.fullmatch(f"{FIELD}( {FIELD})*", line) for line in daemon.log.splitlines())
    return [
        {key: json.loads(value) if value[0] == '"' else value for key, value in re.findall(FIELD, line)}
        for line in daemon.log.splitlines()
    ]


def events(daemon, *keys):
    return [tuple(line.get(key) for key in keys) for line in lines(daemon) if "event" in line]


def call(daemon, function, token, *headers):
    """Gives its request id."""
    metadata = [("authorization", f"Bearer {token}"), *headers]
    future = daemon.stub.ModelInfer.future(infer_request(function, X), metadata=metadata)
    future.exception()
    return dict(future.trailing_metadata())["x-request-id"]


@pytest.mark.parametrize("form", ["json", "logfmt"])
def test_refusals_failures_and_actions_each_have_a_line(serve, form):
    daemon = serve(MODELS, clients=CLIENTS, log={"format": form})
    call(daemon, "relu", "alice")
    stranger, failed = call(daemon, "relu", "hunter2"), call(daemon, ODD_NAME, "alice")
    Member(daemon, "alice").refusal("drain", "cpu:0")
    Member(daemon, "ops").computectl("drain", "cpu:0")
    Member(daemon, "ops").computectl("cache", "list")
    call(daemon, "relu", "alice")
    assert events(daemon, "event", "method", "client", "code", "subject") == [
        ("refusal", "ModelInfer", None, "UNAUTHENTICATED", None),
        ("failure", "ModelInfer", "alice", "NOT_FOUND", ODD_NAME),
        ("refusal", "Drain", "alice", "PERMISSION_DENIED", None),
        ("admin", "Drain", "ops", "OK", "cpu:0"),
        ("refusal", "ModelInfer", "alice", "UNAVAILABLE", "relu"),
    ]
    assert events(daemon, "request_id")[:2] == [(stranger,), (failed,)] and stranger != failed
    assert "hunter2" not in daemon.log and daemon.log.replace("\n", "").isprintable()


def test_every_call_can_be_logged_under_the_id_that_its_client_has(serve):
    daemon = serve(MODELS, clients=CLIENTS, http=ANY_PORT, log={"format": "json", "all_calls": True})
    ids = [call(daemon, "relu", "alice", ("x-request-id", given)) for given in ('a"b', "a b", "a" * 129)]
    assert ids[0] == 'a"b' and all(re.fullmatch("[0-9a-f]{16}", made) for made in ids[1:])
    connection = http.client.HTTPConnection(http_address(daemon))
    for headers in {"X-Request-ID": "mine", "Authorization": "Bearer ops"}, {}:
        connection.request("GET", "/v2", headers=headers)
        response = connection.getresponse()
        response.read()
        ids.append(response.getheader("x-request-id"))
    assert ids[3] == "mine"
    assert events(daemon, "event", "request_id") == list(zip(["call"] * 4 + ["refusal"], ids, strict=True))

    daemon.configure(log={"format": "json"})
    Member(daemon, "ops").computectl("reload")
    assert call(daemon, "relu", "alice") not in daemon.log
    daemon.configure(log=None)
    assert "log.format has changed" in Member(daemon, "ops").refusal("reload")


def test_a_flood_is_counted_and_hides_no_other_kind(serve):
    daemon = serve(clients=CLIENTS, http=ANY_PORT, log={"format": "json"})
    sent = 0

    def is_told_of_drops():
        nonlocal sent
        for _ in range(150):
            with pytest.raises(grpc.RpcError):
                daemon.channel.unary_unary("/compute.v1.Compute/GetStatus")(b"")
            sent += 1
        return '"dropped"' in daemon.log

    eventually(is_told_of_drops)
    dropped = int(re.findall(r'dropped_total\{kind="stranger"\} (\d+)', scrape(daemon, "ops"))[0])
    assert dropped > 0 and dropped + len(events(daemon)) == sent
    Member(daemon, "alice").refusal("reload")
    assert events(daemon, "client", "method")[-1] == ("alice", "Reload")


def test_children_write_in_the_same_format(serve):
    daemon = serve(MODELS, log={"format": "json"})
    daemon.infer("relu", X)
    for entry in (daemon.folder / "state/kernels").iterdir():
        entry.write_bytes(b"")
    daemon.restart().infer("relu", X)
    assert any("building it again" in line["msg"] for line in lines(daemon))


def test_a_python_error_names_its_line(serve, no_client_settings):
    daemon = serve(log={"format": "json"})
    with connect(daemon.address) as client, pytest.raises(NotFoundError) as caught:
        client.unload("absent")
    assert events(daemon, "request_id", "subject") == [(caught.value.request_id, "absent")]


def test_an_upload_is_logged_with_its_file(serve):
    daemon = serve(log={"format": "json"})
    daemon.computectl("load", daemon.write("relu.onnx", MODELS["relu.onnx"]))
    daemon.computectl("load", daemon.write("bad.op", "op"), expect=1)
    assert events(daemon, "event", "subject") == [("change", "relu.onnx"), ("failure", "bad.op")]


def test_plain_text_has_no_forged_line(serve):
    daemon = serve()
    with rejected("NOT_FOUND"):
        daemon.infer(ODD_NAME, X)
    assert "\n2030" not in daemon.log and daemon.log.replace("\n", "").isprintable()
    assert "warning: failed ModelInfer from user" in daemon.log


@pytest.mark.parametrize(("offset", "start"), [(0, "<6>info: "), (1, "20")])
def test_priorities_are_only_for_the_journal(offset, start):
    daemon = Daemon()
    reader, writer = os.pipe()
    pipe = os.fstat(writer)
    environment = os.environ | {"JOURNAL_STREAM": f"{pipe.st_dev}:{pipe.st_ino + offset}"}
    command = [BUILD / "bin/computed", "--config", daemon.config_path]
    with subprocess.Popen(command, stderr=writer, env=environment) as process, os.fdopen(reader) as log:
        os.close(writer)
        first = log.readline()
        process.terminate()
    daemon.close()
    assert first.startswith(start)
