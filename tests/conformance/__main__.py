"""Runs ONNX's test cases. Each passes, is refused as UNIMPLEMENTED, or is a fault, which fails the run."""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from conformance.cases import SUITES, Case, Verdict, find_cases, judge
from harness import Daemon
from harness.gpus import BACKENDS, gpu_environment

CASES_PER_DAEMON = 200
CALLS_AT_ONCE = 2


def start_daemon(backend: str, cases: list[Case], scratch: Path) -> Daemon:
    return Daemon(
        {f"{case.name}.onnx": case.model for case in cases},
        devices=[{"backend": BACKENDS.get(backend, backend)}],
        environment=gpu_environment(backend, scratch) if backend in BACKENDS else {},
    )


def run_cases(backend: str, cases: list[Case]) -> Counter[Verdict]:
    counts: Counter[Verdict] = Counter()
    for first in range(0, len(cases), CASES_PER_DAEMON):
        group = cases[first : first + CASES_PER_DAEMON]
        with (
            tempfile.TemporaryDirectory() as scratch,
            start_daemon(backend, group, Path(scratch)) as daemon,
            ThreadPoolExecutor(CALLS_AT_ONCE) as pool,
        ):
            for case, (verdict, reason) in zip(group, pool.map(partial(judge, daemon), group), strict=True):
                counts[verdict] += 1
                if verdict != Verdict.PASSED:
                    print(f"{verdict.name} {case.name}: {reason[:300]}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda", *BACKENDS])
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all of them")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose names match")
    parser.add_argument("--at-least", type=int, default=1, metavar="N", help="fewer passes fail the run")
    options = parser.parse_args()
    total: Counter[Verdict] = Counter()
    for suite in options.suite or SUITES:
        counts = run_cases(options.backend, find_cases(suite, options.only))
        print(f"{suite}: " + ", ".join(f"{counts[each]} {each.value}" for each in Verdict), flush=True)
        total += counts
    return int(total[Verdict.FAULT] > 0 or total[Verdict.PASSED] < options.at_least)


if __name__ == "__main__":
    sys.exit(main())
