"""Runs libFuzzer on each target, past any findings, and then lists those."""

import argparse
import hashlib
import os
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import LARGEST_SEED, ROOT, SOURCES, dictionary, seeds

# Naming a crash's frames is slow. Running the fuzzer on the finding alone does it.
ENVIRONMENT = {**os.environ, "ASAN_OPTIONS": "symbolize=0:allocator_may_return_null=1"}
STACK_BYTES = 512 << 20  # as in a compile process


def prepare(target: str, folder: Path) -> None:
    for name in ("corpus", "findings"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for seed in seeds(target):
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    (folder / "dictionary").write_text(dictionary(target))


def search(build: Path, target: str, seconds: int) -> bool:
    """Whether it found no fault. What is only slow or large is none, since the daemon has limits."""
    folder = build / "search" / target
    prepare(target, folder)
    options = {
        **dict.fromkeys(("fork", "ignore_crashes", "ignore_timeouts", "ignore_ooms"), 1),
        "max_total_time": seconds,
        "max_len": LARGEST_SEED,
        "timeout": 10,
        "mutate_depth": 2,  # few inputs stay valid through more
        "dict": folder / "dictionary",
        "artifact_prefix": f"{folder}/findings/",
    }
    command = [str(build / "fuzzer" / target), *(f"-{name}={value}" for name, value in options.items())]
    started = time.monotonic()
    with (folder / "log").open("w") as log:
        fuzzer = subprocess.Popen([*command, folder / "corpus"], stderr=log, cwd=ROOT, env=ENVIRONMENT)
        usage = os.wait4(fuzzer.pid, 0)[2]
    runs = re.findall(r"^#(\d+): .* corp: (\d+)", (folder / "log").read_text(errors="replace"), re.MULTILINE)
    if not runs:
        print(f"{target}: it did not run; see {folder}/log")
        return False
    findings = sorted((folder / "findings").iterdir())
    print(
        f"{target}: {runs[-1][0]} inputs, of which {runs[-1][1]} are kept, "
        f"in {time.monotonic() - started:.0f} s, with {usage.ru_utime + usage.ru_stime:.0f} s of CPU time",
        *findings,
        sep="\n  ",
        flush=True,
    )
    return not any(path.name.startswith(("crash", "leak")) for path in findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SOURCES)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.targets) - SOURCES.keys():
        parser.error(f"no target {unknown.pop()}; there are {', '.join(SOURCES)}")
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = pool.map(
            lambda target: search(arguments.build, target, arguments.seconds), arguments.targets or SOURCES
        )
        return 0 if all(list(verdicts)) else 1


if __name__ == "__main__":
    sys.exit(main())
