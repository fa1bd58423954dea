"""Pieces of model repositories in Triton's layout."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from harness.daemon import Daemon
from harness.models import parse_model


def times(factor: float, shape: str = "[n]") -> onnx.ModelProto:
    """y = factor * x, with the factor as a weight."""
    return parse_model(f"(float{shape} x) => (float{shape} y) {{ y = Mul(x, w) }}", {"w": np.float32(factor)})


def tensor(role: str, name: str, dims: Sequence[int], more: str = "", data_type: str = "FP32") -> str:
    return f'{role} {{ name: "{name}" data_type: TYPE_{data_type} dims: {list(dims)} {more} }}\n'


def step(model: str, inputs: Mapping[str, str], outputs: Mapping[str, str], version: int = -1) -> str:
    maps = [
        f'{field} {{ key: "{key}" value: "{value}" }}'
        for field, entries in (("input_map", inputs), ("output_map", outputs))
        for key, value in entries.items()
    ]
    return f'step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}\n'


def ensemble(*steps: str, tensors: str = tensor("input", "x", [-1]) + tensor("output", "y", [-1])) -> str:
    return f'platform: "ensemble"\n{tensors}ensemble_scheduling {{\n{"".join(steps)}}}\n'


def chain(*models: str) -> str:
    """An ensemble from x to y, of models from x to y."""
    names = ["x", *(f"t{place}" for place in range(len(models) - 1)), "y"]
    return ensemble(*(step(model, {"x": names[i]}, {"y": names[i + 1]}) for i, model in enumerate(models)))


def index(daemon: Daemon, name: str) -> list[tuple[str, str, str]]:
    """The version, state and reason of each of a model's entries."""
    models = daemon.client.get_model_repository_index().models
    return [(model.version, model.state, model.reason) for model in models if model.name == name]
