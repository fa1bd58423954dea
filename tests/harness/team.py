"""Calls made as one of several clients, whose token is its name."""

import hashlib
import json
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.daemon import Daemon, Parameter, eventually
from harness.kept import call_request, outputs_of
from harness.models import Arrays


def entries(**clients: dict[str, Any]) -> dict[str, Any]:
    """A `clients` section."""
    return {
        name: {"token_sha256": hashlib.sha256(name.encode()).hexdigest(), **settings}
        for name, settings in clients.items()
    }


class Member:
    def __init__(self, daemon: Daemon, name: str) -> None:
        self.daemon, self.name = daemon, name
        self.metadata = [("authorization", f"Bearer {name}")]

    def computectl(self, *arguments: object, expect: int = 0) -> subprocess.CompletedProcess[str]:
        return self.daemon.computectl("--token", self.name, *arguments, expect=expect)

    def query(self, *arguments: object) -> Any:
        return json.loads(self.computectl("--json", *arguments).stdout)

    def refusal(self, *arguments: object) -> str:
        return self.computectl(*arguments, expect=1).stderr

    def send(self, function: str, inputs: Arrays, **parameters: Parameter) -> Any:
        """Gives the call's future."""
        request = call_request(function, inputs, **parameters)
        return self.daemon.stub.ModelInfer.future(request, metadata=self.metadata)

    def infer(self, function: str, inputs: Arrays, **parameters: Parameter) -> dict[str, Any]:
        return outputs_of(self.send(function, inputs, **parameters).result())


def enqueue(member: Member, function: str, inputs: Arrays, **parameters: Parameter) -> Any:
    """Sends a request, and gives its future once it has a place or has ended."""
    before = len(member.query("queue"))
    call = member.send(function, inputs, **parameters)
    eventually(lambda: call.done() or len(member.query("queue")) > before)
    return call


@contextmanager
def devices_held(admin: Member) -> Iterator[None]:
    """Inside, no worker takes a command."""
    pids = [device["pid"] for device in admin.query("devices")]
    if min(pids) <= 1:
        raise RuntimeError("a device has no worker")
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


@contextmanager
def silent_call(member: Member, method: str, *messages: bytes, channel: Any = None) -> Iterator[Any]:
    """A call that sends these messages, and then nothing until the block ends."""
    over = threading.Event()

    def requests() -> Iterator[bytes]:
        yield from messages
        over.wait()

    call = (
        (channel or member.daemon.channel).stream_unary(method).future(requests(), metadata=member.metadata)
    )
    try:
        yield call
    finally:
        call.cancel()
        over.set()
