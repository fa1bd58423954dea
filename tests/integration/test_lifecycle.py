"""Starting, stopping, and who may call."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, Daemon, eventually, infer_request, rejected, row_sum_model
from harness.faults import await_plan_hits, frozen_worker, is_running, worker_pid

MODELS = {"rows.onnx": row_sum_model()}
ROWS = {"a": np.float32([[1, 2], [3, 4]])}


def computed(*arguments):
    return subprocess.run([BUILD / "bin/computed", *arguments], capture_output=True, text=True, timeout=60)


def test_help_version_and_bad_usage():
    assert "--check-config" in computed("--help").stdout
    assert computed("--version").stdout.startswith("computed 0.")
    assert computed("--frobnicate").returncode == computed("stray").returncode == 2


def test_check_config_starts_nothing(tmp_path):
    path = tmp_path / "computed.yaml"
    path.write_text("state_dir: state\n")
    assert computed("--check-config", "--config", path).returncode == 0
    assert list(tmp_path.iterdir()) == [path]
    path.write_text("state_dir: state\nmodle_dir: models\n")
    for arguments in ["--check-config"], []:
        result = computed(*arguments, "--config", path)
        assert result.returncode == 1
        assert "computed.yaml:2:" in result.stderr


@pytest.mark.parametrize("shared", ["state_dir", "listen"])
def test_a_second_daemon_exits_and_leaves_the_first_alone(serve, shared):
    first = serve(MODELS)
    settings = {"state_dir": str(first.folder / "state"), "listen": first.settings["listen"]}
    second = Daemon(**{shared: settings[shared]})
    result = computed("--config", second.config_path)
    second.close()
    assert result.returncode == 1
    assert "in use by another daemon" in result.stderr
    assert first.query("status")["ready"]


def test_a_file_at_the_address_is_not_replaced():
    daemon = Daemon()
    daemon.socket.write_text("precious")
    assert computed("--config", daemon.config_path).returncode == 1
    assert daemon.socket.read_text() == "precious"
    daemon.close()


def test_a_killed_daemon_takes_its_worker_and_can_start_again(serve):
    daemon = serve(MODELS)
    worker = worker_pid(daemon)
    os.kill(daemon.pid, signal.SIGKILL)
    assert daemon.stop() == -signal.SIGKILL
    eventually(lambda: not is_running(worker))
    assert daemon.socket.exists()
    assert daemon.start().infer("rows", ROWS)["b"].tolist() == [3, 7]


def test_sigterm_finishes_accepted_work_and_refuses_new(serve):
    daemon = serve(MODELS)
    daemon.infer("rows", ROWS)
    with frozen_worker(daemon) as worker:
        calls = [daemon.stub.ModelInfer.future(infer_request("rows", ROWS)) for _ in range(3)]
        await_plan_hits(daemon, 3)
        daemon.process.terminate()
        eventually(lambda: not daemon.client.is_server_ready())
        assert daemon.client.is_server_live()
        with rejected("UNAVAILABLE", "stopping"):
            daemon.infer("rows", ROWS)
    assert [call.result().raw_output_contents[0] for call in calls] == [np.float32([3, 7]).tobytes()] * 3
    assert daemon.process.wait(60) == 0
    assert not daemon.socket.exists()
    assert not is_running(worker)


def test_work_that_outlasts_the_grace_is_cancelled(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment, limits={"shutdown_grace": "100ms"})
    with toolchain.paused():
        call = daemon.stub.ModelInfer.future(infer_request("rows", ROWS))
        processes = toolchain.await_call()
        daemon.process.terminate()
        with rejected("UNAVAILABLE"):
            call.result()
        assert daemon.process.wait(60) == 0
        eventually(lambda: not any(map(is_running, processes)))


def test_requests_leave_no_files_open(serve):
    daemon = serve(MODELS)
    model = daemon.write("upload.onnx", row_sum_model())

    def exercise():
        daemon.infer("rows", ROWS)
        daemon.run(str(model), ROWS)
        daemon.computectl("explain", "rows", "a=f32[2,2]", "--stage", "graph")
        daemon.computectl("load", daemon.write("junk.onnx", b"junk"), expect=1)
        daemon.computectl("reload")

    def open_files():
        return len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))

    exercise()
    before = open_files()
    for _ in range(3):
        exercise()
    eventually(lambda: open_files() <= before)


def test_a_token_never_falls_back_to_the_unix_user(serve):
    daemon = serve(MODELS)
    headers = {"authorization": "Bearer guess"}
    assert daemon.socket.stat().st_mode & 0o777 == 0o666
    assert daemon.client.is_server_live(headers) and daemon.client.is_server_ready(headers)
    with rejected("UNAUTHENTICATED", "token"):
        daemon.client.get_model_metadata("rows", headers=headers)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")
def test_other_users_are_refused(serve):
    daemon = serve(MODELS)
    nobody = pwd.getpwnam("nobody")
    daemon.folder.chmod(0o755)
    for part in "bin/computectl", "lib":
        (daemon.folder / part).parent.mkdir(exist_ok=True)
        (shutil.copytree if part == "lib" else shutil.copy)(BUILD / part, daemon.folder / part)
    command = [daemon.folder / "bin/computectl", "--address", daemon.address, "models"]
    result = subprocess.run(command, user=nobody.pw_uid, env={}, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"user {nobody.pw_uid} is not a client" in result.stderr
