"""`make bench-serving`: open sizes, start-up, memory, a small request's round trip, and shared memory."""

import mmap
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

from bench.timing import (
    Comparison,
    compare,
    describe_machine,
    device_timer,
    held_seconds,
    parse_command_line,
    seconds_for,
)
from harness import BUILD, Daemon, eventually, parse_model, random_array
from harness.networks import image_inputs, minilm, resnet50, token_inputs
from harness.regions import SharedObject, shared_input

MIB = 2**20
IDLE_SECONDS = 10

Figures = Iterator[tuple[str, str]]


def processes(daemon: Daemon) -> list[int]:
    """The daemon, and then its workers."""
    return [daemon.pid, *(device["pid"] for device in daemon.query("devices") if device["pid"])]


def memory(pids: list[int], measure: str) -> float:
    """In bytes. `measure` is Rss, or Pss, which divides each shared page among the processes that map it."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1024.0 * sum(map(int, re.findall(rf"^{measure}: +(\d+) kB", rollups, re.MULTILINE)))


def unmapped_memfd_bytes(pids: list[int]) -> int:
    """Memory that the processes hold open but have not mapped, which PSS therefore misses."""
    maps = [line for pid in pids for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    mapped = {int(line.split()[4]) for line in maps if "/memfd:" in line}
    links = [link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()]
    files = [link.stat() for link in links if link.exists() and str(link.readlink()).startswith("/memfd:")]
    return sum({file.st_ino: file.st_blocks * 512 for file in files if file.st_ino not in mapped}.values())


def processor_seconds(pids: list[int]) -> float:
    """Linux numbers a process's CPU clock after its pid; see clock_getcpuclockid(3)."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def open_sizes(rounds: int) -> Figures:
    with Daemon({"general.onnx": minilm("batch", "length"), "fixed.onnx": minilm()}) as daemon:
        # The general plan is made for another length, and then serves this one.
        daemon.infer("general", token_inputs(length=50))
        plans = daemon.query("status")["plans_compiled"]
        general, fixed = (device_timer(daemon, name, token_inputs()) for name in ("general", "fixed"))
        result = compare(general, fixed, rounds)
        replanned = daemon.query("status")["plans_compiled"] - plans - 1
    yield "MiniLM at 128 tokens, general plan", f"{result.subject * 1e3:.2f} ms"
    yield "  fixed-shape plan", f"{result.baseline * 1e3:.2f} ms"
    yield "  speed of the general plan", result.describe_speed()
    yield "  plans added since length 50", str(replanned)


def start_and_memory(_rounds: int) -> Figures:
    model, inputs = resnet50(), image_inputs()
    weights = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    daemon = Daemon({"resnet50.onnx": model})
    try:
        for label in "ResNet-50, start to first answer, empty cache", "  after a restart":
            daemon.stop()
            seconds = seconds_for(lambda: daemon.start().infer("resnet50", inputs))
            yield label, f"{seconds:.2f} s, {daemon.query('status')['kernels_compiled']} kernels compiled"
        for _ in range(20):
            daemon.infer("resnet50", inputs)
        pids = processes(daemon)
        held, unmapped = memory(pids, "Pss"), unmapped_memfd_bytes(pids)
    finally:
        daemon.close()
    yield (
        "  PSS of daemon and worker",
        f"{held / MIB:.0f} MiB, {held / weights:.2f}x its {weights / MIB:.0f} MiB of weights",
    )
    yield (
        "  with memfds that neither maps",
        f"{(held + unmapped) / MIB:.0f} MiB, {(held + unmapped) / weights:.2f}x",
    )


def idle(_rounds: int) -> Figures:
    with Daemon() as daemon:
        pids = processes(daemon)
        daemon.client.close()
        time.sleep(1)
        before = processor_seconds(pids)
        time.sleep(IDLE_SECONDS)
        yield (
            f"Idle for {IDLE_SECONDS} s, processor time",
            f"{(processor_seconds(pids) - before) * 1e3:.2f} ms",
        )
        for label, group in ("  daemon", pids[:1]), ("  daemon and worker", pids):
            yield (
                label,
                f"{memory(group, 'Rss') / MIB:.1f} MiB resident, {memory(group, 'Pss') / MIB:.1f} MiB PSS",
            )


def round_trip(rounds: int) -> Figures:
    with Daemon({"relu.onnx": parse_model("(float[4] x) => (float[4] y) { y = Relu(x) }")}) as daemon:
        socket = daemon.folder / "echo.sock"
        with subprocess.Popen([BUILD / "bench/echo_server", f"unix:{socket}"]) as echo_server:
            try:
                eventually(socket.exists)
                command = [str(BUILD / "bench/round_trip"), daemon.address, f"unix:{socket}", str(rounds)]
                lines = subprocess.check_output(command, text=True).splitlines()
            finally:
                echo_server.terminate()
    result = Comparison.of([[float(word) for word in line.split()] for line in lines])
    yield (
        "16-byte request from the C client",
        f"{result.subject * 1e6:.0f} us, {1 / result.subject:,.0f} a second",
    )
    yield "  bare gRPC echo", f"{result.baseline * 1e6:.0f} us, {1 / result.baseline:,.0f} a second"
    yield "  our time over the echo's", result.describe_time()


def transport_seconds(
    daemon: Daemon, tensor: object, expected: float, prepare: Callable[[], object]
) -> float:
    """All of a call's time but that for which it held the device."""
    held, start = held_seconds(daemon, "peak"), time.perf_counter()
    prepare()
    result = daemon.client.infer("peak", [tensor])
    seconds = time.perf_counter() - start
    if result.as_numpy("y") != expected:
        raise RuntimeError("the answer is wrong")
    return seconds - (held_seconds(daemon, "peak") - held)


def shared_memory(rounds: int) -> Figures:
    x = random_array(16 * MIB // 4)
    model = parse_model("(float[n] x) => (float[1] y) { y = ReduceMax(x) }")
    with Daemon({"peak.onnx": model}) as daemon, SharedObject(x.nbytes) as region:
        daemon.client.register_system_shared_memory("x", region.key, x.nbytes)
        fill = partial(np.copyto, np.frombuffer(mmap.mmap(region.file, x.nbytes), np.float32), x)
        fill()
        sent, shared = (
            triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x),
            shared_input("x", x, "x"),
        )
        for label, share, send in (
            ("16 MiB input, already in place", lambda: None, lambda: None),
            ("16 MiB input, from a NumPy array", fill, partial(sent.set_data_from_numpy, x)),
        ):
            result = compare(
                partial(transport_seconds, daemon, shared, x.max(), share),
                partial(transport_seconds, daemon, sent, x.max(), send),
                rounds,
            )
            yield label, f"{result.subject * 1e3:.1f} ms shared, {result.baseline * 1e3:.1f} ms through gRPC"
            yield "  shared memory's time over gRPC's", result.describe_time()


MEASUREMENTS: dict[str, Callable[[int], Figures]] = {
    "sizes": open_sizes,
    "start": start_and_memory,
    "idle": idle,
    "round-trip": round_trip,
    "shared-memory": shared_memory,
}


def main() -> None:
    names, rounds = parse_command_line("bench-serving", __doc__, MEASUREMENTS)
    print(describe_machine())
    for name in names:
        for label, figure in MEASUREMENTS[name](rounds):
            print(f"{label:48}{figure}", flush=True)


if __name__ == "__main__":
    main()
