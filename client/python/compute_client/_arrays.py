"""Arrays to and from the wire's types and bytes, which are row-major and little-endian."""

from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from compute_client._dlpack import import_array
from compute_client._errors import InvalidArgumentError


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = NDArray[Any]
Data: TypeAlias = ArrayLike | SupportsDLPack

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(np.bool_),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}
_DATATYPES = {dtype.name: datatype for datatype, dtype in DTYPES.items()}


def is_floating(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def to_array(data: Any, what: str, wanted: np.dtype[Any] | None = None) -> Array:
    """An array keeps its type. Python's own numbers and lists take `wanted`, unless that drops a fraction."""
    try:
        array = _convert(data, wanted)
    except (BufferError, OverflowError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{what}: {error}") from error
    if array.dtype.name not in _DATATYPES:
        raise InvalidArgumentError(f"{what}: expected one of {', '.join(_DATATYPES)}; got {array.dtype}")
    return array


def _convert(data: Any, wanted: np.dtype[Any] | None) -> Array:
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        return import_array(data)
    array = np.asarray(data)
    if wanted is None or type(data) not in (list, tuple, range, int, float):
        return array
    if array.size == 0 or (array.dtype.kind in "iuf" and is_floating(wanted)):
        return array.astype(wanted)
    if array.dtype.kind in "iu" and wanted.kind in "iu":
        if not np.array_equal(array.astype(wanted), array):
            raise OverflowError(f"a value does not fit in {wanted}")
        return array.astype(wanted)
    return array


def datatype_of(array: Array) -> str:
    return _DATATYPES[array.dtype.name]


def bytes_of(array: Array) -> memoryview:
    """No copy, if the array is laid out as the wire wants."""
    dense = np.ascontiguousarray(array, DTYPES[datatype_of(array)])
    return dense.reshape(-1).view(np.uint8).data


def from_bytes(datatype: str, shape: Iterable[int], data: bytes) -> Array:
    """A copy, so that it may be written."""
    return np.frombuffer(data, DTYPES[datatype]).reshape(tuple(shape)).copy()
