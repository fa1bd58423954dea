"""Two daemons behind HAProxy, with the configuration that we ship."""

import os
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from harness import ROOT, eventually, row_sum_model
from harness.certificates import tcp_addresses
from harness.kept import KeptTensors
from harness.pressure import ANYONE, TCP
from harness.rest import ANY_PORT, fetch, http_address

HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
CALLERS = 8


def start(serve, delay):
    limits = {"shutdown_delay": delay}
    return serve(
        {"rows.onnx": row_sum_model()}, clients=ANYONE, also_listen=TCP, http=ANY_PORT, limits=limits
    )


def check_call(api, number):
    assert api.call("rows", {"a": np.float32([[number, 1], [2, 3]])})["b"].tolist() == [number + 1, 5]


def served(daemon):
    return KeptTensors(daemon).ask("GetStatus").requests_succeeded


def await_calls(daemon, count):
    before = served(daemon)
    eventually(lambda: served(daemon) > before + count)


@contextmanager
def balancer(daemons):
    with socket.create_server(("127.0.0.1", 0)) as front:
        variables = {"COMPUTED_FRONT": f"fd@{front.fileno()}"}
        for name, daemon in zip("AB", daemons, strict=True):
            variables[f"COMPUTED_{name}"] = tcp_addresses(daemon)[0]
            variables[f"COMPUTED_{name}_HTTP_PORT"] = http_address(daemon).rpartition(":")[2]
        command = [HAPROXY, "-db", "-f", ROOT / "deploy/haproxy.cfg"]
        with subprocess.Popen(command, env=variables, pass_fds=[front.fileno()]) as proxy:
            try:
                yield f"127.0.0.1:{front.getsockname()[1]}"
            finally:
                proxy.terminate()


def test_during_the_delay_it_is_not_ready_but_takes_calls(serve):
    daemon = start(serve, "1h")
    daemon.process.terminate()
    eventually(lambda: fetch(daemon, "/v2/health/ready")[0] == 400)
    check_call(KeptTensors(daemon), 1)
    assert daemon.stop() == 0  # a second signal ends the delay


@pytest.mark.long
@pytest.mark.skipif(not HAPROXY, reason="needs haproxy")
def test_no_request_is_lost_while_each_daemon_restarts(serve):
    daemons, done = [start(serve, "3s") for _ in "AB"], threading.Event()
    for daemon in daemons:
        daemon.settings["listen"][1] = {"tcp": tcp_addresses(daemon)[0]}
        daemon.configure(http=http_address(daemon))

    def keep_calling(address):
        with grpc.insecure_channel(address, [("grpc.enable_retries", 0)]) as channel:
            api, count = KeptTensors(daemons[0], channel), 0
            while not done.wait(0.002):
                check_call(api, count)
                count += 1
        return count

    with balancer(daemons) as address, ThreadPoolExecutor(CALLERS) as pool:
        counts = pool.map(keep_calling, [address] * CALLERS)
        try:
            for stopped, other in daemons, daemons[::-1]:
                await_calls(stopped, 100)
                assert stopped.stop() == 0
                await_calls(other, 100)
                await_calls(stopped.start(), 100)
        finally:
            done.set()
            print(sum(counts), "calls were answered")  # a caller's first failure is raised here
