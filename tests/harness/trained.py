"""A trained sentence encoder, from Hugging Face."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from harness.models import Array

MINILM = "Xenova/all-MiniLM-L6-v2"
PROBE_SECONDS = 5


class DownloadError(Exception):
    pass


def _fetch(repository: str, name: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # A download keeps retrying when there is no network. This question is asked only once.
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(repository, name), timeout=PROBE_SECONDS
        )
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # the hub's errors, and its HTTP library's, have no narrower common class
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DownloadError(f"cannot download {repository}: {reason}") from error


def padded(rows: Sequence[Sequence[int]]) -> dict[str, Array]:
    """Rows of tokens as the ids and the mask of one batch."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(rows)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


@dataclass
class TrainedEncoder:
    path: Path
    tokenizer: CompiledTokenizer

    def inputs(self, sentences: Sequence[str]) -> dict[str, Array]:
        encodings = [self.tokenizer.encode(sentence) for sentence in sentences]
        batch = padded([encoding.ids[: sum(encoding.attention_mask)] for encoding in encodings])
        return {**batch, "token_type_ids": np.zeros_like(batch["input_ids"])}


def minilm_tokenizer_path() -> Path:
    return _fetch(MINILM, "tokenizer.json")


def download_minilm() -> TrainedEncoder:
    """About 90 MB, once: it is kept in Hugging Face's usual cache."""
    tokenizer = Tokenizer.from_file(str(minilm_tokenizer_path())).compile()
    return TrainedEncoder(_fetch(MINILM, "onnx/model.onnx"), tokenizer)


def similarities(hidden_states: Array, mask: Array) -> Array:
    """The cosine between each pair of sentences, where a sentence is the mean of its tokens' vectors."""
    sums = np.einsum("slw,sl->sw", hidden_states, mask)
    units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return np.asarray(units @ units.T)
