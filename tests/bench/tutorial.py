"""`make bench-tutorial`: the time of each step of docs/tutorial.md."""

import argparse
import re
from functools import partial

from bench.timing import describe_machine
from harness import Daemon
from harness.tutorial import EXCHANGE, PAGE, is_timed, type_command


def replay(daemon: Daemon, exchange: re.Match[str]) -> str:
    command = exchange["command"]
    transcript = f"$ {command}\n{type_command(daemon, command)}"
    if is_timed(command):
        print(transcript, end="", flush=True)
    return transcript


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-tutorial ARGS=", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put every command's output in the page")
    arguments = parser.parse_args()

    print(describe_machine())
    with Daemon() as daemon:
        page = EXCHANGE.sub(partial(replay, daemon), PAGE.read_text())
    if arguments.write:
        PAGE.write_text(re.sub(r"(?m)^Machine: .*", f"Machine: {describe_machine()}.", page))


if __name__ == "__main__":
    main()
