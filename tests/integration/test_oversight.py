"""whoami, clients, queue, top, cancel, drain and resume."""

import hashlib
import os
import pty
import select
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import yaml

from harness import BUILD, eventually, rejected, row_sum_model
from harness.faults import is_running
from harness.mock_cuda import MockCuda
from harness.team import Member, entries

ONES = {"a": np.ones((2, 3), np.float32)}
CRASH = 'op crash(a: f32[n, m]) -> (b: f32[n])\nkernel crash on cpu """ *(volatile int *)8 = 1; """'
CLIENTS = entries(
    ops={"admin": True},
    alice={"devices": ["cpu:1"], "models": ["r*"], "weight": 3, "memory": "1MiB", "max_queued": 9},
    bob={},
    carol={"devices": ["cpu:1"]},
)


@pytest.fixture(scope="module")
def team(serve_for_module):
    models = {"rows.onnx": row_sum_model(), "crash.op": CRASH}
    daemon = serve_for_module(models, devices=[{"backend": "cpu"}] * 2, clients=CLIENTS)
    members = [Member(daemon, name) for name in ("ops", "alice", "bob")]
    members[1].infer("rows", ONES)
    return members


@contextmanager
def second_device_held(ops):
    pid = ops.query("devices")[1]["pid"]
    assert pid > 1
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGCONT)


def enqueue(ops, member, **parameters):
    """Sends a request, and returns once it has its place."""

    def placed():
        return sum(request["state"] != "compiling" for request in ops.query("queue"))

    before = placed()
    call = member.send("rows", ONES, **parameters)
    eventually(lambda: placed() > before)
    return call


def test_whoami_follows_the_entry(team):
    ops, alice, _ = team
    assert alice.query("whoami") == {
        "name": "alice",
        "identified_by": "token",
        "admin": False,
        "devices": ["cpu:0"],
        "models": ["r*"],
        "priority": "normal",
        "weight": 3,
        "memory_limit": 1 << 20,
        "max_queued": 9,
        "upload": True,
        "native_kernels": False,
    }
    assert ["admin", "yes"] in [line.split() for line in ops.computectl("whoami").stdout.splitlines()]


def test_use_is_counted_by_client_and_device(team):
    ops = team[0]
    carol = Member(ops.daemon, "carol")
    for _ in range(3):
        carol.infer("rows", ONES)
    carol.infer("rows", ONES, compute_keep=True)
    with rejected("INVALID_ARGUMENT"):
        carol.infer("rows", {})
    [own] = carol.query("clients")
    assert (own["name"], own["requests"], own["requests_failed"]) == ("carol", 4, 1)
    assert own["device_seconds"] > 0 and own["memory_used"] >= 8
    everyone = {client["name"]: client for client in ops.query("clients")}
    assert list(everyone) == sorted(CLIENTS)
    first, second = everyone["carol"]["devices"]
    assert first["requests"] == first["device_seconds"] == first["memory_used"] == 0
    assert own["devices"] == [second | {"name": "cpu:0"}]
    assert "cpu:1" in ops.computectl("clients").stdout


def test_the_queue_shows_ones_own_and_cancels_only_those(team):
    ops, alice, bob = team
    with second_device_held(ops):
        running = enqueue(ops, bob, device="cpu:1")
        calls = [enqueue(ops, alice, priority=3) for _ in range(3)]
        listed = ops.query("queue")
        assert [(r["client"], r["function"], r["state"], r["device"], r["priority"]) for r in listed] == [
            ("bob", "rows", "running", "cpu:1", "normal"),
            *[("alice", "rows", "queued", "cpu:1", "low")] * 3,
        ]
        assert [(r["id"], r["device"]) for r in alice.query("queue")] == [
            (r["id"], "cpu:0") for r in listed[1:]
        ]
        assert [(c["queued"], c["running"]) for c in ops.query("clients")[:2]] == [(3, 0), (0, 1)]
        assert "bob" in ops.computectl("queue").stdout

        bobs = str(listed[0]["id"])
        assert alice.refusal("cancel", bobs) == alice.refusal("cancel", 987654).replace("987654", bobs)
        assert alice.refusal("cancel", "--client=bob") == alice.refusal("cancel", "--client=X").replace(
            "X", "bob"
        )

        assert alice.query("cancel", listed[2]["id"]) == {"cancelled": 1}
        with rejected("CANCELLED", "you cancelled"):
            calls.pop(1).result()
        assert ops.query("cancel", "--client", "alice") == {"cancelled": 2}
        for call in calls:
            with rejected("CANCELLED", "an admin"):
                call.result()
    running.result()
    assert ops.query("queue") == []


def test_run_passes_on_its_timeout_and_soft_placement(team):
    ops, alice, _ = team
    run = ["run", "rows", "a=f32[2,3]"]
    assert alice.query(*run, "--device", "cuda:4", "--soft-placement")["device"] == "cpu:0"
    with ThreadPoolExecutor() as threads, second_device_held(ops):
        lowered = threads.submit(alice.computectl, *run, "--priority", "low")
        eventually(lambda: [r["priority"] for r in ops.query("queue")] == ["low"])
        assert "timeout" in alice.refusal(*run, "--timeout", "20ms")
    lowered.result()


def test_a_drain_finishes_accepted_work_and_ends_the_worker(team):
    ops, alice, bob = team
    with ThreadPoolExecutor() as threads, second_device_held(ops) as worker:
        accepted = [enqueue(ops, alice) for _ in range(2)]
        drain = threads.submit(ops.query, "drain", "cpu:1")
        eventually(lambda: alice.query("devices")[0]["state"] == "draining")
        with rejected("UNAVAILABLE", "cpu:0 is down: an admin has drained it"):
            alice.infer("rows", ONES)
        assert not drain.done()
    assert [(device["name"], device["pid"]) for device in drain.result()] == [("cpu:1", 0)]
    assert not is_running(worker) and all(call.result() for call in accepted)
    assert not ops.daemon.client.is_model_ready("rows", headers=dict(alice.metadata))
    assert bob.query("run", "rows", "a=f32[2,3]")["device"] == "cpu:0"
    assert ops.computectl("drain", "cpu:1").stdout == "drained cpu:1\n"

    [resumed] = ops.query("resume", "cpu:1")
    assert resumed["state"] == "ready" and is_running(resumed["pid"])
    assert alice.infer("rows", ONES)["b"].tolist() == [3, 3]


def test_a_resume_ends_the_wait_of_a_drain(team):
    ops, alice, _ = team
    with ThreadPoolExecutor() as threads, second_device_held(ops):
        accepted = enqueue(ops, alice)
        drain = threads.submit(ops.refusal, "drain", "cpu:1")
        eventually(lambda: ops.query("devices")[1]["state"] == "draining")
        ops.computectl("resume", "cpu:1")
        assert "resumed meanwhile" in drain.result()
    accepted.result()
    assert 'no device "cpu:2"' in ops.refusal("drain", "cpu:2")


def test_a_function_that_keeps_crashing_is_listed_as_set_aside_for_that_client(team):
    ops, _, bob = team
    for _ in range(3):
        with rejected("INTERNAL"):
            bob.infer("crash", ONES, device="cpu:0")
    [listed] = bob.query("models", "crash")
    assert listed["state"] == "set_aside" and "cost a worker" in listed["reason"]
    assert ops.query("models", "crash")[0]["state"] == "ready"
    client, headers = bob.daemon.client, dict(bob.metadata)
    assert not client.is_model_ready("crash", headers=headers)
    index = {model.name: model.state for model in client.get_model_repository_index(headers=headers).models}
    assert (index["crash"], index["rows"]) == ("UNAVAILABLE", "READY")


def test_top_prints_once_when_not_on_a_terminal(team):
    ops, alice, _ = team
    text = ops.computectl("top").stdout
    assert ["cpu:1", "alice"] in [line.split()[:2] for line in text.splitlines()] and "\033" not in text
    report = alice.query("top")
    assert [item["name"] for item in report["devices"] + report["clients"]] == ["cpu:0", "alice"]


@pytest.mark.parametrize(
    ("ending", "status"), [("q", 0), (signal.SIGINT, 0), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_top_gives_the_terminal_back(team, ending, status):
    keyboard, screen = pty.openpty()
    modes, shown = termios.tcgetattr(screen), bytearray()

    def has_shown(text):
        while select.select([keyboard], [], [], 0)[0]:
            shown.extend(os.read(keyboard, 65536))
        return text in shown

    daemon = team[0].daemon
    command = [BUILD / "bin/computectl", "top", "--address", daemon.address, "--token", "ops"]
    environment = {**os.environ, "TERM": "xterm", "XDG_CONFIG_HOME": str(daemon.folder)}
    with subprocess.Popen(command, stdin=screen, stdout=screen, env=environment) as top:
        try:
            eventually(lambda: has_shown(b"alice"))
            assert termios.tcgetattr(screen) != modes
            if ending == "q":
                os.write(keyboard, b" ")
                eventually(lambda: has_shown(b"%"))
                os.write(keyboard, b"q")
            else:
                top.send_signal(ending)
            assert top.wait(60) == status
        finally:
            top.kill()
    eventually(lambda: has_shown(b"\033[?25h\033[?1049l"))
    assert termios.tcgetattr(screen) == modes
    os.close(keyboard)
    os.close(screen)


def test_memory_that_another_program_holds_on_a_card_is_seen(serve, team, tmp_path):
    assert "memory_outside" not in team[0].query("devices")[0]
    neighbour = tmp_path / "neighbour"
    environment = MockCuda(tmp_path).environment | {"MOCK_CUDA_NEIGHBOUR": str(neighbour)}
    daemon = serve(
        devices=[{"backend": "cuda", "memory": "200MiB", "preallocate": True}], environment=environment
    )
    drivers_own = daemon.query("devices")[0]["memory_outside"]
    assert drivers_own < 200 << 20
    neighbour.touch()
    os.truncate(neighbour, 300 << 20)
    eventually(lambda: daemon.query("top")["devices"][0]["memory_outside"] == drivers_own + (300 << 20))
    assert f"{drivers_own / 2**20 + 300:.1f} MiB" in daemon.computectl("top").stdout


def test_token_prints_what_to_paste_and_needs_no_daemon(team):
    daemon = team[0].daemon
    pasted = yaml.safe_load(daemon.computectl("token", "dora", "--address", "nonsense").stdout)
    assert pasted["clients"] == {
        "dora": {"token_sha256": hashlib.sha256(pasted["token"].encode()).hexdigest()}
    }
    another = daemon.query("token")
    assert another["token"] != pasted["token"] and len(another["token"]) == 64
    assert another["token_sha256"] == hashlib.sha256(another["token"].encode()).hexdigest()
