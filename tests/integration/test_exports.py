"""Real models, as their exporters write them. `make test-exports` makes them first."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import assert_agrees, reference_outputs

pytestmark = pytest.mark.exports

MODELS = "whisper_encoder whisper_decoder distilgpt2 distilbert_sst2 detr vit piper keras_unet"


def exported(name):
    """The model's path, and the inputs of each call."""
    folder = Path(os.environ["EXPORTS"])
    calls = [dict(np.load(path)) for path in sorted(folder.glob(f"{name}.*.npz"))]
    assert calls, f"{folder} has no export of {name}"
    return folder / f"{name}.onnx", calls


@pytest.mark.parametrize("name", MODELS.split())
def test_agrees_with_onnx_runtime(serve, name):
    path, calls = exported(name)
    daemon, model = serve({"model.onnx": path}), onnx.load(path)
    for inputs in calls:
        assert_agrees(daemon.infer("model", inputs), model, inputs, tolerance=1e-3, optimised=False)


def test_quantised_encoder_agrees_but_for_rounding(serve):
    """A last bit can tip a value into the next of its 256 steps, and later layers spread that."""
    path, calls = exported("minilm_quantised")
    daemon, model = serve({"model.onnx": path}), onnx.load(path)
    for inputs in calls:
        (actual,) = daemon.infer("model", inputs).values()
        (expected,) = reference_outputs(model, inputs, optimised=False).values()
        assert actual.shape == expected.shape
        assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
