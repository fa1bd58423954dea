"""System shared memory, as Triton's clients use it."""

import os
import secrets
from pathlib import Path
from typing import Any, Self

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

from harness.models import Array


class SharedObject:
    """A zeroed POSIX shared memory object, which `with` removes."""

    def __init__(self, size: int) -> None:
        self.key = f"/computed-test-{secrets.token_hex(8)}"
        self.path = Path(f"/dev/shm{self.key}")
        self.file = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.ftruncate(self.file, size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.file)
        self.path.unlink(missing_ok=True)

    def put(self, array: Array, offset: int = 0) -> None:
        os.pwrite(self.file, array.tobytes(), offset)

    def floats(self) -> Array:
        return np.frombuffer(os.pread(self.file, os.fstat(self.file).st_size, 0), np.float32)


def shared_input(name: str, like: Array, region: str, offset: int = 0, api: Any = triton) -> Any:
    tensor = api.InferInput(name, list(like.shape), np_to_triton_dtype(like.dtype))
    return tensor.set_shared_memory(region, like.nbytes, offset)


def shared_output(name: str, region: str, size: int, offset: int = 0, api: Any = triton) -> Any:
    tensor = api.InferRequestedOutput(name)
    tensor.set_shared_memory(region, size, offset)
    return tensor
