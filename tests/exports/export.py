"""Fetches real models and exports them to ONNX as their users do: `export.py FOLDER [NAME...]`.

Each becomes FOLDER/NAME.onnx, beside NAME.0.npz, NAME.1.npz... with inputs to try. One that is there is kept.
This runs in an environment of its own, made from requirements-exports.txt.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

Inputs = dict[str, Any]
RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def tokens(batch: int, length: int) -> Any:
    return RANDOM.integers(1000, 20000, (batch, length))


def sentences(batch: int, length: int) -> Inputs:
    """Each is shorter than the one before, and padded."""
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": tokens(batch, length) * mask, "attention_mask": mask.astype(np.int64)}


def pretrained(kind: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(repository).eval()


def from_torch(path: Path, model: Any, forward: Callable[..., Inputs], calls: list[Inputs]) -> list[Inputs]:
    """Traces `forward` on the first call. The axes on which the calls differ are left open."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *values: Any) -> tuple[Any, ...]:
            return tuple(forward(**dict(zip(calls[0], values, strict=True))).values())

    example = {name: torch.from_numpy(value) for name, value in calls[0].items()}
    open_axes = {
        name: [axis for axis in range(value.ndim) if len({call[name].shape[axis] for call in calls}) > 1]
        for name, value in example.items()
    }
    with torch.no_grad():
        torch.onnx.export(
            Wrapper().eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            output_names=list(forward(**example)),
            dynamic_axes={name: {k: f"{name}_{k}" for k in axes} for name, axes in open_axes.items()},
            opset_version=18,
            dynamo=False,
        )
    return calls


def whisper_encoder(path: Path) -> list[Inputs]:
    model = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny").get_encoder()
    calls = [{"input_features": normal(1, 80, 3000)}]
    return from_torch(path, model, lambda **inputs: {"states": model(**inputs).last_hidden_state}, calls)


def whisper_decoder(path: Path) -> list[Inputs]:
    model = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny")

    def forward(input_ids: Any, attention_mask: Any, states: Any) -> Inputs:
        prompt = {"decoder_input_ids": input_ids, "decoder_attention_mask": attention_mask}
        return {"logits": model(**prompt, encoder_outputs=(states,), use_cache=False).logits}

    sizes = (2, 5), (1, 9)
    calls = [sentences(*size) | {"states": normal(size[0], 1500, 384)} for size in sizes]
    return from_torch(path, model, forward, calls)


def distilgpt2(path: Path) -> list[Inputs]:
    from transformers import DynamicCache

    model = pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    layers = range(model.config.n_layer)

    def forward(input_ids: Any, attention_mask: Any, **past: Any) -> Inputs:
        cache = DynamicCache()
        for k in layers:
            cache.update(past[f"past_key_{k}"], past[f"past_value_{k}"], k)
        outputs = {"logits": model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits}
        for k in layers:
            outputs |= {f"key_{k}": cache.layers[k].keys, f"value_{k}": cache.layers[k].values}
        return outputs

    def call(batch: int, new: int, old: int) -> Inputs:
        past = {f"past_{part}_{k}": normal(batch, 12, old, 64) for k in layers for part in ("key", "value")}
        mask = np.ones((batch, old + new), np.int64)
        return {"input_ids": tokens(batch, new), "attention_mask": mask, **past}

    return from_torch(path, model, forward, [call(2, 3, 5), call(1, 7, 0), call(1, 1, 7), call(1, 1, 8)])


def distilbert_sst2(path: Path) -> list[Inputs]:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = pretrained("AutoModelForSequenceClassification", repository)
    calls = [sentences(2, 11), sentences(3, 40)]
    return from_torch(path, model, lambda **inputs: {"logits": model(**inputs).logits}, calls)


def detr(path: Path) -> list[Inputs]:
    model = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")

    def forward(pixel_values: Any) -> Inputs:
        result = model(pixel_values)
        return {"logits": result.logits, "boxes": result.pred_boxes}

    calls = [{"pixel_values": normal(1, 3, *size)} for size in ((320, 416), (300, 250))]
    return from_torch(path, model, forward, calls)


def vit(path: Path) -> list[Inputs]:
    model = pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224")
    calls = [{"pixel_values": normal(batch, 3, 224, 224)} for batch in (2, 1)]
    return from_torch(path, model, lambda **inputs: {"logits": model(**inputs).logits}, calls)


def minilm_quantised(path: Path) -> list[Inputs]:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    calls = [sentences(1, 9), sentences(2, 30)]
    return [call | {"token_type_ids": np.zeros_like(call["input_ids"])} for call in calls]


def piper(path: Path) -> list[Inputs]:
    """Its scales are those of the noise, of the length, and of the noise in each phoneme's length."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), path)
    scales = np.array([0, 1, 0], np.float32)
    return [
        {"input": RANDOM.integers(14, 60, (1, length)), "input_lengths": np.array([length]), "scales": scales}
        for length in (15, 32)
    ]


def keras_unet(path: Path) -> list[Inputs]:
    """The usual layers of an image model, with random weights, by the route that docs/models.md gives."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    image = keras.Input((32, 32, 3), name="image")
    fine = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(image)))
    coarse = layers.SeparableConv2D(32, 3, 2, "same", activation="swish")(layers.MaxPooling2D()(fine))
    grown = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2DTranspose(16, 3, 2, "same")(coarse))
    pooled = layers.GlobalAveragePooling2D()(layers.Concatenate()([fine, grown]))
    model = keras.Model(image, layers.Dense(10, activation="softmax")(pooled))
    with tempfile.TemporaryDirectory() as saved:
        model.export(saved)
        convert = ["-m", "tf2onnx.convert", "--saved-model", saved, "--opset", "18", "--output", str(path)]
        subprocess.run([sys.executable, *convert], check=True)
    return [{"image": normal(batch, 32, 32, 3)} for batch in (1, 3)]


EXPORTERS = {
    exporter.__name__: exporter
    for exporter in (
        *(minilm_quantised, piper, distilgpt2, distilbert_sst2, whisper_encoder, whisper_decoder),
        *(detr, vit, keras_unet),
    )
}


def main(folder: Path, names: list[str]) -> None:
    for name in names or EXPORTERS:
        path, unfinished = folder / f"{name}.onnx", folder / f"{name}.unfinished"
        if path.exists():
            continue
        print(f"Exporting {name}", flush=True)
        for number, inputs in enumerate(EXPORTERS[name](unfinished)):
            np.savez(folder / f"{name}.{number}.npz", **inputs)
        unfinished.rename(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
