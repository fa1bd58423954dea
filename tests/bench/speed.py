"""`make bench`: our speed as a multiple of other engines', at batch 1, on the same cores."""

import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

from bench import decoding, report
from bench.peers import ONNX_RUNTIME, OPENVINO, TVM, Engine, describe_peers, onnx_runtime, open_vino
from bench.report import Row
from bench.timing import (
    SETTLING_SECONDS,
    Timer,
    alternate,
    command_line,
    describe_machine,
    device_timer,
    seconds_for,
    take_turn,
)
from harness import Arrays, Daemon, assert_near, parse_model, random_array, reference_outputs
from harness.models import Array
from harness.networks import NETWORKS, image_inputs, token_inputs, vit_small
from harness.trained import download_minilm

KERNEL_CALLS = 40


def timer_of(engine: Engine, inputs: Arrays) -> Timer:
    return lambda: seconds_for(lambda: engine(inputs))


def start_peers(daemon: Daemon) -> dict[str, Engine]:
    path = daemon.folder / "models/model.onnx"
    return {ONNX_RUNTIME: onnx_runtime(path), OPENVINO: open_vino(path)}


def check_answers(
    daemon: Daemon, peers: Mapping[str, Engine], model: onnx.ModelProto, inputs: Arrays
) -> None:
    expected = reference_outputs(model, inputs)
    answers = {"computed": daemon.infer("model", inputs)} | {
        name: peer(inputs) for name, peer in peers.items()
    }
    for engine, outputs in answers.items():
        for name, wanted in expected.items():
            assert_near(outputs[name], wanted, label=f"{name} from {engine}")


def network(
    label: str, make_model: Callable[[], onnx.ModelProto], make_inputs: Callable[[], Arrays], rounds: int
) -> list[Row]:
    model, inputs = make_model(), make_inputs()
    with Daemon({"model.onnx": model}) as daemon:
        peers = start_peers(daemon)
        check_answers(daemon, peers, model, inputs)
        ours = partial(take_turn, device_timer(daemon, "model", inputs))
        theirs = {name: partial(take_turn, timer_of(peer, inputs)) for name, peer in peers.items()}
        return [Row.of(label, alternate(ours, theirs, rounds))]


def kernel_turn(timer: Timer) -> float:
    time.sleep(SETTLING_SECONDS)
    return statistics.median(timer() for _ in range(KERNEL_CALLS))


def kernel(name: str, label: str, graph: str, constants: Mapping[str, object], rounds: int) -> list[Row]:
    """A request's large inputs would arrive outside the caches, where the peers have theirs. So we are
    timed by `computectl bench`."""
    from bench import tvm_kernels

    weights = {name: np.asarray(value) for name, value in constants.items()}
    model = parse_model(graph, weights, opset=18)
    inputs = {
        value.name: random_array(*(axis.dim_value for axis in value.type.tensor_type.shape.dim), seed=seed)
        for seed, value in enumerate(model.graph.input)
    }
    with Daemon({"model.onnx": model}) as daemon:
        peers = start_peers(daemon) | {TVM: tvm_kernels.fastest(name, inputs, weights)}
        check_answers(daemon, peers, model, inputs)
        command = ["bench", "model", *daemon.input_arguments(inputs), "-n", KERNEL_CALLS]

        def ours() -> float:
            time.sleep(SETTLING_SECONDS)
            return float(daemon.query(*command)["median_ms"]) / 1e3

        theirs = {name: partial(kernel_turn, timer_of(peer, inputs)) for name, peer in peers.items()}
        return [Row.of(label, alternate(ours, theirs, rounds))]


def with_fixed_shapes(path: Path, inputs: Arrays) -> onnx.ModelProto:
    model = onnx.load(path)
    for value in model.graph.input:
        for axis, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True):
            axis.dim_value = size
    return model


def check_quantised(ours: Array, theirs: Array, exact: Array) -> None:
    """A last bit can tip a value into the next of its 256 steps, and later layers spread that: nudging
    weights' last bits can move ONNX Runtime's own answer by a tenth. So we judge by what quantising loses.
    """
    gap, loss = np.linalg.norm(ours - theirs), np.linalg.norm(theirs - exact)
    np.testing.assert_array_less(gap, loss / 2, "our distance from ONNX Runtime's quantised answer")


def quantised(rounds: int) -> list[Row]:
    source, inputs = download_minilm().path, token_inputs()
    inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
    logging.disable(logging.WARNING)  # the quantiser's advice
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(source, path := Path(folder, "int8.onnx"))
        models = {"int8.onnx": with_fixed_shapes(path, inputs), "f32.onnx": with_fixed_shapes(source, inputs)}
    with Daemon(models) as daemon:
        peer = onnx_runtime(daemon.folder / "models/int8.onnx")
        [exact] = reference_outputs(models["f32.onnx"], inputs).values()
        assert_near(daemon.infer("f32", inputs)["last_hidden_state"], exact, label="the f32 model's answer")
        check_quantised(
            daemon.infer("int8", inputs)["last_hidden_state"], peer(inputs)["last_hidden_state"], exact
        )
        theirs = {
            ONNX_RUNTIME: partial(take_turn, timer_of(peer, inputs)),
            report.OUR_F32: partial(take_turn, device_timer(daemon, "f32", inputs)),
        }
        ours = partial(take_turn, device_timer(daemon, "int8", inputs))
        return [Row.of("MiniLM in int8", alternate(ours, theirs, rounds))]


def decode(rounds: int) -> list[Row]:
    results = decoding.measure(rounds)
    return [Row.of(f"distilgpt2, {way}", {ONNX_RUNTIME: result}) for way, result in results.items()]


NETWORK_PARTS = {
    "resnet18": partial(network, "ResNet-18", *NETWORKS["resnet18"]),
    "resnet50": partial(network, "ResNet-50", *NETWORKS["resnet50"]),
    "mobilenet_v2": partial(network, "MobileNetV2", *NETWORKS["mobilenet_v2"]),
    "minilm": partial(network, "MiniLM, 128 tokens", *NETWORKS["minilm"]),
    "vit_small": partial(network, "ViT-Small", vit_small, image_inputs),
}
KERNELS: dict[str, tuple[str, str, Mapping[str, object]]] = {
    "row_sum": (
        "Row sums, 1024 by 4096",
        "(float[1024, 4096] a) => (float[1024] y) { y = ReduceSum<keepdims=0>(a, last) }",
        {"last": [1]},
    ),
    "mse": (
        "Mean squared error, 1024 by 4096",
        """(float[1024, 4096] a, float[1024, 4096] b) => (float[1024] y) {
            gap = Sub(a, b)  square = Mul(gap, gap)  y = ReduceMean<keepdims=0>(square, last) }""",
        {"last": [1]},
    ),
    "conv2d": (
        "Convolution, 112 to 80 channels",
        "(float[2, 112, 33, 43] x) => (float[2, 80, 35, 45] y) { y = Conv<pads=[2, 2, 2, 2]>(x, w) }",
        {"w": random_array(80, 112, 3, 3)},
    ),
    "matmul": (
        "Matrix product, 1024 cubed",
        "(float[1024, 1024] a, float[1024, 1024] b) => (float[1024, 1024] y) { y = MatMul(a, b) }",
        {},
    ),
}
PARTS: dict[str, Callable[[int], list[Row]]] = {
    **NETWORK_PARTS,
    **{name: partial(kernel, name, *details) for name, details in KERNELS.items()},
    "quantised": quantised,
    "decoding": decode,
}


def main() -> None:
    parser = command_line("bench", __doc__, PARTS, rounds=21)
    parser.add_argument(
        "--write", action="store_true", help=f"update these rows of {report.PAGE.name}, and its plot"
    )
    arguments = parser.parse_args()
    heading = f"{describe_machine()}; {describe_peers()}; {arguments.rounds} alternating rounds."
    print(heading, report.TABLE_HEAD, sep="\n\n", flush=True)
    results: dict[str, list[Row]] = {}
    for name in arguments.parts or PARTS:
        results[name] = PARTS[name](arguments.rounds)
        print(*results[name], sep="\n", flush=True)
    if results.keys() >= NETWORK_PARTS.keys():
        mean = statistics.geometric_mean(results[name][0].lowest_speed for name in NETWORK_PARTS)
        print(f"\nThe networks' geometric mean, against the faster peer for each: {mean:.2f}x")
    if arguments.write:
        report.write(heading, [row for rows in results.values() for row in rows])


if __name__ == "__main__":
    main()
