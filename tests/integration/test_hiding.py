"""A client must not be able to tell a machine with things hidden from it from one that lacks them."""

import json
import re

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from harness import parse_model, row_sum_model
from harness.mock_cuda import Card, MockCuda, card_uuid
from harness.team import Member, entries

ONES = {"a": np.ones((2, 3), np.float32)}
DOUBLE = "op double(a: f32[n, m]) -> (b: f32[n, m]) { b[i, j] = 2 * a[i, j] }"
CALLS_DOUBLE = parse_model("(float[n, m] a) => (float[n, m] b) { b = computed.double(a) }")
CPU = {"backend": "cpu", "memory": "1GiB"}

# What differs between any two daemons, and what docs/sharing.md lists as shared.
SHARED = {"uptime_seconds", "kernels_compiled", "cache_hits", "plans_compiled"}
TIMES = {"busy_seconds", "device_seconds"}


@pytest.fixture(scope="module")
def worlds(serve_for_module):
    """Alice, on a machine that hides much from her and is in use, and on one that has only what she sees."""
    public = {"rows.onnx": row_sum_model()}
    hidden = {"secret.onnx": row_sum_model(), "double.op": DOUBLE, "broken.onnx": b"not a model"}
    clients = entries(ops={"admin": True}, alice={"devices": ["cpu:1"], "models": ["row*"]}, bob={})
    crowded = serve_for_module(public | hidden, devices=[CPU, CPU], clients=clients)
    bare = serve_for_module(public, devices=[CPU], clients=entries(alice={"models": ["row*"]}))
    for daemon in crowded, bare:
        daemon.write("caller.onnx", CALLS_DOUBLE)
        daemon.write("bobs.onnx", row_sum_model())
    bob = Member(crowded, "bob")
    bob.computectl("load", "bobs.onnx")
    for function in "secret", "bobs":
        bob.infer(function, ONES, device="cpu:0", compute_keep=True)
    bob.computectl("run", "caller.onnx", "a=f32[2,3]", "--device", "cpu:0")
    return Member(crowded, "alice"), Member(bare, "alice")


@pytest.mark.parametrize("command", ["whoami", "devices", "models", "clients", "queue", "top", "status"])
def test_listings_are_alike(worlds, command):
    def settled(fields):
        return {name: value for name, value in fields.items() if name not in SHARED | TIMES}

    crowded, bare = (
        json.loads(alice.computectl("--json", command).stdout, object_hook=settled) for alice in worlds
    )
    assert crowded == bare


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"{verb} {name}"
            for verb in ("models", "unload")
            for name in ("secret", "broken", "bobs", "secrex")
        ),
        *(
            f"{verb} {name} a=f32[2,3]"
            for verb in ("run", "bench", "explain")
            for name in ("secret", "double")
        ),
        *(f"{verb} rows a=f32[2,3] --device cpu:1" for verb in ("run", "bench", "explain")),
        "run rows a=f32[2,3] --place *=cpu:1",
        "run broken",
        "run bobs a=f32[2,3]",
        "run caller.onnx a=f32[2,3]",
        "cancel --client bob",
        "drain cpu:1",
        "resume cpu:1",
        "cache list",
        "cache clear",
        "reload",
    ],
)
def test_refusals_are_alike(worlds, command):
    crowded, bare = (alice.refusal(*command.split()) for alice in worlds)
    assert crowded == bare


@pytest.mark.parametrize(
    "method", ["ModelReady", "ModelMetadata", "ModelConfig", "ModelStatistics", "RepositoryIndex"]
)
def test_tritons_answers_are_alike(worlds, method):
    def answer(alice, fields):
        request = getattr(service_pb2, f"{method}Request")(**fields)
        try:
            reply = getattr(alice.daemon.stub, method)(request, metadata=alice.metadata)
        except grpc.RpcError as error:
            return error.code(), error.details()
        return re.sub(r"(ns|last_inference): \d+", "", str(reply))

    names = [] if method == "RepositoryIndex" else ["secret", "broken", "double", "bobs"]
    for fields in [{}, *({"name": name, "version": version} for name in names for version in ("", "7"))]:
        assert answer(worlds[0], fields) == answer(worlds[1], fields)


def test_an_upload_shares_no_statistics_with_its_twin(worlds):
    bob = Member(worlds[0].daemon, "bob")
    ops = Member(bob.daemon, "ops")
    ops.computectl("load", "bobs.onnx")
    statistics = bob.daemon.client.get_inference_statistics
    counts = [
        statistics("bobs", headers=dict(who.metadata)).model_stats[0].inference_count for who in (bob, ops)
    ]
    assert counts == [1, 0]


def test_only_an_admin_learns_which_card_it_is(serve, tmp_path):
    daemon = serve(
        {"rows.onnx": row_sum_model()},
        devices=[{"backend": "cuda", "cards": [1, 5]}],
        clients=entries(ops={"admin": True}, alice={}),
        environment=MockCuda(tmp_path, [Card(), Card()]).environment,
    )
    ops, alice = Member(daemon, "ops"), Member(daemon, "alice")
    present, missing = ops.query("devices")
    assert present["uuid"] == card_uuid(1) and present["pid"] > 1 and "no card 5" in missing["reason"]
    assert "no card 5" in ops.refusal("resume", "cuda:1")
    told = alice.computectl("--json", "status").stdout + alice.refusal(
        "run", "rows", "a=f32[2,3]", "--device", "cuda:1"
    )
    assert "cuda:1 is down" in told
    assert not any(secret in told for secret in (card_uuid(1), '"pid"', "card 5"))
