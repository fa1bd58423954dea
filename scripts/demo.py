"""`make demo`: starts a daemon, sums the rows of a matrix, and finds which sentences mean the same."""

import re
import time
import zlib
from pathlib import Path

import numpy as np
import onnx

from harness import ROOT, Arrays, Daemon, GraphBuilder
from harness.models import Array
from harness.trained import MINILM, DownloadError, download_minilm, padded, similarities

SENTENCES = [
    "The cat is asleep on the sofa.",
    "Interest rates went up again this month.",
    "How do I bake bread at home?",
    "A kitten is napping on the sofa.",
    "The central bank raised its rates.",
    "An easy recipe for a loaf of bread.",
]
WARM_RUNS = 20


def show_computectl(daemon: Daemon, *arguments: str) -> None:
    print(f"$ computectl {' '.join(arguments)}\n{daemon.computectl(*arguments).stdout}")


def show_row_sum(daemon: Daemon) -> None:
    source = daemon.write("row_sum.op", ROOT / "docs/examples/row_sum.op")
    matrix = np.arange(1, 10).reshape(3, 3)
    np.save(daemon.folder / "a.npy", matrix.astype(np.float32))
    print(f"1. The row sum of {matrix.tolist()}\n\n$ cat row_sum.op\n{source.read_text()}")
    show_computectl(daemon, "run", "row_sum.op", "a=a.npy")


def word_matcher() -> tuple[onnx.ModelProto, Arrays]:
    """An untrained encoder: each word is a random vector, so sentences that share words are near."""
    words, width = 4096, 384
    graph = GraphBuilder()
    vectors = graph.node(
        "Gather", graph.weight(words, width), graph.input("input_ids", ["n", "length"], np.int64)
    )
    graph.input("attention_mask", ["n", "length"], np.int64)
    projected = graph.node("MatMul", vectors, graph.weight(width, width, scale=width**-0.5))
    graph.output("last_hidden_state", graph.node("Tanh", projected), ["n", "length", width])
    long_words = [re.findall(r"\w{4,}", sentence.lower()) for sentence in SENTENCES]
    return graph.model(), padded([[zlib.crc32(word.encode()) % words for word in row] for row in long_words])


def choose_encoder() -> tuple[Path | onnx.ModelProto, Arrays]:
    print(f"2. Sentences, with {MINILM} from Hugging Face (a 90 MB download, once)\n", flush=True)
    try:
        encoder = download_minilm()
    except DownloadError as error:
        print(f"No network, or no way to Hugging Face ({error}).")
        print("Running a small untrained model instead, made here, which only notices shared words.\n")
        return word_matcher()
    return encoder.path, encoder.inputs(SENTENCES)


def timed_encoding(daemon: Daemon, inputs: Arrays) -> tuple[Array, float]:
    start = time.perf_counter()
    outputs = daemon.infer("encoder", inputs)
    return outputs["last_hidden_state"], time.perf_counter() - start


def show_sentences(daemon: Daemon) -> None:
    model, inputs = choose_encoder()
    daemon.write("encoder.onnx", model)
    show_computectl(daemon, "load", "encoder.onnx")

    compiled_before = daemon.query("status")["kernels_compiled"]
    hidden_states, cold = timed_encoding(daemon, inputs)
    compiled = daemon.query("status")["kernels_compiled"] - compiled_before
    warm = np.median([timed_encoding(daemon, inputs)[1] for _ in range(WARM_RUNS)])

    scores = similarities(hidden_states, inputs["attention_mask"])
    np.fill_diagonal(scores, -np.inf)
    print(f"{'SENTENCE':42}{'CLOSEST':42}COSINE")
    for sentence, row in zip(SENTENCES, scores, strict=True):
        print(f"{sentence:42}{SENTENCES[row.argmax()]:42}{row.max():.2f}")
    print(f"\ncold  {cold * 1e3:8.1f} ms   the first request: wrote, compiled and cached {compiled} kernels")
    print(f"warm  {warm * 1e3:8.1f} ms   the median of the next {WARM_RUNS}, over gRPC from Python")


def main() -> None:
    with Daemon() as daemon:
        print(f"\nStarted computed at {daemon.address}, with an empty kernel cache.\n")
        show_row_sum(daemon)
        show_sentences(daemon)


if __name__ == "__main__":
    main()
