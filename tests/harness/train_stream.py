"""A training over raw gRPC, and the same arithmetic in NumPy."""

import queue
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import grpc
import numpy as np
import onnx
from onnx import numpy_helper
from tritonclient.utils import np_to_triton_dtype

from harness.kept import message_classes
from harness.models import Array, Arrays

PIECE_BYTES = 1000


def header(name: str, array: Array) -> dict[str, object]:
    return {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape}


def batches_request(inputs: Arrays, labels: Array, **fields: object) -> dict[str, Any]:
    headers = [header(name, array) for name, array in inputs.items()]
    return {
        "batches": {"inputs": headers, "labels": header("", labels), **fields},
        "contents": [array.tobytes() for array in (*inputs.values(), labels)],
    }


class TrainStream:
    """One Train call. Leaving a `with` cancels it."""

    def __init__(self, channel: grpc.Channel, metadata: Iterable[tuple[str, str]] = ()) -> None:
        self.requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        response = message_classes()["compute.v1.TrainResponse"]
        method = channel.stream_stream(
            "/compute.v1.Compute/Train", lambda sent: sent.SerializeToString(), response.FromString
        )
        self.call = method(iter(self.requests.get, None), metadata=tuple(metadata))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.call.cancel()
        self.requests.put(None)

    def send(self, **fields: object) -> None:
        self.requests.put(message_classes()["compute.v1.TrainRequest"](**fields))

    def receive(self) -> Any:
        return next(self.call)

    def start(self, function: str, checkpoint: bytes = b"", **settings: object) -> Self:
        self.send(start={"function": function, "checkpoint_bytes": len(checkpoint), **settings})
        for offset in range(0, len(checkpoint), PIECE_BYTES):
            self.send(checkpoint_piece=checkpoint[offset : offset + PIECE_BYTES])
        self.started = self.receive().started
        return self

    def steps(self, inputs: Arrays, labels: Array, **fields: object) -> list[Any]:
        self.send(**batches_request(inputs, labels, **fields))
        return list(self.receive().stepped.steps)

    def fetch(self, file: str = "FILE_CHECKPOINT", client_state: bytes = b"") -> bytes:
        self.send(fetch={"file": file, "client_state": client_state})
        pieces = [self.receive().piece]
        while not pieces[-1].last:
            pieces.append(self.receive().piece)
        return b"".join(piece.data for piece in pieces)

    def weights(self) -> dict[str, Array]:
        model = onnx.load_from_string(self.fetch("FILE_MODEL"))
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

    def finish(self) -> list[Any]:
        """Closes the client's side, and gives the responses that were still to come."""
        self.requests.put(None)
        return list(self.call)


def cross_entropy(logits: Array, labels: Array) -> float:
    shifted = logits - logits.max(-1, keepdims=True)
    labelled = np.take_along_axis(shifted, labels[..., None].astype(np.int64), -1)[..., 0]
    return float(np.mean(np.log(np.exp(shifted).sum(-1)) - labelled))


class NumpyTrainer:
    """Trains in f64 by finite differences: with Adam, or if it is given a momentum, with SGD."""

    def __init__(self, weights: Mapping[str, Array], rate: float, momentum: float | None = None) -> None:
        self.weights = {name: value.astype(np.float64) for name, value in weights.items()}
        self.first = {name: np.zeros(value.shape) for name, value in weights.items()}
        self.second = dict(self.first)
        self.rate, self.momentum, self.steps = rate, momentum, 0

    def _gradient(self, loss: Callable[[Arrays], float], name: str, nudge: float = 1e-6) -> Array:
        value = self.weights[name]
        nudges = nudge * np.eye(value.size).reshape(-1, *value.shape)
        rises = [
            loss(self.weights | {name: value + d}) - loss(self.weights | {name: value - d}) for d in nudges
        ]
        return np.asarray(np.reshape(rises, value.shape) / (2 * nudge))

    def _change(self, name: str, gradient: Array) -> Any:
        if self.momentum is not None:
            self.first[name] = self.momentum * self.first[name] + gradient
            return self.first[name]
        self.first[name] = 0.9 * self.first[name] + 0.1 * gradient
        self.second[name] = 0.999 * self.second[name] + 0.001 * gradient**2
        spread = np.sqrt(self.second[name] / (1 - 0.999**self.steps))
        return self.first[name] / (1 - 0.9**self.steps) / (spread + 1e-8)

    def step(self, loss: Callable[[Arrays], float]) -> float:
        """Gives the loss before the update."""
        before = loss(self.weights)
        gradients = {name: self._gradient(loss, name) for name in self.weights}
        self.steps += 1
        for name, gradient in gradients.items():
            self.weights[name] = self.weights[name] - self.rate * self._change(name, gradient)
        return before
