"""Reloading clients and devices while calls are in flight."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import eventually, rejected, row_sum_model
from harness.kept import message_classes
from harness.mock_cuda import Card, MockCuda
from harness.team import Member, devices_held, enqueue, entries, silent_call

MODELS = {"rows.onnx": row_sum_model(), "other.onnx": row_sum_model()}
ONES = {"a": np.ones((2, 3), np.float32)}
PUT = "/compute.v1.Compute/PutTensor"
CPU = {"backend": "cpu"}
COMPILE_SLOTS = 6
START = {"alice": {}, "bob": {}}


def reload(ops, clients=START, **settings):
    ops.daemon.configure(clients=entries(ops={"admin": True}, **clients), **settings)
    ops.computectl("reload")


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    daemon = serve_for_module(MODELS, devices=[CPU, CPU], clients=entries(ops={"admin": True}))
    for function in "rows", "other":
        for device in "cpu:0", "cpu:1":
            Member(daemon, "ops").infer(function, ONES, device=device)
    return daemon


@pytest.fixture
def team(daemon):
    members = [Member(daemon, name) for name in ("ops", "alice", "bob")]
    reload(members[0], devices=[CPU, CPU], listen=[{"unix": str(daemon.socket)}])
    return members


def part(**fields):
    request = message_classes()["compute.v1.PutTensorRequest"](datatype="FP32", shape=[1], **fields)
    return request.SerializeToString()


def put(member, device):
    member.daemon.channel.unary_unary(PUT)(part(device=device, data=bytes(4)), metadata=member.metadata)


def kept_devices(member):
    reply = member.daemon.channel.unary_unary("/compute.v1.Compute/ListTensors")(
        b"", metadata=member.metadata
    )
    return [t.device for t in message_classes()["compute.v1.ListTensorsResponse"].FromString(reply).tensors]


def device_of(call):
    return call.result(60).parameters["device"].string_param


@pytest.mark.parametrize("after", [{}, {"alice": {"token_sha256": "f" * 64}}], ids=["client", "token"])
def test_the_calls_of_a_removed_client_or_token_fail_at_once(team, after):
    ops, alice, bob = team
    put(alice, "cpu:0")
    with devices_held(ops), silent_call(alice, PUT, part()) as stream:
        lost = [enqueue(alice, "rows", ONES, device="cpu:0") for _ in range(2)]
        unharmed = enqueue(bob, "rows", ONES, device="cpu:0")
        reload(ops, {"bob": {}} | after)
        for call in *lost, stream, alice.send("rows", ONES):
            with rejected("UNAUTHENTICATED"):
                call.result(60)
    assert device_of(unharmed) == "cpu:0"
    reload(ops)
    assert bool(kept_devices(alice)) == bool(after)


def test_a_lost_device_fails_only_the_calls_that_need_it(team):
    ops, alice, _ = team
    reload(ops, {})
    reload(ops)
    for device in "cpu:0", "cpu:1":
        put(alice, device)
    with devices_held(ops), silent_call(alice, PUT, part(device="cpu:0")) as stream:
        lost = [enqueue(alice, "rows", ONES, device="cpu:0") for _ in range(2)]
        kept = [enqueue(alice, "rows", ONES, device="cpu:1"), enqueue(alice, "rows", ONES)]
        reload(ops, {"alice": {"devices": ["cpu:1"]}})
        for call in *lost, stream:
            with rejected("NOT_FOUND", "no device"):
                call.result(60)
    assert [device_of(call) for call in kept] == ["cpu:1", "cpu:1"]
    assert device_of(alice.send("rows", ONES)) == "cpu:0"
    reload(ops)
    assert kept_devices(alice) == ["cpu:1"]


def test_a_lost_function_fails_as_one_that_does_not_exist(team):
    ops, alice, _ = team
    with devices_held(ops):
        kept, lost = (enqueue(alice, name, ONES, device="cpu:0") for name in ("rows", "other"))
        reload(ops, {"alice": {"models": "r*"}})
        assert lost.code().name == "NOT_FOUND"
        assert lost.details() == alice.send("absent", ONES).details().replace("absent", "other")
    assert device_of(kept) == "cpu:0"


def test_losing_upload_ends_the_calls_of_uploaded_functions(team):
    ops, alice, _ = team
    alice.computectl("load", alice.daemon.write("mine.onnx", row_sum_model()))
    alice.infer("mine", ONES)
    with devices_held(ops):
        call = enqueue(alice, "mine", ONES)
        reload(ops, {"alice": {"upload": False}})
        with rejected("PERMISSION_DENIED", "`upload: true`"):
            call.result(60)


def test_a_lower_priority_reaches_queued_requests(team):
    ops, alice, bob = team
    with devices_held(ops):
        calls = [enqueue(member, "rows", ONES, device="cpu:0") for member in (bob, alice)]
        reload(ops, {"alice": {"priority": "low", "weight": 2.5}, "bob": {}})
        assert [request["priority"] for request in alice.query("queue")] == ["low"]
    assert [device_of(call) for call in calls] == ["cpu:0", "cpu:0"]
    assert alice.query("whoami")["weight"] == 2.5


def test_a_removed_device_drains_and_can_come_back_changed(team):
    ops, alice, _ = team
    with devices_held(ops):
        calls = [enqueue(alice, "rows", ONES, device="cpu:1") for _ in range(2)]
        reload(ops, devices=[CPU])
        with rejected("NOT_FOUND", "cpu:1"):
            alice.infer("rows", ONES, device="cpu:1")
    assert [device_of(call) for call in calls] == ["cpu:1", "cpu:1"]
    reload(ops, devices=[CPU, CPU | {"memory": "1GiB"}, CPU])
    assert [device_of(alice.send("rows", ONES, device=name)) for name in ("cpu:1", "cpu:2")] == [
        "cpu:1",
        "cpu:2",
    ]
    assert alice.query("devices")[1]["memory_total"] == 1 << 30
    reload(ops, devices=[CPU, CPU])
    for device in "cpu:0", "cpu:1":
        alice.infer("rows", ONES, device=device)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"clients": None}, "the clients section has gone, which takes a restart"),
        ({"listen": [{"tcp": "127.0.0.1:0"}]}, "an address under listen has changed, which takes a restart"),
        ({"devices": [CPU | {"cores": [1000]}]}, "to other hardware, which takes a restart"),
    ],
)
def test_a_reload_that_fails_revokes_nothing(team, settings, phrase):
    ops, alice, _ = team
    ops.daemon.configure(**{"clients": entries(ops={"admin": True})} | settings)
    assert phrase in ops.refusal("reload")
    assert len(alice.query("devices")) == 2


def test_an_admin_may_reload_its_own_rights_away(serve):
    daemon = serve()
    daemon.configure(clients=entries(alice={}))
    daemon.computectl("reload")
    assert "is not a client" in daemon.computectl("whoami", expect=1).stderr


@pytest.mark.long
def test_a_reload_finds_cards_and_refuses_to_give_one_that_is_absent(serve, tmp_path):
    mock = MockCuda(tmp_path, [Card(), Card()])
    daemon = serve(clients=entries(ops={"admin": True}), environment=mock.environment)
    ops, alice = Member(daemon, "ops"), Member(daemon, "alice")
    reload(ops, {"alice": {"devices": ["cuda:1"]}}, devices=[CPU, {"backend": "cuda"}])
    eventually(lambda: [(d["name"], d["state"]) for d in alice.query("devices")] == [("cuda:0", "ready")])
    daemon.configure(clients=entries(ops={"admin": True}, alice={"devices": ["cuda:2"]}))
    refusal = ops.refusal("reload")
    assert "computed.yaml:" in refusal and 'no device "cuda:2"' in refusal


def test_reloads_that_overlap_drop_no_request(team):
    ops, alice, _ = team
    with ThreadPoolExecutor() as pool:
        reloads = [pool.submit(ops.computectl, "reload") for _ in range(4)]
        while not all(pending.done() for pending in reloads):
            ops.daemon.process.send_signal(signal.SIGHUP)
            assert alice.infer("rows", ONES)["b"].tolist() == [3, 3]
    assert [pending.result().returncode for pending in reloads] == [0] * 4


@pytest.mark.long
def test_a_revocation_does_not_wait_for_model_dir(serve, toolchain):
    hogs = {f"hog{slot}": {} for slot in range(COMPILE_SLOTS)}
    ops = "".join(
        f"op {name}(a: f32[n, m]) -> (b: f32[n, m]) {{ b[i, j] = a[i, j] + {name[3:]} }}\n" for name in hogs
    )
    clients = entries(**hogs, **START)
    daemon = serve({"hogs.op": ops}, environment=toolchain.environment, clients=clients)
    with toolchain.paused():
        calls = [enqueue(Member(daemon, name), name, ONES) for name in hogs]
        daemon.write("models/rows.onnx", row_sum_model())
        for name in START:
            del clients[name]
            daemon.configure(clients=clients)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda name=name: Member(daemon, name).send("rows", ONES).code().name != "NOT_FOUND")
            with rejected("UNAUTHENTICATED"):
                Member(daemon, name).infer("rows", ONES)
        assert daemon.log.count("the functions are loaded") == 1
    assert {call.code().name for call in calls} == {"OK"}
    eventually(lambda: Member(daemon, "hog0").send("rows", ONES).code().name == "OK")
