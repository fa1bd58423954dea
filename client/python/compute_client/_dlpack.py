"""DLPack to and from host arrays. NumPy does the work, and bfloat16 passes through it as uint16."""

import ctypes
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from compute_client._errors import InvalidArgumentError

HOST = (1, 0)  # kDLCPU, and its index
_HOST_KINDS = (1, 3, 11)  # and CUDA's and ROCm's pinned memory
_UNSIGNED, _BFLOAT = 1, 4


class _Head(ctypes.Structure):
    """How a DLManagedTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _head(capsule: object) -> _Head:
    return _Head.from_address(_capsule_pointer(capsule, b"dltensor"))


class _Offer:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST


def import_array(source: Any) -> NDArray[Any]:
    """A view of another library's array."""
    if source.__dlpack_device__()[0] not in _HOST_KINDS:
        raise InvalidArgumentError("it is in a device's memory; copy it to the host first, as with .cpu()")
    capsule = source.__dlpack__()
    head = _head(capsule)
    is_bfloat16 = (head.code, head.bits) == (_BFLOAT, 16)
    if is_bfloat16:
        head.code = _UNSIGNED
    array = np.from_dlpack(_Offer(capsule))
    return array.view(ml_dtypes.bfloat16) if is_bfloat16 else array


def export_array(array: NDArray[Any], max_version: tuple[int, int] | None) -> Any:
    """A capsule. Only the versioned kind can tell its reader that the array may be written."""
    if array.dtype == ml_dtypes.bfloat16:
        capsule = array.view(np.uint16).__dlpack__()
        _head(capsule).code = _BFLOAT
        return capsule
    if max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        return array.__dlpack__(max_version=max_version)
    return array.__dlpack__()
