"""Trains a classifier of MNIST's digits, and saves it as an ONNX model. It needs the onnx package too.

    python mnist.py mlp FOLDER
    python mnist.py cnn FOLDER --epochs 10 --precision mixed

FOLDER holds train-images-idx3-ubyte and MNIST's three other files, with or without .gz.
"""

import argparse
import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import compute_client

MLP = """
flat = Flatten(x)
sums = Gemm(flat, w1, b1)
hidden = Relu(sums)
logits = Gemm(hidden, w2, b2)
"""
CNN = """
c1 = Conv<pads = [2, 2, 2, 2]>(x, w1, b1)
r1 = Relu(c1)
p1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
c2 = Conv<pads = [2, 2, 2, 2]>(p1, w2, b2)
r2 = Relu(c2)
p2 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r2)
flat = Flatten(p2)
sums = Gemm(flat, w3, b3)
hidden = Relu(sums)
ratio = Constant<value = float {0.5}>()
thinned = Dropout(hidden, ratio)
logits = Gemm(thinned, w4, b4)
"""
NETWORKS: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "mlp": (MLP, [(784, 128), (128, 10)]),
    "cnn": (CNN, [(16, 1, 5, 5), (32, 16, 5, 5), (32 * 7 * 7, 256), (256, 10)]),
}


def untrained(network: str) -> onnx.ModelProto:
    nodes, shapes = NETWORKS[network]
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> {network} '
        f"(float[n, 1, 28, 28] x) => (float[n, 10] logits) {{ {nodes} }}"
    )
    generator = np.random.default_rng(0)
    for layer, shape in enumerate(shapes, 1):
        outputs = shape[0] if len(shape) == 4 else shape[1]
        weights = generator.normal(0, math.sqrt(2 * outputs / math.prod(shape)), shape)
        for name, value in ((f"w{layer}", weights), (f"b{layer}", np.zeros(outputs))):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype(np.float32), name))
    return model


def read_idx(path: Path) -> NDArray[np.uint8]:
    data = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_digits(folder: Path, part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    images = read_idx(folder / f"{part}-images-idx3-ubyte")
    return images[:, None] / np.float32(255), read_idx(folder / f"{part}-labels-idx1-ubyte")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--precision", choices=["f32", "mixed"], default="f32")
    parser.add_argument("--output", default="digits.onnx")
    arguments = parser.parse_args()

    images, labels = read_digits(arguments.folder, "train")
    test = read_digits(arguments.folder, "t10k")
    model = compute_client.connect().load(untrained(arguments.network), name=f"mnist_{arguments.network}")
    with model.trainer(learning_rate=0.001, precision=arguments.precision) as trainer:
        trainer.fit(images, labels, epochs=arguments.epochs, batch_size=32, test=test, on_epoch=print)
        trainer.save(arguments.output)


if __name__ == "__main__":
    main()
