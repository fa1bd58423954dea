"""Connecting, and what a connection offers."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from numpy.typing import DTypeLike

from compute_client._arrays import Data, to_array
from compute_client._errors import InvalidArgumentError
from compute_client._function import Function, Module
from compute_client._reports import Device, read_record, read_signature
from compute_client._request import name_list
from compute_client._session import Session
from compute_client._settings import resolve_settings
from compute_client._tensor import Tensor, put_tensor
from compute_client._upload import File, Model, read_file, upload


class Client:
    """A connection to a daemon, from `connect`. Threads may share one."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def address(self) -> str:
        return self._session.channel.address

    def devices(self) -> list[Device]:
        return [read_record(Device, device) for device in self._session.channel.ask("ListDevices").devices]

    @contextmanager
    def device(self, device: str | Device | None) -> Iterator[None]:
        """Inside, this thread or task works on that device, such as "cuda:0". None lets the daemon choose."""
        outer = self._session.device.set(str(device) if device else None)
        try:
            yield
        finally:
            self._session.device.reset(outer)

    def load(
        self,
        file: Model | None = None,
        *,
        source: str | None = None,
        name: str | None = None,
        temporary: bool = False,
    ) -> Module:
        """Uploads NAME.onnx, NAME.op, a model in memory, or the text of ops, for this client alone.

        It replaces the client's functions of the same names, and the daemon stores it. A `temporary` one
        replaces nothing, and goes when it has been unused for 10 minutes.
        """
        if file is not None and source is None:
            chosen = read_file(file, name)
        elif source is not None and file is None:
            chosen = File(f"{name or 'source'}.op", source.encode())
        else:
            raise InvalidArgumentError("give either a file or source=")
        signatures = upload(self._session.channel, chosen, temporary)
        return Module(self._session, *(each for each in signatures if each.kind != "schedules"))

    def unload(self, function: str | Function) -> None:
        """Removes an upload."""
        self._session.channel.ask("Unload", name=function if isinstance(function, str) else function.name)

    def function(self, name: str) -> Function:
        """One that the daemon has already: built in, public, or an earlier upload."""
        if not name:
            raise InvalidArgumentError("a function's name cannot be empty")
        (described,) = self._session.channel.ask("ListFunctions", name=name).functions
        if described.state == "failed":
            self._session.channel.ask(
                "ModelMetadata", name=name
            )  # which fails with the reason and its status
        return Function(self._session, read_signature(described))

    def functions(self) -> list[str]:
        """The names of those that can be called."""
        listed = self._session.channel.ask("ListFunctions").functions
        return [each.name for each in listed if each.state == "ready" and each.kind != "schedules"]

    def put(
        self, data: Data, dtype: DTypeLike | None = None, *, device: str | Device | None = None
    ) -> Tensor:
        """Copies an array to a device, where calls can use it again and again."""
        array = to_array(data, "put")
        if dtype is not None:
            array = to_array(array.astype(dtype, copy=False), "put")
        return put_tensor(self._session, array, self._session.choose_device(device))

    def close(self) -> None:
        """Frees this connection's tensors, and ends its calls. The program's exit does so too."""
        self._session.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self.address}>"


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    ca: str | os.PathLike[str] | None = None,
    cert: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    insecure: bool | None = None,
    visible_devices: str | Iterable[str] | None = None,
) -> Client:
    """A client of the daemon at unix:PATH, HOST:PORT or tls://HOST:PORT. Its first call dials.

    What is not given comes from the environment, then ~/.config/computed/client.yaml, as for computectl.
    """
    given = {
        "address": address,
        "token": token,
        "ca": os.fspath(ca or ""),
        "cert": os.fspath(cert or ""),
        "key": os.fspath(key or ""),
        "insecure": None if insecure is None else str(insecure),
        "visible_devices": None if visible_devices is None else ",".join(name_list(visible_devices)),
    }
    return Client(Session(resolve_settings(given)))
