"""Examples and their labels. They are checked here, since a refusal by the daemon would end the training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from compute_client._arrays import Array, Data, bytes_of, datatype_of, is_floating, to_array
from compute_client._errors import InvalidArgumentError
from compute_client._protocol import Message, request_for
from compute_client._reports import Parameter, Signature

Inputs = Data | Mapping[str, Data]


@dataclass(frozen=True)
class Examples:
    inputs: dict[str, Array]  # in the model's order
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def columns(self) -> list[Array]:
        return [*self.inputs.values(), self.labels]

    def request(self, rows: Array, **settings: object) -> Message:
        def header(array: Array) -> dict[str, object]:
            return {"datatype": datatype_of(array), "shape": (len(rows), *array.shape[1:])}

        inputs = [{"name": name, **header(array)} for name, array in self.inputs.items()]
        batches = {"inputs": inputs, "labels": header(self.labels), **settings}
        return request_for(
            "Train", batches=batches, contents=[bytes(bytes_of(c[rows])) for c in self.columns]
        )

    def first_not_finite(self, rows: Iterable[int]) -> int | None:
        floats = [column for column in self.columns if is_floating(column.dtype)]
        return next(
            (row for row in rows if not all(np.isfinite(column[row]).all() for column in floats)), None
        )


def check_examples(signature: Signature, inputs: Inputs, labels: Data, has_classes: bool) -> Examples:
    named = inputs if isinstance(inputs, Mapping) else dict.fromkeys(list(signature.inputs)[:1], inputs)
    if named.keys() != signature.inputs.keys():
        raise InvalidArgumentError(f"expected a dict of {list(signature.inputs)}, got {list(named)}")
    arrays = {
        name: _fit(named[name], declared, f'input "{name}"') for name, declared in signature.inputs.items()
    }
    output = next(iter(signature.outputs.values()))
    targets = Parameter(output.name, np.dtype(np.float32), output.shape)
    examples = Examples(
        arrays, _fit_classes(labels, output) if has_classes else _fit(labels, targets, "labels")
    )
    for name, array in arrays.items():
        if len(array) != len(examples):
            raise InvalidArgumentError(
                f'input "{name}" has {len(array)} rows, but labels have {len(examples)}'
            )
    return examples


def _describe(dtype: np.dtype[Any], shape: Iterable[int | str | None] | None) -> str:
    sizes = ["..."] if shape is None else ["any" if size is None else str(size) for size in shape]
    return f"{dtype}[{', '.join(sizes)}]"


def _fit(data: Data, declared: Parameter, what: str) -> Array:
    array = to_array(data, what, declared.dtype)
    dtype = array.dtype if declared.dtype is None else declared.dtype
    shape = array.shape if declared.shape is None else declared.shape
    sizes = zip(array.shape[1:], shape[1:], strict=False)
    is_shaped = array.ndim == len(shape) and all(
        got == size or not isinstance(size, int) for got, size in sizes
    )
    got = _describe(array.dtype, array.shape)
    if array.dtype.name != dtype.name or not is_shaped:
        raise InvalidArgumentError(f"{what}: expected {_describe(dtype, declared.shape)}, got {got}")
    if array.ndim == 0 or array.size == 0:
        raise InvalidArgumentError(f"{what}: expected a row for each example, got {got}")
    return array


def _fit_classes(data: Data, logits: Parameter) -> Array:
    shape, classes = (logits.shape[:-1], logits.shape[-1]) if logits.shape else (None, None)
    labels = _fit(data, Parameter(logits.name, None, shape), "labels")
    if labels.dtype.kind not in "iu":
        raise InvalidArgumentError(
            f'labels: expected class numbers, got {labels.dtype}; targets need loss="mse"'
        )
    is_outside = (labels < 0) | (labels >= classes) if isinstance(classes, int) else labels < 0
    if is_outside.any():
        place = tuple(np.argwhere(is_outside)[0])
        highest = f" to {classes - 1}" if isinstance(classes, int) else ""
        raise InvalidArgumentError(
            f"labels: row {place[0]} holds {labels[place]}; expected a class number from 0{highest}"
        )
    return labels
