"""Small random models, for comparing ways of running them.

A graph grows by trying a random node on the values that it has so far. ONNX Runtime runs the node, and it is
kept if that works and gives tame numbers. So a recipe need only be right often.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from harness.models import IR_VERSION, Array, Arrays
from harness.reference import reference_outputs

T = TypeVar("T")

SIZES = (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 8, 16, 17, 33)
TYPES = ("float32",) * 9 + ("float16", "float64", "int8", "uint8", "int32", "int64", "int64", "bool")
OPSET, MOST_ELEMENTS, GREATEST = 21, 20000, 250
REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


@dataclass
class Value:
    name: str
    sample: Array
    is_exact: bool = True  # no rounding has touched it, so all agree on which side of a threshold it lies


@dataclass
class Proposal:
    """An operand that is not a `Value` becomes a constant, and None is left out."""

    operator: str
    operands: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    rounds: bool = False
    jumps: bool = False  # a last bit in an operand could change the result by much


def describe(name: str, sample: Array, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(sample.dtype), shape)


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])


def reference_or_none(model: onnx.ModelProto, inputs: Arrays) -> dict[str, Array] | None:
    """ONNX Runtime's outputs, unless it refuses or they are wild."""
    try:
        outputs = reference_outputs(model, inputs, optimised=False)
    except REFUSALS:
        return None
    is_tame = all(
        each.size <= MOST_ELEMENTS and np.all(np.abs(each.astype(float)) <= GREATEST)
        for each in outputs.values()
    )
    return outputs if is_tame else None


class RandomGraph:
    def __init__(self, seed: int, recipes: Sequence[Callable[["RandomGraph", Value], Proposal]]) -> None:
        self.generator = np.random.default_rng(seed)
        self._graph = onnx.GraphProto(name=f"seed_{seed}")
        self._inputs: list[Value] = []
        self._values: list[Value] = []
        self._open_sizes = {size for size in SIZES if self.chance(0.5)}
        self.new_input(
            [self.pick(SIZES) for _ in range(self.pick((0, 1, 2, 2, 3, 3, 4, 4, 4)))], self.pick(TYPES)
        )
        wanted = self.between(2, 10)
        for _ in range(200):
            if len(self._graph.node) < wanted:
                self._try(
                    self.pick(recipes), self.pick(self._values[-2:] if self.chance(0.7) else self._values)
                )
        self.model = self._finish()

    def chance(self, probability: float) -> bool:
        return bool(self.generator.random() < probability)

    def between(self, low: int, high: int) -> int:
        return int(self.generator.integers(low, high, endpoint=True))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def array(self, shape: Sequence[int], dtype: Any) -> Array:
        """Small multiples of a half, whose sums and products are exact."""
        kind = np.dtype(dtype).kind
        steps = self.generator.integers(
            0 if kind in "ub" else -4, 1 if kind == "b" else 4, shape, endpoint=True
        )
        return np.asarray(steps / 2 if kind == "f" else steps).astype(dtype)

    def new_input(self, shape: Sequence[int], dtype: Any) -> Value:
        value = Value(f"x{len(self._inputs)}", self.array(shape, dtype))
        self._inputs.append(value)
        self._values.insert(0, value)
        return value

    def operand(self, shape: Sequence[int], dtype: Any) -> Value | Array:
        """A value of the graph, a new input or a constant."""
        alike = [
            each for each in self._values if each.sample.shape == tuple(shape) and each.sample.dtype == dtype
        ]
        if alike and self.chance(0.6):
            return self.pick(alike)
        return self.new_input(shape, dtype) if self.chance(0.5) else self.array(shape, dtype)

    def calls(self) -> list[Arrays]:
        """The inputs that the graph grew on, and some whose open sizes differ, which it may not accept."""
        used = [each for each in self._inputs if each.name in {given.name for given in self._graph.input}]
        calls: list[Arrays] = [{each.name: each.sample for each in used}]
        for _ in range(2):
            sizes = {size: self.pick(SIZES) for size in sorted(self._open_sizes) if self.chance(0.5)}
            shapes = [[sizes.get(int(size), int(size)) for size in each.sample.shape] for each in used]
            calls.append(
                {
                    each.name: self.array(shape, each.sample.dtype)
                    for each, shape in zip(used, shapes, strict=True)
                }
            )
        return calls

    def _try(self, recipe: Callable[["RandomGraph", Value], Proposal], subject: Value) -> None:
        try:
            proposal = recipe(self, subject)
        except (ValueError, IndexError):  # it needs more axes or elements
            return
        read = {each.name: each for each in proposal.operands if isinstance(each, Value)}
        is_exact = all(each.is_exact for each in read.values())
        if proposal.jumps and not is_exact:
            return
        trial = self._graph_of(proposal)
        trial.input.extend(describe(name, each.sample, None) for name, each in read.items())
        results = reference_or_none(model_of(trial), {name: each.sample for name, each in read.items()})
        if results is None:
            return
        is_exact = is_exact and not proposal.rounds
        values = [
            Value(name, result, result.dtype.kind != "f" or (is_exact and not np.any(result * 8 % 1)))
            for name, result in results.items()
        ]
        if all(each.is_exact or each.sample.dtype != np.float16 for each in values):
            self._graph.node.extend(trial.node)
            self._graph.initializer.extend(trial.initializer)
            self._values += values

    def _graph_of(self, proposal: Proposal) -> onnx.GraphProto:
        graph, stem, names = onnx.GraphProto(name="trial"), f"v{len(self._graph.node)}", []
        for place, operand in enumerate(proposal.operands):
            if operand is None or isinstance(operand, Value):
                names.append(operand.name if operand else "")
                continue
            names.append(f"{stem}_constant{place}")
            constant = np.asarray(operand, getattr(operand, "dtype", np.int64))
            graph.initializer.append(numpy_helper.from_array(constant, names[-1]))
        outputs = [f"{stem}_{place}" for place in range(proposal.outputs)]
        graph.node.append(helper.make_node(proposal.operator, names, outputs, **proposal.attributes))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        return graph

    def _finish(self) -> onnx.ModelProto:
        read = {name for node in self._graph.node for name in node.input}
        for each in self._inputs:
            if each.name in read:
                shape = [f"n{size}" if size in self._open_sizes else size for size in each.sample.shape]
                self._graph.input.append(describe(each.name, each.sample, shape))
        for each in self._values:
            if each.name.startswith("v") and (each.name not in read or self.chance(0.15)):
                self._graph.output.append(describe(each.name, each.sample, None))
        return model_of(self._graph)
