"""Sends a file of functions, and after a model, its external files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from google.protobuf.message import DecodeError

from compute_client._channel import PART_BYTES, Channel
from compute_client._errors import InvalidArgumentError
from compute_client._protocol import Message, message_class, request_for
from compute_client._reports import Signature, read_signature


class SerialisableModel(Protocol):
    """Such as onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | SerialisableModel


@dataclass(frozen=True)
class File:
    name: str
    data: bytes
    folder: Path | None = None  # of its external files


def read_file(file: Model, name: str | None) -> File:
    """`name` stands for a path's stem, and a model in memory needs one."""
    if isinstance(file, str | os.PathLike):
        path = Path(file)
        ending = path.suffix.lower()
        if ending not in (".onnx", ".op"):
            got = str(file)[:100]
            raise InvalidArgumentError(
                f"expected NAME.onnx, NAME.op, or an op's text as source=; got {got!r}"
            )
        return File((name or path.stem) + ending, path.read_bytes(), path.parent)
    if not name:
        raise InvalidArgumentError('a model in memory needs a name, as in load(model, name="mine")')
    return File(f"{name}.onnx", file if isinstance(file, bytes) else file.SerializeToString())


def upload(channel: Channel, file: File, temporary: bool) -> list[Signature]:
    # Each is judged now, so that gigabytes are not sent for nothing.
    externals = {location: external_path(file, location) for location in _external_locations(file)}

    digest = sha256(file.data).digest()  # by which a checkpoint knows its model

    def parts() -> Iterator[Message]:
        nonlocal digest
        yield request_for("Upload", file_name=file.name, temporary=temporary)
        for offset in range(0, len(file.data), PART_BYTES):
            yield request_for("Upload", data=file.data[offset : offset + PART_BYTES])
        for location, path in externals.items():
            yield request_for("Upload", external_file=location)
            contents = sha256()
            with path.open("rb") as source:
                while data := source.read(PART_BYTES):
                    contents.update(data)
                    yield request_for("Upload", data=data)
            digest = sha256(digest + contents.digest()).digest()

    functions = channel.send("Upload", parts()).functions
    return [read_signature(function, digest.hex()) for function in functions]


def external_path(file: File, location: str) -> Path:
    """A model may come from anyone, so it may name only regular files under its own folder."""
    if not file.folder:
        raise InvalidArgumentError(f"{file.name} has weights in {location}; give the model's path")
    path = Path(os.path.realpath(file.folder / location.replace("\0", "?")))
    is_relative = not location.startswith("/") and ".." not in location.split("/")
    if not is_relative or not path.is_relative_to(file.folder.resolve()):
        fault = "leads out of the model's folder; put the file itself there"
    elif not path.is_file():
        fault = "is not a regular file" if path.exists() else "is not in the model's folder"
    else:
        return path
    raise InvalidArgumentError(f"{file.name}: its external file {location} {fault}")


def _external_locations(file: File) -> list[str]:
    if not file.name.endswith(".onnx") or b"location" not in file.data:
        return []
    try:
        model = message_class("onnx.Model").FromString(file.data)
    except DecodeError:
        return []  # the daemon says what is wrong with it
    entries = (entry for tensor in _tensors_in(model) if tensor.is_external for entry in tensor.external_data)
    locations = {os.fsdecode(entry.value) for entry in entries if entry.key == "location"}
    return sorted(locations - {""})


def _tensors_in(message: Message) -> Iterator[Message]:
    if message.DESCRIPTOR.name == "Tensor":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(child)
