"""Paired timing. A shared machine's speed drifts, so only a ratio of neighbouring runs means much."""

import argparse
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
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

    def describe_time(self) -> str:
        """The subject's time as a multiple of the baseline's."""
        return "{1:.2f}x (quartiles {2:.2f} to {0:.2f})".format(
            *(1 / speed for speed in self.speed_quartiles)
        )


def take_turn(timer: Timer) -> float:
    time.sleep(SETTLING_SECONDS)
    timer()  # brings its weights back into the caches
    return statistics.mean(timer() for _ in range(CALLS_PER_TURN))


def compare(subject: Timer, baseline: Timer, rounds: int) -> Comparison:
    return Comparison.of([(take_turn(subject), take_turn(baseline)) for _ in range(rounds)])


def alternate(subject: Timer, baselines: Mapping[str, Timer], rounds: int) -> dict[str, Comparison]:
    """The same against several baselines. Each timer takes a whole turn."""
    times = [(subject(), {name: turn() for name, turn in baselines.items()}) for _ in range(rounds)]
    return {name: Comparison.of([(ours, theirs[name]) for ours, theirs in times]) for name in baselines}


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def held_seconds(daemon: Daemon, model: str) -> float:
    """For how long the model's requests have held a device so far."""
    [record] = daemon.client.get_inference_statistics(model).model_stats
    return float(record.inference_stats.compute_infer.ns) / 1e9


def device_timer(daemon: Daemon, model: str, inputs: Arrays, **attributes: int) -> Timer:
    """Times real requests by how long they held the device, which leaves out the transport."""
    request = infer_request(model, inputs)
    for name, value in attributes.items():
        request.parameters[name].int64_param = value

    def timer() -> float:
        before = held_seconds(daemon, model)
        daemon.stub.ModelInfer(request)
        return held_seconds(daemon, model) - before

    return timer


def describe_machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", facts, re.MULTILINE)
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if f" {flag}" in facts), "no wide vectors")
    return f"{name[1] if name else platform.machine()}, {CORES} cores, {vectors}"


def command_line(
    target: str, description: str, parts: Collection[str], rounds: int
) -> argparse.ArgumentParser:
    """For `make TARGET ARGS=...`, which names parts of a benchmark."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"no part {name}; there are {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(prog=f"make {target} ARGS=", description=description)
    parser.add_argument("parts", nargs="*", type=part, help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--rounds", type=int, default=rounds, help="turns for each side")
    return parser


def parse_command_line(
    target: str, description: str, parts: Collection[str], rounds: int = 25
) -> tuple[list[str], int]:
    """The parts that are asked for, and the number of rounds."""
    arguments = command_line(target, description, parts, rounds).parse_args()
    return arguments.parts or list(parts), arguments.rounds
