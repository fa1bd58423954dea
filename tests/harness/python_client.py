"""Programs that use the Python client, each in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.daemon import ROOT, Daemon

PACKAGE = ROOT / "client/python"
EXAMPLES = ROOT / "docs/examples"


def client_environment(daemon: Daemon, **more: object) -> dict[str, str]:
    """It leads to that daemon, and to none of the user's own settings."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("COMPUTE")}
    ours = {"COMPUTED_ADDRESS": daemon.address, "XDG_CONFIG_HOME": daemon.folder, "PYTHONPATH": PACKAGE}
    return others | {name: str(value) for name, value in (ours | more).items()}


def run_python(
    environment: Mapping[str, str], *arguments: object, python: str | Path = sys.executable
) -> str:
    """Gives what it printed. It must succeed."""
    done = subprocess.run([python, *map(str, arguments)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise AssertionError(f"Python exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
