"""The Python client of computed: NumPy in and out.

client = compute_client.connect()
scores = client.load("model.onnx")(image)
"""

from compute_client._client import Client, connect
from compute_client._errors import (
    CancelledError,
    ComputeError,
    DeadlineExceededError,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from compute_client._function import Function, Module
from compute_client._outputs import Outputs
from compute_client._reports import Benchmark, Device, Launch, Parameter
from compute_client._tensor import Tensor
from compute_client._training.results import Epoch, Metrics
from compute_client._training.trainer import Trainer

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "CancelledError",
    "Client",
    "ComputeError",
    "DeadlineExceededError",
    "Device",
    "Epoch",
    "FailedPreconditionError",
    "Function",
    "InternalError",
    "InvalidArgumentError",
    "Launch",
    "Metrics",
    "Module",
    "NotFoundError",
    "Outputs",
    "Parameter",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Tensor",
    "Trainer",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "connect",
]
