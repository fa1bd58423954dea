"""The team's configuration, and what its admin does to the daemon."""

import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness import Daemon, eventually
from harness.team import Member, entries
from soak.functions import CHANGING

# Only one device is ever drained or killed. The other's worker must last, and so would show a leak.
STEADY, SHAKY = "cpu:0", "cpu:1"
QUOTA_BYTES = 4 << 20


def team(choices: random.Random) -> dict[str, Any]:
    clients: dict[str, dict[str, Any]] = {
        "admin": {"admin": True},
        "urgent": {"priority": "high"},
        "heavy": {"weight": choices.choice([2, 3, 10])},
        "light": {"weight": choices.choice([0.5, 1])},
        "background": {"priority": choices.choice(["low", "normal"])},
        "confined": {"devices": [SHAKY]},
        "rationed": {"max_queued": 4, "memory": f"{QUOTA_BYTES}B"},
        "keeper": {"memory": "64MiB"},
        "author": {},
        "victim": {},
    }
    return entries(**clients, **({"guest": {}} if choices.random() < 0.5 else {}))


class Admin:
    """One thread acts as the admin. Any may ask what it has done."""

    def __init__(self, daemon: Daemon, choices: random.Random) -> None:
        self.daemon, self.choices = daemon, choices
        self.member = Member(daemon, "admin")
        self.begun: Counter[str] = Counter(kill=0, drain=0, reload=0, cancel=0)
        self.ended = self.begun.copy()

    def workers(self) -> dict[str, int]:
        """Those of the devices that have one."""
        return {device["name"]: device["pid"] for device in self.member.query("devices") if device["pid"] > 1}

    @contextmanager
    def _doing(self, upheaval: str) -> Iterator[None]:
        self.begun[upheaval] += 1
        yield
        self.ended[upheaval] += 1

    def kill(self) -> None:
        with self._doing("kill"):
            eventually(lambda: SHAKY in self.workers())
            worker = self.workers()[SHAKY]
            os.kill(worker, signal.SIGKILL)
            eventually(lambda: self.workers().get(SHAKY, worker) != worker)

    def drain(self) -> None:
        with self._doing("drain"):
            self.member.computectl("drain", SHAKY)
            time.sleep(self.choices.uniform(0, 0.2))
            self.member.computectl("resume", SHAKY)

    def reload(self) -> None:
        with self._doing("reload"):
            self.daemon.configure(clients=team(self.choices))
            self.daemon.write("models/changing.onnx", self.choices.choice(CHANGING).model())
            self.member.computectl("reload")

    def cancel(self) -> None:
        with self._doing("cancel"):
            self.member.query("queue")
            self.member.query("clients")
            self.member.computectl("cancel", "--client", "victim")

    def act(self) -> None:
        time.sleep(self.choices.uniform(0, 0.6))
        self.choices.choice([self.kill, self.drain, self.reload, self.reload, self.cancel, self.cancel])()
