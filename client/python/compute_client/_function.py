"""Functions, which are ONNX models or ops, and the files that define them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from compute_client._arrays import Data, is_floating, to_array
from compute_client._errors import InvalidArgumentError, NotFoundError
from compute_client._outputs import Outputs, read_outputs
from compute_client._protocol import Message
from compute_client._reports import Benchmark, Device, Parameter, Signature, read_benchmark
from compute_client._request import build_request, is_option, name_list
from compute_client._session import Session
from compute_client._tensor import Tensor
from compute_client._training.method import check_method, check_positive
from compute_client._training.state import State
from compute_client._training.trainer import Trainer

STAGES = ("graph", "schedule", "loops", "source")
FORMATS = ("text", "dot")


def _choice(what: str, name: str, choices: Sequence[str]) -> str:
    """The enumerator's name."""
    if name not in choices:
        raise InvalidArgumentError(f"{what}: expected one of {', '.join(choices)}; got {name!r}")
    return f"{what}_{name}".upper()


class Function:
    """A model or an op on the daemon.

    Each method takes a mapping of inputs, and attributes and options as keywords. The options are `device`,
    `soft_placement`, `keep`, `outputs`, `grad`, `precision`, `timeout`, `priority`, `fuse`, `schedule`,
    `place`, `guard` and `check_numerics`. An attribute may also go in the mapping, whatever its name.
    """

    def __init__(self, session: Session, *signatures: Signature) -> None:
        self._session = session
        self._signatures = {signature.declared_name: signature for signature in signatures}

    @property
    def _signature(self) -> Signature:
        if len(self._signatures) != 1:
            names = ", ".join(self._signatures) or "no function"
            raise InvalidArgumentError(f'the file defines {names}; pick one function, with ["NAME"]')
        return next(iter(self._signatures.values()))

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def inputs(self) -> Mapping[str, Parameter]:
        return self._signature.inputs

    @property
    def outputs(self) -> Mapping[str, Parameter]:
        return self._signature.outputs

    @property
    def attributes(self) -> Mapping[str, bool | int | float | None]:
        """An op's, with their defaults. One that must be given has None."""
        return self._signature.attributes

    def __call__(self, /, *inputs: Data, **named: Any) -> Any:
        """Like `run`, with inputs in order or by name. Inputs and attributes hide options of their names."""
        if len(inputs) > len(self.inputs):
            raise InvalidArgumentError(f"{self!r} takes {len(self.inputs)} inputs, got {len(inputs)}")
        values = dict(zip(self.inputs, inputs, strict=False))
        for name in [*self.inputs, *self.attributes]:
            if name in named and name not in values:
                values[name] = named.pop(name)
        return self.run(values, **named)

    def run(self, inputs: Mapping[str, Data], /, **named: Any) -> Any:
        """Gives the one output, or `Outputs` if there are more. Each is an array, or a `Tensor` if kept."""
        outputs = self._infer(inputs, named)
        return next(iter(outputs.values())) if len(outputs) == 1 else Outputs(outputs)

    def gradients(
        self, inputs: Mapping[str, Data], names: str | Iterable[str] | None = None, /, **named: Any
    ) -> dict[str, Any]:
        """Of the sum of the first output, for some inputs or weights, or by default for all float inputs."""
        wanted = self._floating_inputs(inputs) if names is None else name_list(names)
        if not wanted:
            raise InvalidArgumentError("name the inputs or weights to take gradients for")
        outputs = [f"{name}.grad" for name in wanted]
        results = self._infer(inputs, {**named, "grad": wanted, "outputs": outputs})
        return dict(zip(wanted, results.values(), strict=True))

    def explain(
        self,
        inputs: Mapping[str, Data],
        /,
        *,
        stage: Literal["graph", "schedule", "loops", "source"] = "schedule",
        target: str = "",
        compile: bool = False,
        format: Literal["text", "dot"] = "text",
        **named: Any,
    ) -> str:
        """One stage of the call's compilation. Of a large input, only the type and the shape are read."""
        response = self._session.channel.ask(
            "Explain",
            call=self._request(inputs, named, only_shapes=True),
            stage=_choice("stage", stage, STAGES),
            format=_choice("format", format, FORMATS),
            target=target,
            compile=compile,
        )
        return str(response.text, "utf-8", "replace")

    def bench(
        self, inputs: Mapping[str, Data], /, *, runs: int = 400, profile: bool = False, **named: Any
    ) -> Benchmark:
        """Times the call on its device, after one run to warm up. `profile` also times each kernel."""
        if not 0 < runs < 1 << 32:
            raise InvalidArgumentError(f"runs: expected a positive count, got {runs}")
        call = self._request(inputs, named)
        return read_benchmark(self._session.channel.ask("Bench", call=call, runs=runs, profile=profile))

    def trainer(
        self,
        *,
        optimizer: Literal["adam", "sgd"] = "adam",
        loss: Literal["cross_entropy", "mse"] = "cross_entropy",
        learning_rate: float = 0.001,
        momentum: float | None = None,
        seed: int = 0,
        precision: Literal["f32", "mixed"] = "f32",
        devices: str | Device | Iterable[str | Device] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
    ) -> Trainer:
        """Starts to train a copy of this model's weights. The function itself does not change.

        It resumes from `checkpoint` if that file exists, and `Trainer.fit` keeps the file up to date.
        """
        method = check_method(optimizer, loss, learning_rate, momentum, seed, precision)
        every = None if checkpoint_every is None else check_positive("checkpoint_every", checkpoint_every)
        chosen = devices if isinstance(devices, Iterable) else self._session.choose_device(devices)
        names = chosen.split(",") if isinstance(chosen, str) else map(str, chosen)
        start = {"function": self.name, "devices": list(filter(None, names)), **method.start_fields()}
        path = Path(checkpoint).absolute() if checkpoint else None
        return Trainer(State(self._session, start, path, every), self._signature, method)

    def __repr__(self) -> str:
        return f"<Function {self._signature.declared_name}({', '.join([*self.inputs, *self.attributes])})>"

    def _floating_inputs(self, inputs: Mapping[str, Data]) -> list[str]:
        def is_float(name: str, value: Data) -> bool:
            array = value if isinstance(value, Tensor) else to_array(value, name, self.inputs[name].dtype)
            return is_floating(array.dtype)

        return [name for name in self.inputs if name in inputs and is_float(name, inputs[name])]

    def _request(
        self, inputs: Mapping[str, Data], named: dict[str, Any], only_shapes: bool = False
    ) -> Message:
        if not isinstance(inputs, Mapping):
            raise InvalidArgumentError(f"expected a dict of inputs by name, got {type(inputs).__name__}")
        options = {name: value for name, value in named.items() if is_option(name)}
        options["device"] = self._session.choose_device(options.get("device")) or None
        values = {name: value for name, value in named.items() if not is_option(name)}
        if twice := values.keys() & inputs.keys():
            raise InvalidArgumentError(f'"{min(twice)}" is given twice')
        return build_request(self._signature, {**inputs, **values}, options, only_shapes)

    def _infer(self, inputs: Mapping[str, Data], named: dict[str, Any]) -> dict[str, Any]:
        request = self._request(inputs, named)
        self._session.leases.free_dropped()
        return read_outputs(self._session, self._session.channel.call("ModelInfer", request))


class Module(Function):
    """The functions of one file, by name. A file with one function, as a model is, is that function too."""

    def __getitem__(self, name: str) -> Function:
        if name not in self._signatures:
            raise NotFoundError(f'the file has no function "{name}" (it has {", ".join(self) or "none"})')
        return Function(self._session, self._signatures[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return super().__repr__() if len(self) == 1 else f"<Module of {', '.join(self) or 'no function'}>"
