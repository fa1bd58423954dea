"""The daemon as systemd runs it: notices, the watchdog, and sockets that are passed to it."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import Daemon, eventually, row_sum_model
from harness.daemon import BUILD

# LISTEN_PID must be the daemon's own, which only a shell that becomes the daemon can know.
ACTIVATE = 'export LISTEN_PID=$$ LISTEN_FDS=1; exec "$@" 3<&0 </dev/null'


@pytest.fixture
def manager():
    """The socket that notices come to, and the variable that names it."""
    name = f"computed-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{name}")
        receiver.settimeout(60)
        yield receiver, {"NOTIFY_SOCKET": f"@{name}"}


def await_notice(receiver, wanted):
    """The lines of every notice up to the one that has the wanted line."""
    lines = []
    while wanted not in lines:
        lines += receiver.recv(4096).decode().splitlines()
    return lines


@pytest.fixture
def unstarted():
    daemon = Daemon({"rows.onnx": row_sum_model()})
    yield daemon
    daemon.close()


@contextmanager
def activated(daemon, listener):
    command = ["sh", "-c", ACTIVATE, "sh", BUILD / "bin/computed", "--config", daemon.config_path]
    with subprocess.Popen(command, stdin=listener, env=daemon.environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_each_phase_is_announced(serve, manager):
    receiver, environment = manager
    daemon = serve(environment=environment)
    assert await_notice(receiver, "READY=1")[-1] == "STATUS=Serving"

    daemon.computectl("reload")
    assert "RELOADING=1" in await_notice(receiver, "READY=1")

    daemon.config_path.write_text("not: valid")
    os.kill(daemon.pid, signal.SIGHUP)
    assert "RELOADING=1" in await_notice(receiver, "READY=1")

    assert daemon.stop() == 0
    assert await_notice(receiver, "STOPPING=1")[-1] == "EXTEND_TIMEOUT_USEC=60000000"


def test_a_daemon_with_no_device_is_not_ready_and_says_why(unstarted, manager):
    receiver, environment = manager
    unstarted.configure(devices=[{"backend": "cpu", "cores": [1000]}])
    command = [BUILD / "bin/computed", "--config", unstarted.config_path]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            lines = await_notice(receiver, "STATUS=No device is up; see `computectl devices`")
            unstarted.computectl("reload")
        finally:
            process.terminate()
    assert "READY=1" not in lines + await_notice(receiver, "STOPPING=1")


def test_the_watchdog_is_fed_and_children_inherit_nothing(unstarted, manager):
    receiver, environment = manager
    unstarted.environment |= environment | {"WATCHDOG_USEC": "600000"}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(unstarted.socket))
        listener.listen()
        with activated(unstarted, listener):
            await_notice(receiver, "READY=1")
            for _ in range(2):
                await_notice(receiver, "WATCHDOG=1")
            worker = Path(f"/proc/{unstarted.query('devices')[0]['pid']}")
            variables = (worker / "environ").read_text().split("\0")
            assert not [text for text in variables if text.startswith(("NOTIFY_", "WATCHDOG_", "LISTEN_"))]
            files = {str(link.readlink()) for link in (worker / "fd").iterdir()}
            assert f"socket:[{os.fstat(listener.fileno()).st_ino}]" not in files


@pytest.mark.parametrize("listen", ["the same", "absent", "another"])
def test_a_passed_socket_outlives_the_daemon(unstarted, listen):
    other = unstarted.folder / "other.sock"
    if listen != "the same":
        unstarted.configure(listen=[{"unix": str(other)}] if listen == "another" else None)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(unstarted.socket))
        listener.listen()
        for _ in range(2):
            with activated(unstarted, listener) as process:
                assert unstarted.query("run", "rows", "a=f32[2,3]")["outputs"][0]["shape"] == [2]
                unstarted.computectl("reload")
                assert other.exists() == (listen == "another")
            assert process.returncode == 0 and unstarted.socket.is_socket()


def test_a_passed_tcp_socket_is_refused(unstarted, capfd):
    with socket.create_server(("127.0.0.1", 0)) as listener, activated(unstarted, listener) as process:
        assert process.wait(60) == 1
    assert "give TCP ports under `listen`" in capfd.readouterr().err


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs systemd's tools")
def test_the_first_call_starts_the_daemon(unstarted):
    command = ["systemd-socket-activate", "--listen", unstarted.socket, BUILD / "bin/computed"]
    with subprocess.Popen([*command, "--config", unstarted.config_path]) as process:
        try:
            eventually(unstarted.socket.exists)
            assert not (unstarted.folder / "state").exists()
            assert unstarted.query("models", "rows")[0]["state"] == "ready"
        finally:
            process.terminate()
    assert process.returncode == 0
