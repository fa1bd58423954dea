"""Follows docs/from-triton.md: its files, its command and its clients. The models are small stand-ins."""

import os
import re

import numpy as np
import pytest
import yaml
from tokenizers import Padding, Tokenizer, models, pre_tokenizers

from harness import ROOT, Daemon, assert_near, parse_model, random_array, reference_outputs
from harness.certificates import tcp_addresses
from harness.rest import ANY_PORT, http_address
from harness.trained import download_minilm, minilm_tokenizer_path
from harness.tutorial import EXCHANGE, type_command

PAGE = (ROOT / "docs/from-triton.md").read_text()
FILES = dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
SENTENCES = ["a cat sat on the mat", "the kitten is on a rug", "shares fell"]
WORDS = ["[PAD]", "[UNK]", *sorted({word for sentence in SENTENCES for word in sentence.split()})]

ENCODER = parse_model(
    """(int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
        => (float[b, n, 384] last_hidden_state) {
        word = Gather(words, input_ids)  kind = Gather(kinds, token_type_ids)  x = Add(word, kind)
        keys = Transpose<perm=[0, 2, 1]>(x)  affinity = MatMul(x, keys)
        row_mask = Unsqueeze(attention_mask, second)  penalty = Gather(penalties, row_mask)
        masked = Add(affinity, penalty)  attention = Softmax(masked)  mixed = MatMul(attention, x)
        last_hidden_state = LayerNormalization(mixed, gain)
    }""",
    {
        "words": random_array(len(WORDS), 384) / 10,
        "kinds": random_array(2, 384) / 10,
        "second": [1],
        "penalties": np.float32([-1e4, 0]),
        "gain": random_array(384),
    },
)
DETECTOR = {
    "normalise": parse_model(
        """(uint8[1, h, w, 3] image) => (float[1, 3, h, w] pixels) {
            real = Cast<to=1>(image)  scaled = Div(real, white)  pixels = Transpose<perm=[0, 3, 1, 2]>(scaled)
        }""",
        {"white": np.float32(255)},
    ),
    "network": parse_model(
        """(float[1, 3, h, w] pixels) => (float[1, n, 4] boxes, float[1, 3, n] scores) {
            grid = Conv<strides=[8, 8]>(pixels, filters)  flat = Reshape(grid, cells)  unit = Sigmoid(flat)
            corners, scores = Split<axis=1>(unit, parts)  boxes = Transpose<perm=[0, 2, 1]>(corners)
        }""",
        {"filters": random_array(7, 3, 8, 8) / 4, "cells": [1, 7, -1], "parts": [4, 3]},
    ),
    "suppress": parse_model(
        """(float[1, n, 4] boxes, float[1, 3, n] scores) => (float[k, 4] found, int64[k] classes) {
            kept = NonMaxSuppression(boxes, scores, most, overlap, least)
            classes = Gather<axis=1>(kept, one)  places = Gather<axis=1>(kept, two)
            rows = Squeeze(boxes, first)  found = Gather(rows, places)
        }""",
        {
            "most": [20],
            "overlap": np.float32([0.4]),
            "least": np.float32([0.5]),
            "one": 1,
            "two": 2,
            "first": [0],
        },
    ),
}


def stand_in_tokenizer():
    tokenizer = Tokenizer(
        models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.padding = Padding()
    return tokenizer.to_str()


def deploy(encoder, tokenizer):
    """The page's deployment, on ports that the system chooses and with us as its operator."""
    text = re.sub(r"localhost:800\d", ANY_PORT, FILES["computed.yaml"]).replace("root", str(os.geteuid()))
    onnx_files = {f"{name}/1/model.onnx": model for name, model in {**DETECTOR, "encoder": encoder}.items()}
    others = dict.fromkeys(["tokenizer/1/model.py", "embed/1/.keep", "detect/1/.keep"], "")
    daemon = Daemon(onnx_files | others, **yaml.safe_load(text))
    for name in [name for name in FILES if name.startswith("models/")]:
        daemon.write(name, FILES[name])
    daemon.write("tokenizer.json", tokenizer)
    return daemon


def load_client(daemon, name):
    """The function that the page's NAME.py defines."""
    text = FILES[f"{name}.py"].replace("tokenizer.json", str(daemon.folder / "tokenizer.json"))
    text = text.replace("localhost:8001", tcp_addresses(daemon)[0]).replace(
        "localhost:8000", http_address(daemon)
    )
    names = {}
    exec(text, names)
    return names[name]


@pytest.fixture(scope="module")
def daemon():
    with deploy(ENCODER, stand_in_tokenizer()) as daemon:
        yield daemon


def test_the_check_prints_what_the_page_shows(daemon):
    [(command, output)] = EXCHANGE.findall(PAGE)
    assert type_command(daemon, f"cd {daemon.folder} && ({command} 2>warnings)") == output


def test_the_embedder(daemon):
    vectors = load_client(daemon, "embed")(SENTENCES)
    for sentence, vector in zip(SENTENCES, vectors, strict=True):
        ids = np.int64([[WORDS.index(word) for word in sentence.split()]])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        total = reference_outputs(ENCODER, inputs)["last_hidden_state"][0].sum(axis=0)
        assert_near(vector, total / np.linalg.norm(total))


@pytest.mark.downloads
def test_the_real_embedder():
    with deploy(download_minilm().path, minilm_tokenizer_path()) as daemon:
        cat, kitten, shares = load_client(daemon, "embed")(SENTENCES)
    assert cat @ kitten > 0.5 and cat @ shares < 0.2


def test_the_detector(daemon):
    images = [random_array(48, 64, 3, dtype=np.uint8, seed=seed) * 2 for seed in range(3)]
    for image, (found, classes) in zip(images, load_client(daemon, "detect")(images), strict=True):
        tensors = {"image": image[None]}
        for step in DETECTOR.values():
            tensors = reference_outputs(step, tensors)
        assert len(classes) > 1
        assert_near(classes, tensors["classes"])
        assert_near(found, tensors["found"])
