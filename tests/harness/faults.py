"""Ways to hold up or break a daemon's own processes at a known point."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.daemon import Daemon, eventually

# Only a command that reads a source from standard input is interfered with, and not `cc --version`.
SCRIPT = """#!/bin/sh
here=$(dirname "$0")
source=$(cat)
[ -z "$source" ] && exec cc "$@"
echo $$ $PPID >> "$here/calls"
while [ -e "$here/hold" ]; do sleep 0.02; done
printf '%s\\n' "$source" | sed -f "$here/edit.sed" | cat - "$here/extra.c" | cc "$@"
"""


class Toolchain:
    """A C compiler that a test can pause, or add code through. Give a daemon its `environment`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = folder / "toolchain"
        self.path.write_text(SCRIPT)
        self.path.chmod(0o755)
        self.environment = {"CC": str(self.path)}
        (folder / "calls").touch()
        (folder / "edit.sed").touch()
        self.run_when_loaded("")

    def run_when_loaded(self, statements: str) -> None:
        """Kernels compiled from now on run these in the worker that loads them."""
        hook = f"__attribute__((constructor)) static void when_loaded(void) {{ {statements} }}\n"
        (self._folder / "extra.c").write_text(hook)

    @contextmanager
    def editing(self, script: str) -> Iterator[None]:
        """Inside, each source goes through this sed script."""
        (self._folder / "edit.sed").write_text(script)
        try:
            yield
        finally:
            (self._folder / "edit.sed").write_text("")

    @contextmanager
    def paused(self) -> Iterator[None]:
        (self._folder / "calls").write_text("")
        (self._folder / "hold").touch()
        try:
            yield
        finally:
            (self._folder / "hold").unlink()

    def await_call(self) -> tuple[int, int]:
        """Waits until it has been paused in a call, and gives its process and the compile process."""
        calls = self._folder / "calls"
        eventually(lambda: calls.read_text().endswith("\n"))
        own, parent = calls.read_text().split()[:2]
        return int(own), int(parent)


def is_running(pid: int) -> bool:
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def worker_pid(daemon: Daemon) -> int:
    """The first device's worker."""
    pid: int = daemon.query("devices")[0]["pid"]
    if pid <= 1:
        raise RuntimeError("the device has no worker")
    return pid


@contextmanager
def frozen_worker(daemon: Daemon) -> Iterator[int]:
    """Inside, the first device's worker takes no command, so requests stay in progress."""
    pid = worker_pid(daemon)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def await_plan_hits(daemon: Daemon, count: int) -> None:
    """Waits until that many requests have found their plan, and so are queued or running."""
    eventually(lambda: daemon.query("status")["plan_hits"] >= count)
