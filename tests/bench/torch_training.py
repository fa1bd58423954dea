"""PyTorch's side of `make bench-training`, which runs it in the exporters' environment.

For each line that it reads, it trains an epoch from the model's weights, and prints its seconds and loss.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional

Weights = Mapping[str, Any]


def dense(x: Any, weights: Weights, layer: int) -> Any:
    return torch.addmm(weights[f"b{layer}"], x, weights[f"w{layer}"])


def mlp(x: Any, weights: Weights) -> Any:
    return dense(dense(x.flatten(1), weights, 1).relu(), weights, 2)


def cnn(x: Any, weights: Weights) -> Any:
    for layer in (1, 2):
        x = functional.conv2d(x, weights[f"w{layer}"], weights[f"b{layer}"], padding=2)
        x = functional.max_pool2d(x.relu(), 2)
    return dense(functional.dropout(dense(x.flatten(1), weights, 3).relu(), 0.5), weights, 4)


def epoch(
    forward: Callable[[Any, Weights], Any],
    weights: Weights,
    images: Any,
    labels: Any,
    batch: int,
    rate: float,
) -> tuple[float, float]:
    """Batches are cut from tensors in memory, which is faster than a DataLoader."""
    optimizer = torch.optim.Adam(weights.values(), rate)
    total = 0.0
    start = time.perf_counter()
    for rows in torch.randperm(len(labels)).split(batch):
        optimizer.zero_grad()
        loss = functional.cross_entropy(forward(images[rows], weights), labels[rows])
        loss.backward()
        optimizer.step()
        total += loss.item() * len(rows)
    return time.perf_counter() - start, total / len(labels)


def main() -> None:
    name, batch, rate = sys.argv[1:]
    torch.set_flush_denormal(True)  # as we do
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    images, labels = (torch.from_numpy(np.load(f"{part}.npy")) for part in ("images", "labels"))
    arrays = {each.name: numpy_helper.to_array(each) for each in onnx.load(f"{name}.onnx").graph.initializer}
    for _ in sys.stdin:
        weights = {
            key: torch.tensor(array, requires_grad=True) for key, array in arrays.items() if array.ndim
        }
        forward = {"mlp": mlp, "cnn": cnn}[name]
        print(*epoch(forward, weights, images, labels, int(batch), float(rate)), flush=True)


if __name__ == "__main__":
    main()
