"""Decoding with distilgpt2, a token at a time, so that its key-value cache has a new length at every step."""

import os
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers import Engine, onnx_runtime
from bench.timing import SETTLING_SECONDS, Comparison, held_seconds, seconds_for
from harness import ROOT, Daemon, assert_near, random_array
from harness.kept import KeptTensors

PROMPT, STEPS_PER_TURN, POSITIONS = 128, 8, 1024
CACHE = [f"{part}_{layer}" for layer in range(6) for part in ("key", "value")]
TOKENS = random_array(1, POSITIONS, dtype=np.int64)


def exported_model() -> Path:
    """PyTorch exports it, once."""
    path = Path(os.environ["EXPORTS"]) / "distilgpt2.onnx"
    if not path.exists():
        subprocess.run(["make", "--silent", "exports", "NAMES=distilgpt2"], cwd=ROOT, check=True)
    return path


class Decoder:
    """Feeds an engine its own cache. Every decoder is given the same tokens, so their answers must agree."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.length = 0
        self.outputs: Any = dict.fromkeys(CACHE, np.empty((1, 12, 0, 64), np.float32))
        self.step(PROMPT)

    def step(self, count: int = 1) -> None:
        self.length += count
        inputs = {
            "input_ids": TOKENS[:, self.length - count : self.length],
            "attention_mask": np.ones((1, self.length), np.int64),
        }
        self.outputs = self.engine(inputs | {f"past_{name}": self.outputs[name] for name in CACHE})

    def warm_up(self) -> None:
        time.sleep(SETTLING_SECONDS)
        self.step()

    def seconds_per_step(self) -> float:
        return statistics.mean(seconds_for(self.step) for _ in range(STEPS_PER_TURN))


def keeping_the_cache(daemon: Daemon) -> Engine:
    """Only the tokens, the mask and the logits cross the wire."""
    tensors, keep = KeptTensors(daemon), {f"compute_keep:{name}": True for name in CACHE}

    def run(inputs: Any) -> Any:
        outputs = tensors.call("decoder", inputs, **keep)
        if spent := [value for value in inputs.values() if isinstance(value, str)]:
            tensors.free(*spent)
        return outputs

    return run


def take_turn(daemon: Daemon, decoder: Decoder) -> tuple[float, float]:
    """A step's time on the device, and all of its time."""
    decoder.warm_up()
    before, whole = held_seconds(daemon, "decoder"), decoder.seconds_per_step()
    return (held_seconds(daemon, "decoder") - before) / STEPS_PER_TURN, whole


def measure(rounds: int) -> dict[str, Comparison]:
    """Each way of decoding, against ONNX Runtime."""
    path = exported_model()
    pairs = defaultdict(list)
    with Daemon({"decoder.onnx": path}) as daemon:
        sending, keeping = (
            Decoder(partial(KeptTensors(daemon).call, "decoder")),
            Decoder(keeping_the_cache(daemon)),
        )
        theirs = Decoder(onnx_runtime(path))
        for _ in range(min(rounds, (POSITIONS - PROMPT) // (STEPS_PER_TURN + 1))):
            sent, _ = take_turn(daemon, sending)
            theirs.warm_up()
            baseline = theirs.seconds_per_step()
            kept, whole = take_turn(daemon, keeping)
            for ours in sending, keeping:
                assert_near(ours.outputs["logits"], theirs.outputs["logits"], label="logits")
            for way, seconds in {
                "cache sent": sent,
                "cache kept": kept,
                "kept, with transport": whole,
            }.items():
                pairs[way].append((seconds, baseline))
    return {way: Comparison.of(times) for way, times in pairs.items()}
