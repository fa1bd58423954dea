"""Checks gradients against central differences, which the reference interpreter works out in f64.

Many cases share one model. Its output is the sum of all of theirs, with a random weight on each element.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from harness.daemon import Daemon
from harness.kept import call_request, open_dump
from harness.models import Array

OPSET = 27
DIRECTIONS = 3


@dataclass(frozen=True)
class Variable:
    """An input whose gradient is checked. Its values are distinct, but for `zeros` of them."""

    shape: tuple[int, ...]
    low: float
    high: float
    zeros: int = 0

    def draw(self, generator: np.random.Generator) -> Array:
        count = int(np.prod(self.shape))
        places = (generator.permutation(count) + generator.uniform(0.2, 0.8, count)) / max(count, 1)
        values = self.low + (self.high - self.low) * places
        values[generator.permutation(count)[: self.zeros]] = 0
        return values.reshape(self.shape)


@dataclass
class Case:
    """A node. An operand is a `Variable`, another case, None, or a constant, whose floats are f32.

    `outputs` are the places of those that count. A case that is `narrow` cannot run in f64, and must be
    linear in each variable.
    """

    operator: str
    operands: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: Sequence[int] = (0,)
    opset: int = OPSET
    narrow: bool = False

    def operators(self) -> set[str]:
        return {self.operator}.union(*(each.operators() for each in self.operands if isinstance(each, Case)))


class Batch:
    """A model of cases that have one opset. With `is_open`, no input's size is fixed."""

    def __init__(self, cases: Sequence[Case], dtype: DTypeLike, is_open: bool = False) -> None:
        self.cases, self.dtype, self.is_open = cases, np.dtype(dtype), is_open
        self.graph = onnx.GraphProto(name="batch")
        self.generator = np.random.default_rng(0)
        self.inputs: dict[str, Array] = {}
        self.owners: dict[str, int] = {}  # of the inputs
        self.rows: dict[str, int] = {}  # the outputs that count, and their cases
        for number, case in enumerate(cases):
            results = self._add_case(case, number)
            for place in case.outputs:
                self.rows[self._add_node("Identity", [results[place]], "row")] = number

    def _add_node(self, operator: str, inputs: list[str], role: str, **attributes: Any) -> str:
        name = f"{role}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _add_input(self, name: str, value: Array) -> str:
        shape = [None] * value.ndim if self.is_open else value.shape
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        self.inputs[name] = value.astype(self.dtype)
        return name

    def _add_operand(self, operand: Any, number: int) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Case):
            return self._add_case(operand, number)[0]
        if isinstance(operand, Variable):
            name = f"{self.cases[number].operator}_{number}_x{len(self.inputs)}"
            self.owners[name] = number
            return self._add_input(name, operand.draw(self.generator))
        value = np.asarray(operand)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def _add_case(self, case: Case, number: int) -> list[str]:
        inputs = [self._add_operand(operand, number) for operand in case.operands]
        domain, _, operator = case.operator.rpartition(".")
        name = f"{operator}_{len(self.graph.node)}"
        outputs = [f"{name}_y{place}" for place in range(max(case.outputs) + 1)]
        self.graph.node.append(
            helper.make_node(operator, inputs, outputs, name, domain=domain, **case.attributes)
        )
        return outputs

    def join(self, weights: dict[str, Array] | None = None) -> None:
        terms = []
        for row in self.rows:
            term = (
                self._add_node("Mul", [row, self._add_input(f"on_{row}", weights[row])], "term")
                if weights
                else row
            )
            terms.append(self._add_node("ReduceSum", [term], "total", keepdims=0))
        self.graph.output.append(helper.make_empty_tensor_value_info(self._add_node("Sum", terms, "loss")))

    def upload(self, daemon: Daemon) -> str:
        domains = {"": self.cases[0].opset} | {node.domain: 1 for node in self.graph.node if node.domain}
        opsets = [helper.make_opsetid(*each) for each in domains.items()]
        model = helper.make_model(self.graph, ir_version=10, opset_imports=opsets)
        daemon.computectl("load", daemon.write("batch.onnx", model))
        return "batch"


class Differences:
    """The slopes of a batch's cases along random directions, at the inputs that `batch` has."""

    def __init__(self, interpreter: Daemon, batch: Batch) -> None:
        is_narrow = batch.cases[0].narrow
        self.wide = Batch(batch.cases, np.float32 if is_narrow else np.float64)
        self.wide.join()
        self.step = 0.25 if is_narrow else 2.0**-20
        self.daemon, self.function = interpreter, self.wide.upload(interpreter)
        self.middle = {name: value.astype(np.float64) for name, value in batch.inputs.items()}
        self.weights = {
            row: batch.generator.uniform(-1, 1, value.shape).astype(batch.dtype)
            for row, value in self._interpret(self.middle).items()
        }

    def _interpret(self, inputs: dict[str, Array]) -> dict[str, Array]:
        call = call_request(
            self.function, {name: np.asarray(value, self.wide.dtype) for name, value in inputs.items()}
        )
        *pieces, _ = open_dump(self.daemon, call, nodes=["row_*"], reference=True)
        found = {
            piece.node: np.frombuffer(piece.data, self.wide.dtype).reshape(piece.shape) for piece in pieces
        }
        return {row: found[row].astype(np.float64) for row in self.wide.rows}

    def along(self, directions: dict[str, Array]) -> list[float]:
        """For each case. Inputs that have no direction stay still."""
        above, below = (
            self._interpret(
                {name: value + step * directions.get(name, 0) for name, value in self.middle.items()}
            )
            for step in (self.step, -self.step)
        )
        slopes = [0.0] * len(self.wide.cases)
        for row, number in self.wide.rows.items():
            slopes[number] += float(np.sum((above[row] - below[row]) * self.weights[row])) / (2 * self.step)
        return slopes


def find_wrong_gradients(device: Daemon, interpreter: Daemon, batch: Batch, tolerance: float) -> list[str]:
    """Each input moves alone, and its slope may be off by `tolerance` of its gradient's length."""
    differences = Differences(interpreter, batch)
    batch.join(differences.weights)
    got = device.infer(batch.upload(device), batch.inputs, compute_gradients="\n".join(batch.owners))
    wrong, waiting = [], list(batch.owners)
    while waiting:
        moving = {batch.owners[name]: name for name in waiting}
        waiting = [name for name in waiting if name not in moving.values()]
        for _ in range(DIRECTIONS):
            directions = {
                name: batch.generator.uniform(-1, 1, batch.inputs[name].shape) for name in moving.values()
            }
            slopes = differences.along(directions)
            for number, name in moving.items():
                gradient, value = got[f"{name}.grad"], batch.inputs[name]
                np.testing.assert_equal((gradient.dtype, gradient.shape), (value.dtype, value.shape), name)
                wide = gradient.astype(np.float64)
                slope = float(np.sum(wide * directions[name]))
                if not abs(slope - slopes[number]) <= tolerance * (np.linalg.norm(wide) + 0.1):
                    case = batch.cases[number]
                    wrong.append(f"{name} {case.attributes}: got {slope}, and the slope is {slopes[number]}")
    return wrong
