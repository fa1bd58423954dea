"""What the soak serves, and the right answers."""

from dataclasses import dataclass

import numpy as np
import onnx

from harness import GraphBuilder, parse_model
from harness.models import Array


@dataclass(frozen=True)
class Layers:
    """Rows through several layers. It can be batched, paused between kernels, and cut between nodes."""

    weights: Array

    @classmethod
    def random(cls, depth: int, width: int, seed: int = 0) -> "Layers":
        generator = np.random.default_rng(seed)
        return cls(generator.standard_normal((depth, width, width), np.float32) / np.float32(width**0.5))

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def model(self) -> onnx.ModelProto:
        graph = GraphBuilder()
        value = graph.input("x", ["n", self.width])
        for weight in self.weights:
            value = graph.node("Tanh", graph.node("MatMul", value, graph.constant(weight)))
        graph.output("y", value, ["n", self.width])
        return graph.model()

    def answer(self, x: Array) -> Array:
        for weight in self.weights:
            x = np.tanh(x @ weight)
        return x


LAYERS = {"shallow": Layers.random(3, 16), "deep": Layers.random(8, 256)}
TABLE = LAYERS["shallow"].weights[0]

# Each reload puts one of these in the other's place.
CHANGING = [Layers.random(1, 16, seed) for seed in (1, 2)]

# A new `by` takes a new kernel, and a new `salt` only a new plan.
OPS = """
op shifted(x: f32[n, m]; by = 0, salt = 0) -> (y: f32[n, m]) { y[i, j] = x[i, j] + by }
op centred(x: f32[n, m]) -> (y: f32[n, m]) {
  top[j < m] = max[k < n](x[k, j])
  y[i, j] = x[i, j] - top[j]
}
"""

LOOKUP = parse_model("(int64[n] x) => (float[n, 16] y) { y = Gather(table, x) }", {"table": TABLE})

FILES: dict[str, onnx.ModelProto | str] = {
    **{f"{name}.onnx": layers.model() for name, layers in LAYERS.items()},
    "changing.onnx": CHANGING[0].model(),
    "lookup.onnx": LOOKUP,
    "ops.op": OPS,
}
