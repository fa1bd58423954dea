"""`make bench-sharing`: what a second device adds, and how long an urgent request waits beside a flood."""

import hashlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

import onnx

from bench.timing import Comparison, describe_machine, parse_command_line
from harness import BUILD, Arrays, Daemon, GraphBuilder, assert_agrees, random_array
from harness.networks import image_inputs, resnet50

CORES = sorted(os.sched_getaffinity(0))
TURN_SECONDS = 1.5
FLOOD_DEPTH = 4
FLOOD_LEAD_SECONDS = 0.2
URGENT_PAUSE_SECONDS = 0.005
WIDTH = 256

CLIENTS = {"me": {"users": [os.getuid()], "admin": True}} | {
    name: {"token_sha256": hashlib.sha256(name.encode()).hexdigest(), "priority": priority}
    for name, priority in [("bulk", "normal"), ("urgent", "high")]
}

Figures = Iterator[tuple[str, str]]
Load = subprocess.Popen[str]


def small_model() -> onnx.ModelProto:
    graph = GraphBuilder()
    value = graph.input("x", [1, WIDTH])
    for _ in range(3):
        value = graph.node("Relu", graph.node("MatMul", value, graph.weight(WIDTH, WIDTH, scale=WIDTH**-0.5)))
    graph.output("y", value, [1, WIDTH])
    return graph.model()


def start_load(daemon: Daemon, token: str, function: str, inputs: Arrays, *pace: float) -> Load:
    """`pace` is the number of threads, the seconds that they go on for, and their pause between calls."""
    [(name, array)] = inputs.items()
    command = [BUILD / "bench/load", daemon.address, token, function, *pace, name, *array.shape]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)


def start_flood(daemon: Daemon, seconds: float) -> Load:
    return start_load(daemon, "bulk", "resnet50", image_inputs(), FLOOD_DEPTH, seconds, 0)


def call_times(load: Load) -> list[float]:
    printed, _ = load.communicate()
    if load.returncode:
        raise RuntimeError("the load generator failed")
    return [float(line) for line in printed.split()]


def seconds_per_answer(daemon: Daemon) -> float:
    """By Little's law, which the ragged ends of a short turn do not bias."""
    return statistics.mean(call_times(start_flood(daemon, TURN_SECONDS))) / FLOOD_DEPTH


def two_devices(rounds: int) -> Figures:
    if len(CORES) < 2:
        yield "Two devices against one", "needs two cores"
        return
    model, inputs = resnet50(), image_inputs()
    devices = [{"backend": "cpu", "cores": [core]} for core in CORES[:2]]
    serve = partial(Daemon, {"resnet50.onnx": model}, clients=CLIENTS)
    with serve(devices=devices) as two, serve(devices=devices[:1]) as one:
        for daemon, device in (two, "cpu:0"), (two, "cpu:1"), (one, "cpu:0"):
            assert_agrees(daemon.infer("resnet50", inputs, device=device), model, inputs)
        result = Comparison.of([(seconds_per_answer(two), seconds_per_answer(one)) for _ in range(rounds)])
    yield "ResNet-50 on two one-core devices", f"{1 / result.subject:.1f} answers a second"
    yield "  on one", f"{1 / result.baseline:.1f} answers a second"
    yield "  two over one (goal 1.8x)", result.describe_speed()


def describe_times(times: list[float]) -> str:
    return (
        f"p99 {p99(times) * 1e3:.2f} ms, median {statistics.median(times) * 1e3:.2f} ms, {len(times)} calls"
    )


def p99(times: list[float]) -> float:
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def priority(cores: list[int], rounds: int) -> Figures:
    small, inputs = small_model(), {"x": random_array(1, WIDTH)}
    models = {"resnet50.onnx": resnet50(), "small.onnx": small}
    idle, flooded, bulk = [], [], []
    with Daemon(models, devices=[{"backend": "cpu", "cores": cores}], clients=CLIENTS) as daemon:
        assert_agrees(daemon.infer("small", inputs), small, inputs)
        report = daemon.query(
            "bench", "resnet50", *daemon.input_arguments(image_inputs()), "--profile", "-n", 25
        )
        urgent = partial(start_load, daemon, "urgent", "small", inputs, 1, TURN_SECONDS, URGENT_PAUSE_SECONDS)
        for _ in range(rounds):
            idle += call_times(urgent())
            flood = start_flood(daemon, TURN_SECONDS + 2 * FLOOD_LEAD_SECONDS)
            time.sleep(FLOOD_LEAD_SECONDS)
            flooded += call_times(urgent())
            bulk += call_times(flood)
    kernel = max(launch["median_ms"] for launch in report["profile"]) / 1e3
    goal = 2 * p99(idle) + kernel
    yield f"A small urgent model on {len(cores)} of {len(CORES)} cores, idle", describe_times(idle)
    yield "  beside a flood of ResNet-50", describe_times(flooded)
    yield "  ResNet-50's longest kernel", f"{kernel * 1e3:.2f} ms of {report['median_ms']:.1f} ms"
    yield "  the flood meanwhile", f"{FLOOD_DEPTH / statistics.mean(bulk):.1f} answers a second"
    yield (
        "  p99 over 2 x idle p99 + kernel (goal 1x or less)",
        f"{p99(flooded) / goal:.2f}x of {goal * 1e3:.2f} ms",
    )


MEASUREMENTS: dict[str, Callable[[int], Figures]] = {
    "devices": two_devices,
    "priority": partial(priority, CORES[:1]),
    "priority-all-cores": partial(priority, CORES),
}


def main() -> None:
    names, rounds = parse_command_line("bench-sharing", __doc__, MEASUREMENTS)
    print(f"{describe_machine()}; {rounds} alternating rounds")
    for name in names:
        for label, figure in MEASUREMENTS[name](rounds):
            print(f"{label:54}{figure}", flush=True)


if __name__ == "__main__":
    main()
