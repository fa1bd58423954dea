"""Tensors that stay on a device between calls."""

import math
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from compute_client._arrays import DTYPES, Array, bytes_of, datatype_of
from compute_client._channel import PART_BYTES
from compute_client._dlpack import HOST, export_array
from compute_client._errors import InternalError
from compute_client._protocol import Message, request_for
from compute_client._session import Session

GET_BYTES = 4 << 20


class Tensor:
    """An array on a device, which never changes. `Client.put` and a call with `keep=True` make them.

    It lasts until `free`, the end of its `with` block or its last reference, or the client's closing.
    """

    def __init__(self, session: Session, header: Message, handle: str, device: str, lease: float) -> None:
        self.shape: tuple[int, ...] = tuple(header.shape)
        self.dtype: np.dtype[Any] = DTYPES[header.datatype]
        self.device = device
        self.handle = handle
        self._session = session
        session.leases.add(handle, lease)
        weakref.finalize(self, session.leases.drop, handle).atexit = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def numpy(self) -> Array:
        """A copy in this process."""
        data = np.empty(self.nbytes, np.uint8)
        for offset in range(0, max(data.size, 1), GET_BYTES):
            got = self._session.channel.ask(
                "GetTensor", handle=self.handle, offset=offset, max_bytes=GET_BYTES
            )
            part, place = np.frombuffer(got.data, np.uint8), data[offset : offset + GET_BYTES]
            if part.size != place.size:
                raise InternalError(f"the reply has {part.size} bytes, where {place.size} were asked for")
            place[:] = part
        return data.view(self.dtype).reshape(self.shape)

    def free(self) -> None:
        """Gives its memory back. Freeing it again does nothing."""
        self._session.leases.free(self.handle)

    def __enter__(self) -> "Tensor":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a tensor on {self.device} cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False or dl_device not in (None, HOST):
            raise BufferError(f"a tensor on {self.device} can only be copied, and only to the host")
        return export_array(self.numpy(), max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Where the copy will be. The tensor itself is in another process."""
        return HOST

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tensor cannot be copied or pickled; use its numpy()")

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype}{list(self.shape)} on {self.device}>"


def put_tensor(session: Session, array: Array, device: str) -> Tensor:
    def parts() -> Iterator[Message]:
        yield request_for("PutTensor", datatype=datatype_of(array), shape=array.shape, device=device)
        data = bytes_of(array)
        for offset in range(0, len(data), PART_BYTES):
            yield request_for("PutTensor", data=bytes(data[offset : offset + PART_BYTES]))

    session.leases.free_dropped()
    response = session.channel.send("PutTensor", parts())
    kept = response.tensor
    return Tensor(session, kept, kept.handle, kept.device, response.lease_seconds)
