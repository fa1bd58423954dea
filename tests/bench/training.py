"""`make bench-training`: an MLP's and a CNN's epoch against PyTorch, and what a second device adds."""

import gzip
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.timing import SETTLING_SECONDS, Comparison, command_line, describe_machine
from harness import ROOT, Daemon, parse_model, random_array
from harness.models import Array

CORES = sorted(os.sched_getaffinity(0))
LOSS_TOLERANCE = 0.25  # the two sides shuffle and drop differently

Data = tuple[Array, Array]


@dataclass
class Epoch:
    seconds: float
    loss: float
    command_seconds: float = 0


@dataclass
class Task:
    name: str
    nodes: str
    layers: list[tuple[tuple[int, ...], float]]  # each one's shape and spread
    batch: int
    rate: float

    def model(self) -> onnx.ModelProto:
        weights = {}
        for layer, (shape, spread) in enumerate(self.layers, 1):
            weights[f"w{layer}"] = random_array(*shape) * np.float32(spread)
            weights[f"b{layer}"] = np.zeros(shape[1] if len(shape) == 2 else shape[0], np.float32)
        ratio = {"ratio": np.array(0.5, np.float32)} if "ratio" in self.nodes else {}
        return parse_model(f"(float[n,1,28,28] x) => (float[n,10] y) {{ {self.nodes} }}", weights | ratio)


MLP = Task(
    "mlp",
    "f = Flatten(x) h = Gemm(f, w1, b1) r = Relu(h) y = Gemm(r, w2, b2)",
    [((784, 128), 0.05), ((128, 10), 0.12)],
    batch=32,
    rate=0.001,
)
CNN = Task(
    "cnn",
    """c1 = Conv<pads=[2,2,2,2]>(x, w1, b1) r1 = Relu(c1) p1 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r1)
    c2 = Conv<pads=[2,2,2,2]>(p1, w2, b2) r2 = Relu(c2) p2 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r2)
    f = Flatten(p2) h = Gemm(f, w3, b3) r3 = Relu(h) d = Dropout(r3, ratio) y = Gemm(d, w4, b4)""",
    [((32, 1, 5, 5), 0.2), ((64, 32, 5, 5), 0.04), ((3136, 1024), 0.02), ((1024, 10), 0.03)],
    batch=50,
    rate=0.0001,
)


def synthetic(samples: int) -> Data:
    """Each class inks its own pixels more often. A fifth of the labels are random, so the loss levels off."""
    generator = np.random.default_rng(0)
    classes = generator.integers(0, 10, samples)
    ink = generator.random((10, 1, 28, 28), np.float32) * 0.4
    images = generator.random((samples, 1, 28, 28), np.float32) < ink[classes]
    labels = np.where(generator.random(samples) < 0.2, generator.integers(0, 10, samples), classes)
    return images.astype(np.float32), labels


def mnist(folder: Path, samples: int) -> Data:
    def read(name: str, header: int) -> Array:
        return np.frombuffer(
            gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, -1, header
        )

    images = read("images-idx3", 16).reshape(-1, 1, 28, 28)[:samples]
    return images.astype(np.float32) / 255, read("labels-idx1", 8)[:samples].astype(np.int64)


def lay_out(daemon: Daemon, task: Task, data: Data) -> None:
    daemon.write(f"{task.name}.onnx", task.model())
    np.save(daemon.folder / "images.npy", data[0])
    np.save(daemon.folder / "labels.npy", data[1])


def our_epoch(daemon: Daemon, task: Task, devices: str) -> Epoch:
    files = [f"{task.name}.onnx", "x=images.npy", "--labels", "labels.npy", "-o", "trained.onnx"]
    start = time.perf_counter()
    [epoch] = daemon.query("train", *files, "--batch", task.batch, "--lr", task.rate, "--devices", devices)[
        "epochs"
    ]
    return Epoch(epoch["seconds"], epoch["loss"], time.perf_counter() - start)


def torch_epoch(peer: subprocess.Popen[str]) -> Epoch:
    print(file=peer.stdin, flush=True)
    figures = peer.stdout.readline().split() if peer.stdout else []
    if not figures:
        raise RuntimeError("PyTorch's side failed")
    return Epoch(*map(float, figures))


def take_turns(
    label: str, ours: Callable[[], Epoch], theirs: Callable[[], Epoch], rounds: int
) -> Iterator[str]:
    """The first pair compiles and warms up, and shows that both learn alike."""

    def settled(side: Callable[[], Epoch]) -> Epoch:
        time.sleep(SETTLING_SECONDS)
        return side()

    losses = ours().loss, theirs().loss
    if abs(losses[0] - losses[1]) > LOSS_TOLERANCE * losses[1]:
        raise RuntimeError(f"{label}: the losses differ: {losses}")
    pairs = [(settled(ours), settled(theirs)) for _ in range(rounds)]
    epochs = Comparison.of([(a.seconds, b.seconds) for a, b in pairs])
    commands = Comparison.of([(a.command_seconds, b.command_seconds or b.seconds) for a, b in pairs])
    for title, times in [(label, epochs), ("  with all of our command", commands)]:
        yield f"{title:44}{times.subject:.3f} s against {times.baseline:.3f} s: {times.describe_speed()}"
    yield f"{'  mean loss':44}{losses[0]:.4f} against {losses[1]:.4f}"


def against_torch(task: Task, data: Data, rounds: int) -> Iterator[str]:
    exports = Path(os.environ["EXPORTS"])
    python = exports / "venv/bin/python"
    if not python.exists():
        subprocess.run(["make", "--silent", exports / "requirements-exports.txt"], cwd=ROOT, check=True)
    script = ROOT / "tests/bench/torch_training.py"
    command = list(map(str, [python.absolute(), script, task.name, task.batch, task.rate]))
    with Daemon() as daemon:
        lay_out(daemon, task, data)
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=daemon.folder, stdin=pipe, stdout=pipe, text=True) as peer:
            label = f"{task.name.upper()}, batch {task.batch}, against PyTorch"
            ours = partial(our_epoch, daemon, task, "cpu:0")
            yield from take_turns(label, ours, partial(torch_epoch, peer), rounds)


def two_devices(data: Data, rounds: int) -> Iterator[str]:
    if len(CORES) < 2:
        yield "Two devices need two cores"
        return
    with Daemon(devices=[{"backend": "cpu", "cores": [core]} for core in CORES[:2]]) as daemon:
        lay_out(daemon, CNN, data)
        two, one = (partial(our_epoch, daemon, CNN, devices) for devices in ("cpu:0,cpu:1", "cpu:0"))
        yield from take_turns("CNN, two one-core devices against one", two, one, rounds)


MEASUREMENTS: dict[str, Callable[[Data, int], Iterator[str]]] = {
    "mlp": partial(against_torch, MLP),
    "cnn": partial(against_torch, CNN),
    "devices": two_devices,
}


def main() -> None:
    parser = command_line("bench-training", __doc__, MEASUREMENTS, rounds=5)
    parser.add_argument("--samples", type=int, default=60000, help="in an epoch")
    parser.add_argument(
        "--mnist", type=Path, help="a folder with MNIST's .gz files; by default, synthetic data"
    )
    arguments = parser.parse_args()
    data = mnist(arguments.mnist, arguments.samples) if arguments.mnist else synthetic(arguments.samples)
    print(f"{describe_machine()}; {arguments.rounds} alternating epochs of {len(data[1])} samples")
    for name in arguments.parts or MEASUREMENTS:
        for line in MEASUREMENTS[name](data, arguments.rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
