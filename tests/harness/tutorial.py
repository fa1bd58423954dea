"""The tutorial's commands, each with the output that the page shows for it."""

import re
import subprocess

from harness.daemon import BUILD, ROOT, Daemon

PAGE = ROOT / "docs/tutorial.md"
EXAMPLES = ROOT / "docs/examples"

# The output runs to the next prompt, or to the end of the block.
EXCHANGE = re.compile(r"^\$ (?P<command>.*)\n(?P<output>(?:(?!\$ |```).*\n)*)", re.MULTILINE)


def is_timed(command: str) -> bool:
    return command.startswith("computectl bench ")


def type_command(daemon: Daemon, command: str) -> str:
    """What a reader's terminal would show, errors included."""
    environment = {
        **daemon.environment,
        "PATH": f"{BUILD / 'bin'}:{daemon.environment['PATH']}",
        "COMPUTED_ADDRESS": daemon.address,
        "XDG_CONFIG_HOME": str(daemon.folder),
    }
    shell = ["sh", "-c", f"{command} 2>&1"]
    return subprocess.run(shell, cwd=EXAMPLES, env=environment, stdout=subprocess.PIPE, text=True).stdout
