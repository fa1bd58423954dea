"""`computectl doctor` names each fault, and its fix, with or without a daemon."""

import json
import os

import pytest

from harness import Daemon
from harness.mock_cuda import Card, MockCuda


def findings(daemon, *options, expect):
    return json.loads(daemon.computectl("doctor", "--json", *options, expect=expect).stdout)


def failures(daemon, *options):
    """What each failed check says, with its fix."""
    failed = [found for found in findings(daemon, *options, expect=1) if found["result"] == "failed"]
    assert all(found["fix"] for found in failed)
    return {found["check"]: f"{found['detail']} {found['fix']}" for found in failed}


@pytest.fixture
def unstarted():
    daemon = Daemon()
    yield daemon
    daemon.close()


def test_a_sound_daemon_runs_a_kernel_and_keeps_nothing(serve):
    daemon = serve()
    before = daemon.query("models")
    results = {found["check"]: found["result"] for found in findings(daemon, expect=0)}
    assert results["socket"] == results["identity"] == results["cpu:0"] == "ok"
    assert {"cuda", "opencl"} <= set(results)
    assert daemon.query("status")["kernels_compiled"] == 1 and daemon.query("models") == before

    daemon.computectl("drain", "cpu:0")
    assert "fix:  as an admin: computectl resume cpu:0" in daemon.computectl("doctor").stdout


def test_faults_of_a_running_daemon(serve):
    devices = [{"backend": "cpu"}, {"backend": "cpu", "cores": [1000]}]
    daemon = serve(environment={"CC": "/absent/cc"}, devices=devices)
    del daemon.environment["CC"]
    failed = failures(daemon)
    assert set(failed) == {"compiler", "cpu:1"}
    assert "/absent/cc" in failed["compiler"] and "1000" in failed["cpu:1"]


def test_a_function_that_did_not_load_is_noted(serve):
    (note,) = [
        found for found in findings(serve({"bad.onnx": b"\xff"}), expect=0) if found["check"] == "functions"
    ]
    assert (
        note["result"] == "note"
        and "bad.onnx: not an ONNX model" in note["detail"]
        and "model_dir" in note["fix"]
    )


def test_a_stranger_is_told_how_to_get_in(serve):
    daemon = serve(clients={"other": {"users": [os.getuid() + 1]}})
    assert set(failures(daemon)) == {"identity"}


def test_a_client_who_may_not_upload_has_no_fault(serve):
    daemon = serve(clients={"me": {"users": [os.getuid()], "upload": False}})
    assert any("no kernel was tried" in found["detail"] for found in findings(daemon, expect=0))


def test_with_no_daemon_only_the_socket_fails_and_nothing_is_made(unstarted):
    failed = failures(unstarted, "--config", "computed.yaml")
    assert set(failed) == {"socket"} and "systemctl start computed" in failed["socket"]
    assert not (unstarted.folder / "state").exists()


@pytest.mark.parametrize(
    ("settings", "environment", "check", "phrase"),
    [
        ({}, {"CC": "/bin/false"}, "compiler", "apt install gcc"),
        ({"modle_dir": "x"}, {}, "configuration", "model_dir"),
        ({"model_dir": "absent"}, {}, "permissions", "mkdir -p"),
        ({"state_dir": "computed.yaml"}, {}, "permissions", "is not a folder"),
    ],
)
def test_faults_with_no_daemon(unstarted, settings, environment, check, phrase):
    unstarted.configure(**settings)
    unstarted.environment |= environment
    failed = failures(unstarted, "--config", "computed.yaml")
    assert set(failed) == {"socket", check} and phrase in failed[check]


@pytest.mark.parametrize("part", ["kernels", "tuning", "uploads"])
def test_each_part_of_the_state_is_examined(unstarted, part):
    unstarted.write(f"state/{part}", "")
    assert f"state/{part} is not a folder" in failures(unstarted, "--config", "computed.yaml")["permissions"]


def test_cards_are_listed(unstarted, tmp_path):
    unstarted.environment |= MockCuda(tmp_path, [Card(90), Card(75)]).environment
    found = findings(unstarted, "--config", "computed.yaml", expect=1)
    assert [card["result"] for card in found if card["check"] == "cuda"] == ["ok", "ok"]
