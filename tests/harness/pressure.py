"""What a daemon holds, and ways to leave it short."""

import re
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.daemon import Daemon

TCP = {"tcp": "127.0.0.1:0"}
ANYONE = {"anyone": {"anonymous": True, "admin": True}}


def dial_from(host: str, address: str) -> socket.socket:
    """`host` is one of loopback's addresses, which stand for as many machines."""
    target, port = address.rsplit(":", 1)
    return socket.create_connection((target, int(port)), timeout=60, source_address=(host, 0))


def peak_memory(daemon: Daemon) -> int:
    """The most bytes that its own process has had resident."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[0]) << 10


def reset_peak_memory(daemon: Daemon) -> None:
    Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")


def open_files(daemon: Daemon) -> set[int]:
    return {int(path.name) for path in Path(f"/proc/{daemon.pid}/fd").iterdir()}


@contextmanager
def limited_files(daemon: Daemon, limit: int) -> Iterator[None]:
    """Inside, it can open no descriptor of that number or above."""
    before = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, before)
