"""What the daemon tells, as plain records. Their fields are those of proto/compute.proto."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from compute_client._arrays import DTYPES
from compute_client._protocol import Message, parameter_values

Record = TypeVar("Record")


@dataclass(frozen=True)
class Device:
    """One of the caller's devices. It serves wherever a device's name does."""

    name: str
    backend: str
    state: str
    reason: str
    description: str
    memory_total: int
    memory_used: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Parameter:
    """A function's input or output."""

    name: str
    dtype: np.dtype[Any] | None
    """None where an op takes several."""
    shape: tuple[int | str | None, ...] | None
    """Each size is a number, a name, or None for any. The whole is None where any rank will do."""


@dataclass(frozen=True)
class Signature:
    name: str
    declared_name: str
    kind: str
    state: str
    reason: str
    inputs: Mapping[str, Parameter]
    outputs: Mapping[str, Parameter]
    attributes: Mapping[str, bool | int | float | None]
    digest: str | None  # of its files, if this client uploaded them


@dataclass(frozen=True)
class Launch:
    """One kernel of a profile."""

    stage: str
    nodes: tuple[str, ...]
    device: str
    calls: int
    median_ms: float
    share: float
    gflops: float
    gb_per_second: float
    bound_by: str
    fraction_of_limit: float


@dataclass(frozen=True)
class Benchmark:
    """How long a call held its device, without the transport."""

    device: str
    runs: int
    launches: int
    median_ms: float
    min_ms: float
    mean_ms: float
    max_ms: float
    profile: tuple[Launch, ...]


def read_record(kind: type[Record], message: Message, **converted: object) -> Record:
    described: Any = kind
    names = (field.name for field in fields(described) if field.name not in converted)
    return kind(**{name: getattr(message, name) for name in names}, **converted)


def read_benchmark(message: Message) -> Benchmark:
    profile = tuple(read_record(Launch, launch, nodes=tuple(launch.nodes)) for launch in message.profile)
    return read_record(Benchmark, message, profile=profile)


def _read_parameter(message: Message) -> Parameter:
    sizes = zip(message.shape, message.size_names, strict=True)
    shape = None if message.any_rank else tuple(size if size >= 0 else name or None for size, name in sizes)
    return Parameter(message.name, DTYPES.get(message.datatype), shape)


def read_signature(message: Message, digest: str | None = None) -> Signature:
    return read_record(
        Signature,
        message,
        inputs={tensor.name: _read_parameter(tensor) for tensor in message.inputs},
        outputs={tensor.name: _read_parameter(tensor) for tensor in message.outputs},
        attributes=parameter_values(message.attributes),
        digest=digest,
    )
