"""Well-known networks at their published sizes, with random weights."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from harness.models import Array, GraphBuilder, random_array

IMAGE_SHAPE = (1, 3, 224, 224)
CLASSES = 1000


def _convolve(
    graph: GraphBuilder, x: str, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> str:
    """With a bias, which is what remains of batch normalisation after an export."""
    weights = graph.weight(
        outputs, inputs // groups, size, size, scale=(inputs // groups * size * size) ** -0.5
    )
    return graph.node(
        "Conv", x, weights, graph.weight(outputs, scale=0.1),
        kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4, group=groups,
    )  # fmt: skip


def _classify(graph: GraphBuilder, x: str, channels: int) -> onnx.ModelProto:
    pooled = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    weights, bias = graph.weight(CLASSES, channels, scale=channels**-0.5), graph.weight(CLASSES, scale=0.1)
    graph.output("logits", graph.node("Gemm", pooled, weights, bias, transB=1), [IMAGE_SHAPE[0], CLASSES])
    return graph.model()


def _resnet(depths: Sequence[int], bottleneck: bool) -> onnx.ModelProto:
    graph, channels = GraphBuilder(), 64
    x = graph.node("Relu", _convolve(graph, graph.input("image", IMAGE_SHAPE), 3, channels, 7, 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for level, depth in enumerate(depths):
        width = 64 << level
        for stride in [2 if level else 1] + [1] * (depth - 1):
            basic = [(width, 3, stride), (width, 3, 1)]
            layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else basic
            branch, branch_channels = x, channels
            for index, (outputs, size, step) in enumerate(layers):
                activated = graph.node("Relu", branch) if index else branch
                branch, branch_channels = (
                    _convolve(graph, activated, branch_channels, outputs, size, step),
                    outputs,
                )
            if stride > 1 or channels != branch_channels:
                x = _convolve(graph, x, channels, branch_channels, 1, stride)
            x, channels = graph.node("Relu", graph.node("Add", branch, x)), branch_channels
    return _classify(graph, x, channels)


def resnet18() -> onnx.ModelProto:
    return _resnet([2, 2, 2, 2], bottleneck=False)


def resnet50() -> onnx.ModelProto:
    return _resnet([3, 4, 6, 3], bottleneck=True)


def mobilenet_v2() -> onnx.ModelProto:
    graph, channels = GraphBuilder(), 32
    zero, six = graph.constant(0, np.float32), graph.constant(6, np.float32)

    def clipped(x: str, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> str:
        return graph.node("Clip", _convolve(graph, x, inputs, outputs, size, stride, groups), zero, six)

    x = clipped(graph.input("image", IMAGE_SHAPE), 3, channels, 3, 2)
    levels = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for expansion, outputs, depth, first_stride in levels:
        for stride in [first_stride] + [1] * (depth - 1):
            hidden = channels * expansion
            branch = clipped(x, channels, hidden, 1) if expansion > 1 else x
            branch = _convolve(graph, clipped(branch, hidden, hidden, 3, stride, hidden), hidden, outputs, 1)
            x = graph.node("Add", x, branch) if stride == 1 and channels == outputs else branch
            channels = outputs
    return _classify(graph, clipped(x, channels, 1280, 1), 1280)


class _Encoder:
    """BERT's layers at the sizes of all-MiniLM-L6-v2."""

    LAYERS, WIDTH, HEADS, HIDDEN, WORDS, POSITIONS = 6, 384, 12, 1536, 30522, 512

    def __init__(self) -> None:
        self.graph = GraphBuilder()

    def scalar(self, value: float) -> str:
        return self.graph.constant(value, np.float32)

    def integers(self, *values: int) -> str:
        return self.graph.constant(values, np.int64)

    def dense(self, x: str, inputs: int = WIDTH, outputs: int = WIDTH) -> str:
        product = self.graph.node("MatMul", x, self.graph.weight(inputs, outputs, scale=inputs**-0.5))
        return self.graph.node("Add", product, self.graph.weight(outputs, scale=0.1))

    def normalise(self, x: str) -> str:
        gain, bias = (
            self.graph.weight(self.WIDTH, scale=0.1, mean=1),
            self.graph.weight(self.WIDTH, scale=0.1),
        )
        return self.graph.node("LayerNormalization", x, gain, bias, epsilon=1e-12)

    def add_and_normalise(self, x: str, y: str) -> str:
        return self.normalise(self.graph.node("Add", x, y))

    def embed(self, ids: str) -> str:
        node, weight = self.graph.node, self.graph.weight
        length = node("Shape", ids, start=1)
        positions = node(
            "Slice", weight(self.POSITIONS, self.WIDTH), self.integers(0), length, self.integers(0)
        )
        return self.add_and_normalise(node("Gather", weight(self.WORDS, self.WIDTH), ids), positions)

    def penalty(self, mask: str) -> str:
        node = self.graph.node
        kept = node("Cast", node("Unsqueeze", mask, self.integers(1, 2)), to=onnx.TensorProto.FLOAT)
        return node("Mul", node("Sub", self.scalar(1), kept), self.scalar(-10000))

    def attend(self, x: str, penalty: str | None = None) -> str:
        node, depth = self.graph.node, self.WIDTH // self.HEADS

        def heads(*order: int) -> str:
            return node(
                "Transpose",
                node("Reshape", self.dense(x), self.integers(0, 0, self.HEADS, depth)),
                perm=order,
            )

        scores = node(
            "Div", node("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), self.scalar(math.sqrt(depth))
        )
        masked = node("Add", scores, penalty) if penalty else scores
        mixed = node("MatMul", node("Softmax", masked, axis=-1), heads(0, 2, 1, 3))
        return self.dense(
            node("Reshape", node("Transpose", mixed, perm=[0, 2, 1, 3]), self.integers(0, 0, self.WIDTH))
        )

    def feed_forward(self, x: str) -> str:
        node, wide = self.graph.node, self.dense(x, outputs=self.HIDDEN)
        gate = node("Add", node("Erf", node("Div", wide, self.scalar(math.sqrt(2)))), self.scalar(1))
        return self.dense(node("Mul", node("Mul", wide, gate), self.scalar(0.5)), inputs=self.HIDDEN)


def minilm(batch: int | str = 1, length: int | str = 128) -> onnx.ModelProto:
    """A size given as a name is left open."""
    encoder = _Encoder()
    x = encoder.embed(encoder.graph.input("input_ids", [batch, length], np.int64))
    penalty = encoder.penalty(encoder.graph.input("attention_mask", [batch, length], np.int64))
    for _ in range(encoder.LAYERS):
        x = encoder.add_and_normalise(encoder.attend(x, penalty), x)
        x = encoder.add_and_normalise(encoder.feed_forward(x), x)
    encoder.graph.output("last_hidden_state", x, [batch, length, encoder.WIDTH])
    return encoder.graph.model()


class _VisionEncoder(_Encoder):
    """ViT-S/16 is as wide, but deeper, and has fewer heads."""

    LAYERS, HEADS, PATCH = 12, 6, 16

    def embed(self, image: str) -> str:
        node, weight, channels = self.graph.node, self.graph.weight, IMAGE_SHAPE[1]
        filters = weight(self.WIDTH, channels, self.PATCH, self.PATCH, scale=channels**-0.5 / self.PATCH)
        patches = node("Conv", image, filters, weight(self.WIDTH, scale=0.1), strides=[self.PATCH] * 2)
        tokens = node("Transpose", node("Reshape", patches, self.integers(0, 0, -1)), perm=[0, 2, 1])
        positions = weight(1, (IMAGE_SHAPE[2] // self.PATCH) ** 2 + 1, self.WIDTH, scale=0.1)
        return node("Add", node("Concat", weight(1, 1, self.WIDTH), tokens, axis=1), positions)


def vit_small() -> onnx.ModelProto:
    encoder = _VisionEncoder()
    graph = encoder.graph
    x = encoder.embed(graph.input("image", IMAGE_SHAPE))
    for _ in range(encoder.LAYERS):
        x = graph.node("Add", x, encoder.attend(encoder.normalise(x)))
        x = graph.node("Add", x, encoder.feed_forward(encoder.normalise(x)))
    first = graph.node("Gather", encoder.normalise(x), graph.constant(0, np.int64), axis=1)
    graph.output("logits", encoder.dense(first, outputs=CLASSES), [IMAGE_SHAPE[0], CLASSES])
    return graph.model()


def image_inputs() -> dict[str, Array]:
    return {"image": random_array(*IMAGE_SHAPE)}


def token_inputs(batch: int = 1, length: int = 128) -> dict[str, Array]:
    """Each row after the first has one more token of padding."""
    mask = np.arange(length) < np.maximum(length - np.arange(batch)[:, None], 1)
    return {"input_ids": random_array(batch, length, dtype=np.int64), "attention_mask": mask.astype(np.int64)}


NETWORKS: dict[str, tuple[Callable[[], onnx.ModelProto], Callable[[], dict[str, Array]]]] = {
    "resnet18": (resnet18, image_inputs),
    "resnet50": (resnet50, image_inputs),
    "mobilenet_v2": (mobilenet_v2, image_inputs),
    "minilm": (minilm, token_inputs),
}
