"""A call's results."""

import keyword
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, SupportsIndex

from compute_client._arrays import Array, from_bytes
from compute_client._protocol import Message, parameter_values
from compute_client._request import HANDLE
from compute_client._session import Session
from compute_client._tensor import Tensor


def _field_names(names: list[str]) -> tuple[str, ...]:
    """An output whose name will do as a field keeps it. The others give way."""
    fields: list[str] = []
    for name in names:
        field = re.sub(r"\W", "_", name)
        if not field.isidentifier() or field.startswith("_"):
            field = f"output_{field}"
        while keyword.iskeyword(field) or field in fields or (field != name and field in names):
            field += "_"
        fields.append(field)
    return tuple(fields)


class Outputs(tuple[Any, ...]):
    """A named tuple of arrays or tensors. The output "x.grad" is both `.x_grad` and `["x.grad"]`."""

    _named: dict[str, Any]
    _fields: tuple[str, ...]

    def __new__(cls, named: Mapping[str, Any]) -> "Outputs":
        self = super().__new__(cls, named.values())
        self._named, self._fields = dict(named), _field_names(list(named))
        vars(self).update(zip(self._fields, self, strict=True))
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self._named,)

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        return self._named[key] if isinstance(key, str) else super().__getitem__(key)

    def _asdict(self) -> dict[str, Any]:
        """By the outputs' own names."""
        return dict(self._named)

    def __repr__(self) -> str:
        return f"Outputs({', '.join(f'{name}={getattr(self, name)!r}' for name in self._fields)})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def read_outputs(session: Session, response: Message) -> dict[str, Array | Tensor]:
    told = parameter_values(response.parameters)
    outputs: dict[str, Array | Tensor] = {}
    for header, data in zip(response.outputs, response.raw_output_contents, strict=True):
        if handle := told.get(HANDLE + header.name):
            outputs[header.name] = Tensor(
                session, header, handle, told["device"], told["compute_lease_seconds"]
            )
        else:
            outputs[header.name] = from_bytes(header.datatype, header.shape, data)
    return outputs
