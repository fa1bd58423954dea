"""A call's inputs, attributes and options, as a ModelInferRequest."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from compute_client._arrays import Array, bytes_of, datatype_of, to_array
from compute_client._errors import InvalidArgumentError, ResourceExhaustedError
from compute_client._protocol import Message, request_for
from compute_client._reports import Signature
from compute_client._tensor import Tensor

HANDLE = "compute_handle:"
LARGEST_MESSAGE = (2 << 30) - (1 << 20)
LARGEST_THAT_DECIDES_A_SIZE = 512
PRIORITIES = ("high", "normal", "low")
FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


def name_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _priority(name: str) -> int:
    if name not in PRIORITIES:
        raise ValueError(f"expected one of {', '.join(PRIORITIES)}; got {name!r}")
    return PRIORITIES.index(name) + 1


def _microseconds(seconds: float) -> int:
    if not 0 < seconds < math.inf:
        raise ValueError(f"expected a positive number of seconds, got {seconds}")
    return math.ceil(seconds * 1e6)


def _keep(choice: bool | str | Iterable[str]) -> dict[str, object]:
    if isinstance(choice, bool):
        return {"compute_keep": choice}
    return {f"compute_keep:{name}": True for name in name_list(choice)}


# Each option's request parameters.
OPTIONS: dict[str, Callable[[Any], Mapping[str, object]]] = {
    "device": lambda device: {"device": str(device)},
    "soft_placement": lambda is_on: {"soft_placement": is_on},
    "keep": _keep,
    "grad": lambda names: {"compute_gradients": "\n".join(name_list(names))},
    "precision": lambda name: {"precision": name},
    "timeout": lambda seconds: {"timeout": _microseconds(seconds)},
    "priority": lambda name: {"priority": _priority(name)},
    "fuse": lambda is_on: {"fuse": is_on},
    "schedule": lambda text: {"compute_schedule": text},
    "place": lambda pins: {"compute_place": "\n".join(f"{glob}={to}" for glob, to in dict(pins).items())},
    "guard": lambda is_on: {"compute_guard": is_on},
    "check_numerics": lambda is_on: {"compute_check_numerics": is_on},
}


def is_option(name: str) -> bool:
    return name in OPTIONS or name == "outputs"


def build_request(
    signature: Signature, values: Mapping[str, object], options: Mapping[str, Any], only_shapes: bool = False
) -> Message:
    """`values` are inputs and attributes. The daemon judges both, since its errors say the most."""
    request = request_for("ModelInfer", model_name=signature.name)
    arrays: dict[str, Array] = {}
    for name, value in values.items():
        if name in signature.attributes:
            _set_parameter(request, name, value)
        elif name not in signature.inputs and type(value) in FIELDS:
            raise InvalidArgumentError(_unknown_name(signature, name))
        elif isinstance(value, Tensor):
            _set_parameter(request, HANDLE + name, value.handle)
        else:
            declared = signature.inputs.get(name)
            arrays[name] = to_array(value, f'input "{name}"', declared.dtype if declared else None)
    _add_inputs(request, arrays, only_shapes)
    for name, value in options.items():
        if value is not None:
            _add_option(request, name, value)
    return request


def _unknown_name(signature: Signature, name: str) -> str:
    known = ", ".join([*signature.inputs, *signature.attributes]) or "none"
    return (
        f'{signature.declared_name} has no input or attribute "{name}" (it has {known}), nor is it an option'
    )


def _set_parameter(request: Message, name: str, value: object) -> None:
    plain = value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value
    field = next((field for kind, field in FIELDS.items() if isinstance(plain, kind)), None)
    if not field:
        raise InvalidArgumentError(
            f'parameter "{name}": expected one plain value, got {type(value).__name__}'
        )
    try:
        setattr(request.parameters.add(key=name).value, field, plain)
    except ValueError as error:
        raise InvalidArgumentError(f'parameter "{name}": {error}') from None


def _add_inputs(request: Message, arrays: Mapping[str, Array], only_shapes: bool) -> None:
    total = sum(array.nbytes for array in arrays.values())
    if total > LARGEST_MESSAGE and not only_shapes:
        raise ResourceExhaustedError(f"{total} bytes do not fit in one request; send large inputs with put()")
    for name, array in arrays.items():
        request.inputs.add(name=name, datatype=datatype_of(array), shape=array.shape)
        is_left_out = only_shapes and array.nbytes > LARGEST_THAT_DECIDES_A_SIZE
        request.raw_input_contents.append(b"" if is_left_out else bytes(bytes_of(array)))


def _add_option(request: Message, option: str, value: Any) -> None:
    try:
        if option == "outputs":
            for name in name_list(value):
                request.outputs.add(name=name)
        else:
            for name, setting in OPTIONS[option](value).items():
                _set_parameter(request, name, setting)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{option}: {error}") from None
