"""Random nodes for `RandomGraph`. Each recipe proposes one that reads the value `x`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from harness.random_graphs import SIZES, TYPES, Proposal, RandomGraph, Value

Recipe = Callable[[RandomGraph, Value], Proposal]
RECIPES: list[Recipe] = []


def recipe(weight: int = 1) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.extend([function] * weight)
        return function

    return register


def any_axis(graph: RandomGraph, x: Value) -> int:
    return graph.between(-x.sample.ndim, x.sample.ndim - 1)


def some_axes(graph: RandomGraph, x: Value) -> list[int]:
    return [
        int(axis) for axis in graph.generator.permutation(x.sample.ndim)[: graph.between(1, x.sample.ndim)]
    ]


def stretchable(graph: RandomGraph, x: Value, dtype: Any = None) -> Any:
    shape = [1 if graph.chance(0.2) else size for size in x.sample.shape]
    return graph.operand(shape[graph.between(0, len(shape)) * graph.chance(0.4) :], dtype or x.sample.dtype)


def with_size(x: Value, axis: int, size: int) -> list[int]:
    shape = list(x.sample.shape)
    shape[axis] = size
    return shape


def filled(x: Value) -> Value:
    """For operators that mean nothing on an empty tensor, or on which ONNX Runtime then strays."""
    if x.sample.size == 0:
        raise ValueError("empty")
    return x


@recipe(4)
def unary(graph: RandomGraph, x: Value) -> Proposal:
    exact = "Neg Abs Relu Identity Not BitwiseNot"
    steps = "Floor Ceil Round Sign ThresholdedRelu Sqrt Reciprocal Log"
    smooth = "Sigmoid Tanh Erf Exp Sin Cos Atan Softplus Softsign Elu Selu Gelu HardSwish LeakyRelu Mish"
    family = graph.pick((exact, steps, smooth))
    operator = graph.pick(family.split())
    return Proposal(operator, [x], rounds=family == smooth or operator == "Log", jumps=family == steps)


@recipe(5)
def binary(graph: RandomGraph, x: Value) -> Proposal:
    tests = ["Less", "Equal", "GreaterOrEqual"]
    others = [
        "Add",
        "Add",
        "Sub",
        "Mul",
        "Mul",
        "Max",
        "Min",
        "PRelu",
        "And",
        "Or",
        "Xor",
        "BitwiseAnd",
        "BitwiseXor",
    ]
    operator = graph.pick(tests + others)
    order = 1 if operator == "PRelu" else graph.pick((1, -1))
    return Proposal(operator, [x, stretchable(graph, x)][::order], jumps=operator in tests)


@recipe()
def divide(graph: RandomGraph, x: Value) -> Proposal:
    divisor = np.array(graph.pick((2, 3, -2))).astype(x.sample.dtype)
    if graph.chance(0.5):
        return Proposal("Div", [x, divisor])
    return Proposal("Mod", [x, divisor], {"fmod": graph.between(0, 1)}, jumps=True)


@recipe(2)
def choose(graph: RandomGraph, x: Value) -> Proposal:
    if x.sample.dtype == bool:
        dtype = np.dtype(graph.pick(TYPES))
        return Proposal("Where", [x, stretchable(graph, x, dtype), stretchable(graph, x, dtype)])
    if graph.chance(0.5):
        return Proposal(
            "Clip", [x, graph.pick((None, graph.array((), x.sample.dtype))), graph.array((), x.sample.dtype)]
        )
    return Proposal("Where", [stretchable(graph, x, np.dtype(bool)), x, stretchable(graph, x)])


@recipe(2)
def cast(graph: RandomGraph, x: Value) -> Proposal:
    """A float that is out of an integer's range has no defined result, so floats never become octets."""
    to = np.dtype(graph.pick([each for each in TYPES if x.sample.dtype.kind != "f" or "int8" not in each]))
    return Proposal("Cast", [x], {"to": helper.np_dtype_to_tensor_dtype(to)}, jumps=to.kind != "f")


@recipe(3)
def reduce(graph: RandomGraph, x: Value) -> Proposal:
    operator = graph.pick(["Sum", "Sum", "L1", "SumSquare", "Max", "Min", "Mean", "L2", "LogSumExp"])
    rounds = operator in ("Mean", "L2", "LogSumExp")
    if rounds and filled(x).sample.dtype.kind != "f":
        raise ValueError("rounding to integers is not specified")
    return Proposal(
        f"Reduce{operator}", [x, some_axes(graph, x)], {"keepdims": graph.between(0, 1)}, rounds=rounds
    )


@recipe(2)
def search(graph: RandomGraph, x: Value) -> Proposal:
    axis, flag = any_axis(graph, filled(x)), graph.between(0, 1)
    if graph.chance(0.4):
        count = graph.between(1, x.sample.shape[axis])
        return Proposal("TopK", [x, [count]], {"axis": axis, "largest": flag}, outputs=2, jumps=True)
    attributes = {"axis": axis, "select_last_index": flag, "keepdims": graph.between(0, 1)}
    return Proposal(graph.pick(("ArgMax", "ArgMin")), [x], attributes, jumps=True)


@recipe()
def running_sum(graph: RandomGraph, x: Value) -> Proposal:
    return Proposal(
        "CumSum", [x, any_axis(graph, x)], {"exclusive": graph.between(0, 1), "reverse": graph.between(0, 1)}
    )


@recipe(2)
def normalise(graph: RandomGraph, x: Value) -> Proposal:
    axis = any_axis(graph, x)
    if graph.chance(0.6):
        return Proposal(graph.pick(("Softmax", "LogSoftmax")), [x], {"axis": axis}, rounds=True)
    gain = graph.operand(filled(x).sample.shape[axis:], x.sample.dtype)
    return Proposal("LayerNormalization", [x, gain], {"axis": axis, "epsilon": 0.5}, rounds=True)


@recipe(3)
def multiply(graph: RandomGraph, x: Value) -> Proposal:
    *batch, depth = x.sample.shape
    stack = batch[:-1] if graph.chance(0.4) else []
    if batch and graph.chance(0.3):
        return Proposal("MatMul", [graph.operand([*stack, graph.pick(SIZES), batch[-1]], x.sample.dtype), x])
    operator = "MatMulInteger" if x.sample.dtype == np.uint8 else "MatMul"
    return Proposal(operator, [x, graph.operand([*stack, depth, graph.pick(SIZES)], x.sample.dtype)])


def window(graph: RandomGraph, x: Value) -> dict[str, Any]:
    kernel = [graph.between(1, min(size, 3)) for size in filled(x).sample.shape[2:]]
    if not kernel:
        raise ValueError("no spatial axes")
    pads = [graph.between(0, size - 1) for size in kernel * 2]
    return {"kernel_shape": kernel, "strides": [graph.between(1, 2) for _ in kernel], "pads": pads}


@recipe(5)
def convolve(graph: RandomGraph, x: Value) -> Proposal:
    attributes, channels = window(graph, x), x.sample.shape[1]
    groups = graph.pick([1, *(count for count in range(1, channels + 1) if channels % count == 0)])
    filters = graph.pick((1, 2, 3, 16, 20) if groups < 3 else (1, 1, 2))
    operator = graph.pick(("Conv", "Conv", "ConvTranspose"))
    outer = [filters * groups, channels // groups] if operator == "Conv" else [channels, filters]
    weights = graph.operand(outer + attributes["kernel_shape"], x.sample.dtype)
    bias = graph.operand([filters * groups], x.sample.dtype) if graph.chance(0.5) else None
    return Proposal(operator, [x, weights, bias], attributes | {"group": groups})


@recipe(3)
def pool(graph: RandomGraph, x: Value) -> Proposal:
    attributes, operator = window(graph, x), graph.pick(("MaxPool", "AveragePool", "LpPool"))
    if graph.chance(0.2):
        return Proposal(f"Global{operator}", [x], rounds=True)
    locates = operator == "MaxPool" and graph.chance(0.3)
    return Proposal(operator, [x], attributes, 1 + locates, rounds=operator != "MaxPool", jumps=locates)


@recipe(2)
def resize(graph: RandomGraph, x: Value) -> Proposal:
    """ONNX Runtime copies the input if no size changes, whatever the scales, so these all change one."""
    scales = [graph.pick((0.5, 1, 2, 2.5, 3)) if axis > 1 else 1 for axis in range(filled(x).sample.ndim)]
    mode = graph.pick(("nearest", "linear", "cubic")) if x.sample.dtype.kind == "f" else "nearest"
    attributes = {"mode": mode, "coordinate_transformation_mode": graph.pick(("half_pixel", "asymmetric"))}
    return Proposal("Resize", [x, None, np.array(scales, np.float32)], attributes, rounds=mode != "nearest")


@recipe(4)
def reshape(graph: RandomGraph, x: Value) -> Proposal:
    shape, axis = list(x.sample.shape), graph.between(0, x.sample.ndim)
    if len(shape) < 5 and graph.chance(0.3):
        return Proposal("Unsqueeze", [x, [axis]])
    if 1 in shape and graph.chance(0.3):
        return Proposal("Squeeze", [x, [shape.index(1)]])
    if graph.chance(0.2):
        return Proposal("Flatten", [x], {"axis": axis})
    rest = graph.pick(([-1], [2, -1], [-1, 2], [-1, 3], shape[axis:][::-1], [-1, *shape[axis + 2 :]]))
    return Proposal("Reshape", [x, ([0] * axis + rest)[:5]])


@recipe(3)
def transpose(graph: RandomGraph, x: Value) -> Proposal:
    order = [int(axis) for axis in graph.generator.permutation(x.sample.ndim)]
    return Proposal("Transpose", [x], {"perm": order} if order else {})


@recipe(3)
def cut(graph: RandomGraph, x: Value) -> Proposal:
    axes = some_axes(graph, x)
    if graph.chance(0.3):
        return Proposal("Split", [x], {"axis": axes[0], "num_outputs": 2}, outputs=2)
    steps = [graph.pick((1, 1, 2, 3, -1, -2)) for _ in axes]
    limits = [(graph.pick((0, 1, -3, -99)), graph.pick((99, 99, -1, 3)))[:: np.sign(step)] for step in steps]
    return Proposal("Slice", [x, *zip(*limits, strict=True), axes, steps])


@recipe(3)
def join(graph: RandomGraph, x: Value) -> Proposal:
    axis = any_axis(graph, x)
    sizes = [graph.pick((x.sample.shape[axis], graph.pick(SIZES))) for _ in range(graph.between(1, 2))]
    operands = [x, *(graph.operand(with_size(x, axis, size), x.sample.dtype) for size in sizes)]
    return Proposal("Concat", operands[:: graph.pick((1, -1))], {"axis": axis})


@recipe(2)
def pad(graph: RandomGraph, x: Value) -> Proposal:
    mode = graph.pick(("constant", "constant", "edge", "reflect", "wrap"))
    pads = [graph.between(0, min(2, size - 1)) for size in x.sample.shape * 2]
    return Proposal("Pad", [x, pads, graph.operand((), x.sample.dtype)], {"mode": mode})


@recipe(2)
def repeat(graph: RandomGraph, x: Value) -> Proposal:
    if graph.chance(0.5):
        return Proposal("Tile", [x, [graph.pick((1, 1, 2, 3)) for _ in x.sample.shape]])
    shape = [graph.pick(SIZES[1:]) if size == 1 else 1 for size in (1, *x.sample.shape)]
    return Proposal("Expand", [x, shape[graph.between(0, 1) :][-5:]])


@recipe(3)
def index(graph: RandomGraph, x: Value) -> Proposal:
    axis = any_axis(graph, filled(x))
    operator, size = graph.pick(("Gather", "GatherElements", "ScatterElements")), x.sample.shape[axis]
    shape = [2, 3][: graph.between(0, 2)] if operator == "Gather" else with_size(x, axis, graph.between(1, 4))
    indices = np.asarray(graph.generator.integers(-size, size, shape))
    if operator != "ScatterElements":
        return Proposal(operator, [x, indices], {"axis": axis})
    updates = graph.operand(shape, x.sample.dtype)
    return Proposal(operator, [x, indices, updates], {"axis": axis, "reduction": graph.pick(("add", "max"))})


@recipe(2)
def other(graph: RandomGraph, x: Value) -> Proposal:
    step = np.float32(0.25)
    return graph.pick(
        [
            Proposal("Shape", [x]),
            Proposal("Trilu", [x, graph.between(-2, 2)], {"upper": graph.between(0, 1)}),
            Proposal("Einsum", [x, filled(x)], {"equation": "...ij,...kj->...ik"}),
            Proposal("QuantizeLinear", [x, step, np.int8(3)], jumps=True),
            Proposal("DequantizeLinear", [x, step]),
        ]
    )
