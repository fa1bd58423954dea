"""Ways to make ONNX models and their inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Shape = Sequence[int | str]

IR_VERSION = 8
OPSET = 17


def random_array(*shape: int, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    """Normal floats, integers from 0 to 99, or bools. The same arguments give the same array."""
    generator = np.random.default_rng([seed, *shape])
    kind = np.dtype(dtype).kind
    if kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    return np.asarray(generator.integers(0, 2 if kind == "b" else 100, shape), dtype)


def parse_model(
    graph: str, weights: Mapping[str, ArrayLike] | None = None, opset: int = OPSET
) -> onnx.ModelProto:
    """A model in ONNX's text syntax, such as `(float[n] x) => (float[n] y) { y = Relu(x) }`."""
    parsed = onnx.parser.parse_graph(f"model {graph}")
    for name, value in (weights or {}).items():
        parsed.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return _model_of(parsed, opset)


def row_sum_model() -> onnx.ModelProto:
    """b[i] is the sum of row i of a, at any size."""
    return parse_model(
        "(float[n, m] a) => (float[n] b) { b = ReduceSum<keepdims=0>(a, last) }", {"last": [1]}
    )


def _model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    domains = {"": opset} | {node.domain: 1 for node in graph.node if node.domain}
    opsets = [helper.make_opsetid(domain, version) for domain, version in domains.items()]
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)


def _value_info(name: str, shape: Shape | None, dtype: DTypeLike) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class GraphBuilder:
    """Builds a model node by node. Values are known by their names."""

    def __init__(self, seed: int = 0) -> None:
        self._graph = onnx.GraphProto(name="model")
        self._generator = np.random.default_rng(seed)

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> str:
        self._graph.input.append(_value_info(name, shape, dtype))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(self, *shape: int, scale: float = 1, mean: float = 0) -> str:
        """A constant of normally distributed f32."""
        return self.constant(self._generator.standard_normal(shape, np.float32) * scale + mean, np.float32)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node that has one output."""
        name = f"{operator.lower()}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def output(self, name: str, value: str, shape: Shape | None, dtype: DTypeLike = np.float32) -> None:
        """Makes a node's value an output of the model, under a new name."""
        for node in self._graph.node:
            node.input[:] = [name if each == value else each for each in node.input]
            node.output[:] = [name if each == value else each for each in node.output]
        self._graph.output.append(_value_info(name, shape, dtype))

    def model(self, opset: int = OPSET) -> onnx.ModelProto:
        return _model_of(self._graph, opset)


def node_model(operator: str, inputs: Arrays, **attributes: list[int]) -> onnx.ModelProto:
    """One node that gives y, from f32 inputs whose shapes are fixed to those of these arrays."""
    graph = GraphBuilder()
    operands = [graph.input(name, array.shape) for name, array in inputs.items()]
    graph.output("y", graph.node(operator, *operands, **attributes), None)
    return graph.model()
