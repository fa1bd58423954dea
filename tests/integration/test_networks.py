"""Small networks of the families that people serve, built as their exporters write them."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import GraphBuilder, assert_agrees, random_array

CLASSES = 10
WIDTH, HEADS, VOCABULARY, LONGEST = 48, 3, 100, 64


class ImageNetwork(GraphBuilder):
    def convolve(self, x, inputs, outputs, kernel=1, stride=1, groups=1):
        fan_in = inputs // groups * kernel**2
        weights = self.weight(outputs, inputs // groups, kernel, kernel, scale=fan_in**-0.5)
        bias = self.weight(outputs, scale=0.1)
        return self.node("Conv", x, weights, bias, pads=[kernel // 2] * 4, strides=[stride] * 2, group=groups)

    def normalize(self, x, channels):
        scale, shift, mean, variance = (
            self.weight(channels, scale=0.1, mean=centre) for centre in (1, 0, 0, 1)
        )
        return self.node("BatchNormalization", x, scale, shift, mean, variance)

    def classify(self, x, channels):
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        scores = self.node("Gemm", features, self.weight(CLASSES, channels), self.weight(CLASSES), transB=1)
        self.output("scores", scores, ["batch", CLASSES])
        return self.model()


def resnet():
    net = ImageNetwork()

    def block(x, inputs, outputs, stride):
        y = net.node("Relu", net.normalize(net.convolve(x, inputs, outputs, 3, stride), outputs))
        y = net.normalize(net.convolve(y, outputs, outputs, 3), outputs)
        shortcut = x if inputs == outputs else net.convolve(x, inputs, outputs, 1, stride)
        return net.node("Relu", net.node("Add", y, shortcut))

    x = net.node("Relu", net.convolve(net.input("image", ["batch", 3, "height", "width"]), 3, 16, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    return net.classify(block(block(x, 16, 16, 1), 16, 40, 2), 40)


def mobilenet():
    """One block in the style of version 2, and one with version 3's squeeze and excitation."""
    net = ImageNetwork()

    def relu6(x):
        return net.node("Clip", x, net.constant(0, np.float32), net.constant(6, np.float32))

    x = relu6(net.convolve(net.input("image", ["batch", 3, 30, 30]), 3, 24, 3, 2))
    y = relu6(net.convolve(relu6(net.convolve(x, 24, 72)), 72, 72, 3, groups=72))
    x = net.node("Add", x, net.convolve(y, 72, 24))
    y = net.node("HardSwish", net.convolve(x, 24, 24, 5, 2, groups=24))
    squeezed = net.node("Relu", net.convolve(net.node("GlobalAveragePool", y), 24, 8))
    gate = net.node("HardSigmoid", net.convolve(squeezed, 8, 24), alpha=1 / 6)
    return net.classify(net.convolve(net.node("Mul", y, gate), 24, 32), 32)


class Encoder(GraphBuilder):
    """Before opset 17, layer normalisation is exported as its arithmetic."""

    def __init__(self, opset):
        super().__init__()
        self.opset = opset

    def number(self, value):
        return self.constant(value, np.float32)

    def size(self, x, axis):
        return self.node(
            "Unsqueeze", self.node("Gather", self.node("Shape", x), self.constant(axis)), self.constant([0])
        )

    def regroup(self, x, *sizes):
        return self.node(
            "Reshape", x, self.node("Concat", self.size(x, 0), self.size(x, 1), self.constant(sizes), axis=0)
        )

    def dense(self, x, inputs, outputs):
        product = self.node("MatMul", x, self.weight(inputs, outputs, scale=inputs**-0.5))
        return self.node("Add", self.weight(outputs, scale=0.1), product)

    def normalize(self, x):
        scale, shift = self.weight(WIDTH, scale=0.1, mean=1), self.weight(WIDTH, scale=0.1)
        if self.opset >= 17:
            return self.node("LayerNormalization", x, scale, shift)
        centred = self.node("Sub", x, self.node("ReduceMean", x, axes=[-1]))
        variance = self.node("ReduceMean", self.node("Pow", centred, self.number(2)), axes=[-1])
        deviation = self.node("Sqrt", self.node("Add", variance, self.number(1e-5)))
        return self.node("Add", self.node("Mul", self.node("Div", centred, deviation), scale), shift)

    def attend(self, x, penalty):
        def heads(order):
            return self.node("Transpose", self.regroup(self.dense(x, WIDTH, WIDTH), HEADS, -1), perm=order)

        scores = self.node("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
        scores = self.node("Add", self.node("Div", scores, self.number((WIDTH / HEADS) ** 0.5)), penalty)
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=-1), heads([0, 2, 1, 3]))
        return self.dense(self.regroup(self.node("Transpose", mixed, perm=[0, 2, 1, 3]), WIDTH), WIDTH, WIDTH)

    def feed_forward(self, x):
        x = self.dense(x, WIDTH, 4 * WIDTH)
        step = self.node("Add", self.node("Erf", self.node("Div", x, self.number(2**0.5))), self.number(1))
        return self.dense(self.node("Mul", self.node("Mul", x, step), self.number(0.5)), 4 * WIDTH, WIDTH)

    def encode(self, positions_of):
        tokens, mask = (self.input(name, ["batch", "sequence"], np.int64) for name in ("tokens", "mask"))
        words = self.node("Gather", self.weight(VOCABULARY, WIDTH), tokens)
        places = self.node("Gather", self.weight(LONGEST + 1, WIDTH), positions_of(mask))
        x = self.normalize(self.node("Add", words, places))
        visible = self.node("Cast", self.node("Unsqueeze", mask, self.constant([1, 2])), to=TensorProto.FLOAT)
        penalty = self.node("Mul", self.node("Sub", self.number(1), visible), self.number(-1e30))
        for _ in range(2):
            x = self.normalize(self.node("Add", self.attend(x, penalty), x))
            x = self.normalize(self.node("Add", self.feed_forward(x), x))
        self.output("states", x, ["batch", "sequence", WIDTH])
        return self.model(self.opset)


def bert():
    """Positions are the start of a stored row."""
    net = Encoder(opset=14)
    row = net.constant([range(LONGEST)])
    return net.encode(
        lambda mask: net.node("Slice", row, net.constant([0]), net.size(mask, 1), net.constant([1]))
    )


def roberta():
    """Positions count the tokens that are not padding."""
    net = Encoder(opset=17)
    return net.encode(lambda mask: net.node("Mul", net.node("CumSum", mask, net.constant(1)), mask))


def images(batch, height, width):
    return {"image": random_array(batch, 3, height, width)}


def sentences(batch, length):
    """Each sentence has one more token of padding than the one before."""
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"tokens": random_array(batch, length, dtype=np.int64), "mask": mask.astype(np.int64)}


NETWORKS = {
    "resnet": (resnet(), [images(2, 32, 32), images(3, 45, 27), images(1, 32, 32)]),
    "mobilenet": (mobilenet(), [images(3, 30, 30), images(1, 30, 30)]),
    "bert": (bert(), [sentences(3, 21), sentences(2, LONGEST), sentences(1, 17), sentences(1, 1)]),
    "roberta": (roberta(), [sentences(2, 9), sentences(4, 33)]),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({f"{name}.onnx": model for name, (model, _) in NETWORKS.items()})


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnx_runtime_at_each_shape(daemon, name):
    model, calls = NETWORKS[name]
    for inputs in calls:
        assert_agrees(daemon.infer(name, inputs), model, inputs)


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnx_runtime_op_by_op(daemon, name):
    model, calls = NETWORKS[name]
    assert_agrees(daemon.infer(name, calls[0], fuse=False), model, calls[0])
