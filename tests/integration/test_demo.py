"""`make demo`'s script, and the trained model that it runs."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness import ROOT, assert_agrees, random_array
from harness.trained import download_minilm, padded


def run_demo(**environment):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), **environment}
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/demo.py"], env=variables, text=True)
    assert "[6, 15, 24]" in printed
    assert "The cat is asleep on the sofa. A kitten is napping on the sofa." in " ".join(printed.split())
    assert "\ncold " in printed and "\nwarm " in printed
    return printed


def test_the_demo_without_a_network(tmp_path):
    assert "No network" in run_demo(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))


@pytest.mark.downloads
def test_the_demo_with_the_trained_model():
    assert "No network" not in run_demo()


@pytest.fixture(scope="module")
def minilm(serve_for_module):
    encoder = download_minilm()
    return encoder, onnx.load(encoder.path), serve_for_module({"minilm.onnx": encoder.path})


@pytest.mark.downloads
@pytest.mark.parametrize("fuse", [True, False])
def test_trained_minilm_on_sentences(minilm, fuse):
    encoder, model, daemon = minilm
    inputs = encoder.inputs(
        ["Hello.", "A compiler writes the kernels that answer this request.", "Où est-il ?"]
    )
    assert_agrees(daemon.infer("minilm", inputs, fuse=fuse), model, inputs)


@pytest.mark.downloads
@pytest.mark.parametrize(
    ("batch", "length"), [(1, 1), (1, 2), (1, 17), (1, 128), (2, 64), (5, 33), (16, 7), (1, 512)]
)
def test_trained_minilm_at_any_size(minilm, batch, length):
    _, model, daemon = minilm
    tokens = 1000 + 250 * random_array(batch, length, dtype=np.int64)
    inputs = padded([row[: max(1, length - 3 * index)] for index, row in enumerate(tokens)])
    inputs["token_type_ids"] = tokens // 250 % 2
    assert_agrees(daemon.infer("minilm", inputs), model, inputs)
