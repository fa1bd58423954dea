"""Paired timing. A shared machine's speed drifts, so only a ratio of neighbouring runs means much."""

import argparse
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Arrays, Daemon, infer_request

CORES = len(os.sched_getaffinity(0))
CALLS_PER_TURN = 3
SETTLING_SECONDS = 0.05  # for the other side's threads to stop spinning

Timer = Callable[[], float]
"""Does the work once, and gives its time in seconds."""


@dataclass
class Comparison:
    """Median times, and the quartiles of how many times faster the subject was within each pair."""

    subject: float
    baseline: float
    speed_quartiles: Sequence[float]

    @classmethod
    def of(cls, pairs: Sequence[Sequence[float]]) -> "Comparison":
        subject, baseline = map(statistics.median, zip(*pairs, strict=True))
        speeds = [theirs / ours for ours, theirs in pairs]
        return cls(
            subject, baseline, statistics.quantiles(speeds, method="inclusive") if speeds[1:] else speeds * 3
        )

    @property
    def speed(self) -> float:
        return self.speed_quartiles[1]

    def describe_speed(self) -> str:
        return "{1:.2f}x (quartiles {0:.2f} to {2:.2f})".format(*self.speed_quartiles)


def _take_turn(timer: Timer) -> float:
    time.sleep(SETTLING_SECONDS)
    timer()  # brings its weights back into the caches
    return statistics.mean(timer() for _ in range(CALLS_PER_TURN))


def compare(subject: Timer, baseline: Timer, rounds: int) -> Comparison:
    return Comparison.of([(_take_turn(subject), _take_turn(baseline)) for _ in range(rounds)])


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def device_timer(daemon: Daemon, model: str, inputs: Arrays, **attributes: int) -> Timer:
    """Times real requests by how long they held the device, which leaves out the transport."""
    request = infer_request(model, inputs)
    for name, value in attributes.items():
        request.parameters[name].int64_param = value

    def held() -> float:
        return (
            float(
                daemon.client.get_inference_statistics(model).model_stats[0].inference_stats.compute_infer.ns
            )
            / 1e9
        )

    def timer() -> float:
        before = held()
        daemon.stub.ModelInfer(request)
        return held() - before

    return timer


def describe_machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", facts, re.MULTILINE)
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if f" {flag}" in facts), "no wide vectors")
    return f"{name[1] if name else platform.machine()}, {CORES} cores, {vectors}"


def parse_command_line(
    target: str, description: str, parts: Collection[str], rounds: int = 25
) -> tuple[list[str], int]:
    """The parts of a benchmark that `make TARGET ARGS=...` asks for, and the number of rounds."""
    parser = argparse.ArgumentParser(prog=f"make {target} ARGS=", description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--rounds", type=int, default=rounds, help="pairs of turns")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part {', '.join(unknown)}")
    return arguments.parts or list(parts), arguments.rounds
