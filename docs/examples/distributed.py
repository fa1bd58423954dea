"""Trains on several machines. Each rank's daemon takes gradients, and torch.distributed averages them.

On each machine, beside its own daemon:

    torchrun --nnodes 2 --node-rank RANK --master-addr HOST distributed.py data.npz trained.npz

data.npz holds `x`, of f32[rows, features], and `y`, of f32[rows].
"""

import argparse

import numpy as np
import torch
import torch.distributed as dist

import compute_client

HIDDEN = 16
SOURCE = """
op squared_error(x: f32[n, d], y: f32[n], w: f32[d, h], b: f32[h], v: f32[h]) -> (loss: f32[]) {
  hidden[i < n, j < h] = tanh(sum[k < d](x[i, k] * w[k, j]) + b[j])
  error[i < n] = sum[j < h](hidden[i, j] * v[j]) - y[i]
  loss[] = sum[i < n](error[i] * error[i])
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    arguments = parser.parse_args()

    dist.init_process_group("gloo", init_method=arguments.init_method)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    client = compute_client.connect()
    squared_error = client.load(source=SOURCE, temporary=True)

    data = np.load(arguments.data)
    rows, features = data["x"].shape
    share = {name: client.put(data[name][rank::ranks]) for name in ("x", "y")}  # sent only once

    torch.manual_seed(0)  # so that every rank starts alike
    weights = {"w": torch.randn(features, HIDDEN) / 4, "b": torch.zeros(HIDDEN), "v": torch.randn(HIDDEN) / 4}
    optimizer = torch.optim.SGD(weights.values(), lr=0.05, momentum=0.9)

    for step in range(arguments.steps):
        outputs = squared_error.run(share | weights, grad=list(weights))
        loss, *gradients = totals = [torch.from_dlpack(output) for output in outputs]
        for total in totals:
            dist.all_reduce(total)
            total /= rows  # the mean over all rows, however they were divided
        for weight, gradient in zip(weights.values(), gradients, strict=True):
            weight.grad = gradient
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss:.5f}")

    if rank == 0:
        np.savez(arguments.output, **weights)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
