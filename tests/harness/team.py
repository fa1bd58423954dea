"""Calls made as one of several clients, whose token is its name."""

import hashlib
import json
import subprocess
from typing import Any

from harness.daemon import Daemon, Parameter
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
