"""Workers, compile processes and the C compiler have no network, new privileges or secrets of ours."""

import errno
import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import eventually, infer_request, random_array, row_sum_model
from harness.faults import frozen_worker, is_running, worker_pid
from harness.mock_cuda import MockCuda

SECRETS = {"HUB_TOKEN": "hush", "My_Password": "hush"}

# Gives 0 if a server greets it at that address, -1 if the server hangs up, and otherwise errno.
DIAL = """
  extern int socket(int, int, int), connect(int, const void *, unsigned), close(int), *__errno_location(void);
  extern long read(int, void *, unsigned long);
  char greeting;
  int file = socket(how[0], how[1], 0);
  if (file < 0 || (n > 0 && connect(file, address, n) != 0)) y[0] = *__errno_location();
  else y[0] = n == 0 || read(file, &greeting, 1) == 1 ? 0 : -1;
  close(file);
"""
PROBES = f'''
op dial(how: i32[2], address: u8[n]) -> (y: i32[1])
kernel dial on cpu """{DIAL}"""
kernel dial on cuda grid(1) block(1) """{DIAL}"""

op system_call(number: i32[1]) -> (y: i32[1])
kernel system_call on cpu """
  extern long syscall(long, ...);
  extern int *__errno_location(void);
  y[0] = syscall(number[0], 0L, 0L, 0L) < 0 ? *__errno_location() : 0;
"""
'''

# It reports, and then compiles as usual.
WRAPPER = """#!{python} -IS
import os, socket, sys
outcomes = []
for family, address in (socket.AF_INET, ("127.0.0.1", {port})), (socket.AF_UNIX, "{daemon}"):
    try:
        outcomes.append(socket.socket(family).connect_ex(address))
    except OSError as error:
        outcomes.append(error.errno)
is_bound = "NoNewPrivs:\\t1" in open("/proc/self/status").read()
print(*outcomes, is_bound, "hush" in os.environ.values(), file=open("{report}", "a"), flush=True)
os.execvp("cc", ["cc", *sys.argv[1:]])
"""


@pytest.fixture(scope="module")
def listener():
    """Nobody must reach it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def daemon(serve_for_module, tmp_path_factory):
    environment = MockCuda(tmp_path_factory.mktemp("mock")).environment | SECRETS
    devices = [{"backend": "cpu"}, {"backend": "cuda"}]
    started = serve_for_module({"probes.op": PROBES}, devices=devices, environment=environment)
    if "no seccomp filters" in started.log:
        pytest.skip("this system cannot filter system calls")
    return started


def dial(daemon, device, family, address=b"", kind=socket.SOCK_STREAM):
    whole = int(family).to_bytes(2, sys.byteorder) + address if address else b""
    inputs = {"how": np.array([family, kind], np.int32), "address": np.frombuffer(whole, np.uint8)}
    return daemon.infer("dial", inputs, device=device)["y"][0]


@pytest.mark.parametrize("device", ["cpu:0", "cuda:0"])
def test_a_kernel_has_no_network(daemon, listener, device):
    host, port = listener.getsockname()
    address = port.to_bytes(2) + socket.inet_aton(host) + bytes(8)
    assert dial(daemon, device, socket.AF_INET, address) == errno.EPERM
    for family in socket.AF_INET, socket.AF_INET6, socket.AF_PACKET:
        assert dial(daemon, device, family, kind=socket.SOCK_DGRAM) == errno.EPERM


def test_a_kernel_cannot_call_the_daemon(daemon):
    address = bytes(daemon.socket)
    assert dial(daemon, "cpu:0", socket.AF_UNIX, address) == errno.EPERM
    assert dial(daemon, "cuda:0", socket.AF_UNIX, address) == -1


def test_a_card_keeps_the_sockets_that_its_driver_needs(daemon):
    assert dial(daemon, "cuda:0", socket.AF_UNIX) == 0
    assert dial(daemon, "cuda:0", socket.AF_NETLINK, kind=socket.SOCK_DGRAM) == 0


def test_other_ways_to_a_socket_are_closed(daemon):
    io_uring_setup, pidfd_getfd, x32_getpid = 425, 438, 0x40000000 + 39
    for number in io_uring_setup, pidfd_getfd, x32_getpid:
        assert (
            daemon.infer("system_call", {"number": np.int32([number])}, device="cpu:0")["y"] == errno.ENOSYS
        )


def test_a_worker_has_no_privileges_secrets_or_files_of_the_daemon(daemon):
    worker = Path(f"/proc/{worker_pid(daemon)}")
    assert "NoNewPrivs:\t1" in (worker / "status").read_text()
    assert b"hush" not in (worker / "environ").read_bytes()
    files = [str(file.readlink()) for file in (worker / "fd").iterdir() if int(file.name) > 2]
    assert [file.partition(":")[0] for file in files if "memfd" not in file] == ["socket"]


@pytest.mark.usefixtures("daemon")
def test_the_c_compiler_is_confined_too(serve, listener, tmp_path):
    wrapper, report = tmp_path / "wrapper", tmp_path / "report"
    daemon = serve({"rows.onnx": row_sum_model()}, environment={"CC": str(wrapper)} | SECRETS)
    port = listener.getsockname()[1]
    wrapper.write_text(WRAPPER.format(python=sys.executable, port=port, daemon=daemon.socket, report=report))
    wrapper.chmod(0o755)
    assert daemon.infer("rows", {"a": np.ones((2, 3), np.float32)})["b"].tolist() == [3, 3]
    assert set(report.read_text().splitlines()) == {f"{errno.EPERM} {errno.EPERM} True False"}


def test_a_killed_daemon_takes_a_stuck_worker_and_a_stuck_compiler(serve, toolchain):
    daemon = serve({"rows.onnx": row_sum_model()}, environment=toolchain.environment)
    with toolchain.paused(), frozen_worker(daemon) as worker:
        call = daemon.stub.ModelInfer.future(infer_request("rows", {"a": random_array(2, 3)}))
        children = [worker, *toolchain.await_call()]
        os.kill(daemon.pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_running, children)))
        assert call.exception()
