"""`make bench-overload`: answers a second, and the daemon's memory, under more than it can serve."""

import os
import subprocess
from dataclasses import dataclass
from statistics import median

import onnx

from bench.timing import Comparison, describe_machine, parse_command_line
from harness import BUILD, Daemon, GraphBuilder, assert_agrees, eventually, infer_request, random_array
from harness.certificates import tcp_addresses
from harness.pressure import ANYONE, TCP, peak_memory, reset_peak_memory

WIDTH, DEPTH, LAYERS = 256, 16, 8
INPUTS = {"x": random_array(1, DEPTH, WIDTH)}
TURN_SECONDS = 0.8
CORES = sorted(os.sched_getaffinity(0))
DEVICE_CORES, OTHER_CORES = CORES[-1:], CORES[:-1] or CORES


@dataclass
class Load:
    connections: int
    times_capacity: float = 0  # 0: each connection calls again when it is answered
    deadline: float = 0
    lead: float = 0.2  # uncounted seconds, in which the queue fills


@dataclass
class Turn:
    answered: float
    refused: float
    late: float
    memory: int


PEAKS = [Load(4), Load(32)]
LOADS = {
    "connections": Load(500, lead=0.5),
    "overload": Load(500, times_capacity=5, lead=1.2),
    "deadlines": Load(500, times_capacity=5, deadline=0.25, lead=0.5),
    "haste": Load(500, times_capacity=5, deadline=0.04),
}


def model() -> onnx.ModelProto:
    """A few milliseconds of products for 16 KiB of input, so that the device is what runs out."""
    graph = GraphBuilder()
    value = graph.node("MatMul", graph.weight(WIDTH, DEPTH), graph.input("x", ["n", DEPTH, WIDTH]))
    for _ in range(LAYERS):
        value = graph.node("Relu", graph.node("MatMul", value, graph.weight(WIDTH, WIDTH, scale=WIDTH**-0.5)))
    graph.output("y", graph.node("MatMul", value, graph.weight(WIDTH, 1)), None)
    return graph.model()


def take_turn(daemon: Daemon, load: Load, capacity: float = 0) -> Turn:
    eventually(lambda: not daemon.query("queue"))
    reset_peak_memory(daemon)
    pace = load.connections, load.times_capacity * capacity, load.deadline, load.lead, TURN_SECONDS
    command = [BUILD / "bench/flood", tcp_addresses(daemon)[0], daemon.folder / "request", *pace]
    answered, refused, late = map(float, subprocess.check_output(list(map(str, command))).split())
    return Turn(answered, refused, late, peak_memory(daemon))


def take_round(daemon: Daemon, names: list[str]) -> dict[str, Turn]:
    peak = max((take_turn(daemon, load) for load in PEAKS), key=lambda turn: turn.answered)
    return {"peak": peak} | {name: take_turn(daemon, LOADS[name], peak.answered) for name in names}


def describe(name: str, rounds: list[dict[str, Turn]]) -> str:
    turns = [taken[name] for taken in rounds]
    share = Comparison.of([(taken["peak"].answered, taken[name].answered) for taken in rounds])
    rates = (median(getattr(turn, kind) for turn in turns) for kind in ("answered", "refused", "late"))
    memory = " ".join(str(turn.memory >> 20) for turn in turns)
    return f"{name:12}{''.join(f'{rate:10.0f}' for rate in rates)}  {share.describe_speed()}  {memory}"


def main() -> None:
    names, count = parse_command_line("bench-overload", __doc__, LOADS, rounds=5)
    print(f"{describe_machine()}; {count} alternating rounds; the aim is 0.8x of the peak")
    served, device = model(), {"backend": "cpu", "cores": DEVICE_CORES}
    with Daemon({"m.onnx": served}, clients=ANYONE, devices=[device], also_listen=TCP) as daemon:
        assert_agrees(daemon.infer("m", INPUTS), served, INPUTS)
        daemon.infer("m", {"x": random_array(2, DEPTH, WIDTH)})
        daemon.write("request", infer_request("m", INPUTS).SerializeToString())
        os.sched_setaffinity(0, OTHER_CORES)  # for the clients, which stand for other machines
        take_round(daemon, [])
        rounds = [take_round(daemon, names) for _ in range(count)]
    print(f"{'A SECOND:':12}{'ANSWERED':>10}{'REFUSED':>10}{'LATE':>10}  {'OF THE PEAK':32}MiB IN EACH ROUND")
    for name in "peak", *names:
        print(describe(name, rounds))


if __name__ == "__main__":
    main()
