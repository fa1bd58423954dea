"""`make bench-ops`: ops with no schedule against the same work as one ONNX node, and a new op's first answer.

The node's model has fixed shapes, and takes its weights as inputs, as the op must.
"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx

from bench.timing import compare, describe_machine, device_timer, parse_command_line, seconds_for
from harness import ROOT, Arrays, Daemon, assert_near, node_model, random_array, reference_outputs
from harness.tutorial import EXAMPLES

USER_OPS = {"product.op": EXAMPLES / "product.op", "convolution.op": EXAMPLES / "convolution.op"}
NEW_OPS = 5
F16_TOLERANCE = 2e-3

# Rows, terms and columns.
PRODUCTS = [(128, 384, 1536), (512, 512, 512), (1024, 1024, 1024), (197, 768, 1000)]
# Channels in and out, the image's side, the kernel's side and the stride: layers of ResNet.
LAYERS = [(64, 64, 56, 3, 1), (128, 128, 28, 3, 1), (128, 256, 28, 3, 2), (256, 1024, 14, 1, 1)]


@dataclass
class Call:
    function: str
    inputs: Arrays
    attributes: dict[str, int] = field(default_factory=dict)

    def output(self, daemon: Daemon) -> np.ndarray:
        return next(iter(daemon.infer(self.function, self.inputs, **self.attributes).values()))


def race(label: str, daemon: Daemon, op: Call, node_inputs: Arrays, rounds: int) -> str:
    op_timer = device_timer(daemon, op.function, op.inputs, **op.attributes)
    result = compare(op_timer, device_timer(daemon, "node", node_inputs), rounds)
    times = f"op {result.subject * 1e3:7.3f} ms, node {result.baseline * 1e3:7.3f} ms"
    return f"{label:46}{times}, speed {result.describe_speed()}"


def race_in_f32(label: str, op: Call, model: onnx.ModelProto, rounds: int) -> str:
    with Daemon({**USER_OPS, "node.onnx": model}) as daemon:
        for call in op, Call("node", op.inputs):
            assert_near(call.output(daemon), reference_outputs(model, op.inputs)["y"])
        return race(label, daemon, op, op.inputs, rounds)


def products(rounds: int) -> Iterator[str]:
    for m, p, n in PRODUCTS:
        op = Call("product", {"a": random_array(m, p), "b": random_array(p, n, seed=1)})
        yield race_in_f32(f"matmul {m}x{p} by {p}x{n}", op, node_model("MatMul", op.inputs), rounds)


def layers() -> Iterator[tuple[str, Call, onnx.ModelProto]]:
    for cin, cout, side, kernel, stride in LAYERS:
        inputs = {"x": random_array(1, cin, side, side), "w": random_array(cout, cin, kernel, kernel)}
        yield (
            f"{kernel}x{kernel}/{stride}, {cin} to {cout} at {side}x{side}",
            Call("convolution", inputs, {"stride": stride, "padding": kernel // 2}),
            node_model("Conv", inputs, strides=[stride] * 2, pads=[kernel // 2] * 4),
        )


def convolutions(rounds: int) -> Iterator[str]:
    for label, op, model in layers():
        yield race_in_f32(f"convolution {label}", op, model, rounds)


def blocked_convolutions(rounds: int) -> Iterator[str]:
    """The node is still f32 and NCHW. The conversions are not timed."""
    for label, plain, model in layers():
        attributes = {f"stride_{axis}": plain.attributes["stride"] for axis in "hw"}
        attributes |= {
            f"pad_{side}": plain.attributes["padding"] for side in ("left", "right", "top", "bottom")
        }
        with Daemon({"node.onnx": model}) as daemon:
            x = Call("nchw_to_nc1hwc0", {"x": plain.inputs["x"].astype(np.float16)}).output(daemon)
            w = Call("oihw_to_c1hwoc0", {"x": plain.inputs["w"].astype(np.float16)}).output(daemon)
            op = Call("conv2d_nc1hwc0", {"x": x, "w": w}, attributes)
            expected = Call("nchw_to_nc1hwc0", {"x": Call("node", plain.inputs).output(daemon)})
            assert_near(op.output(daemon), expected.output(daemon), F16_TOLERANCE)
            yield race(f"conv2d_nc1hwc0 {label}", daemon, op, plain.inputs, rounds)


def first_answers(_rounds: int) -> Iterator[str]:
    """All of `computectl run FILE`, which uploads the file, on a daemon that has compiled nothing."""
    for file, *inputs in [
        ("library/mse.op", "a=f32[64,1000]", "b=f32[64,1000]"),
        ("library/softmax.op", "x=f32[64,1000]"),
        ("docs/examples/product.op", "a=f32[100,200]", "b=f32[200,300]"),
        ("docs/examples/convolution.op", "x=f32[1,32,28,28]", "w=f32[32,32,3,3]", "padding=1"),
    ]:
        times = []
        for _ in range(NEW_OPS):
            with Daemon() as daemon:
                times.append(seconds_for(partial(daemon.computectl, "run", ROOT / file, *inputs)))
        figures = f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s of {NEW_OPS}"
        yield f"{'first answer of ' + file:46}{figures}"


MEASUREMENTS: dict[str, Callable[[int], Iterator[str]]] = {
    "matmul": products,
    "convolution": convolutions,
    "nc1hwc0": blocked_convolutions,
    "first-answer": first_answers,
}


def main() -> None:
    names, rounds = parse_command_line("bench-ops", __doc__, MEASUREMENTS)
    print(describe_machine())
    for name in names:
        for line in MEASUREMENTS[name](rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
