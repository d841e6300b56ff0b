"""The compatibility tests' only accesses to undocumented names and file layouts.

A refactoring may change how these functions get their values, but not the values or their keys.
"""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from stylecap.artifacts.migrations import migrate_parameter_names
from stylecap.artifacts.serialization import load_captioner, load_translator
from stylecap.data.collate import collate_sources
from stylecap.data.images import load_pixels
from stylecap.generation.translation_decoders import FullVocabularyDecoder
from stylecap.inference.loading import build_captioner
from stylecap.text.special_tokens import START_ID

CPU = torch.device("cpu")
KEYWORDS = ["red", "square", "grass"]
TARGET_TEXTS = {"en": "A red square on the grass.", "zh": "草地上有一个红色的正方形。"}
SAMPLE_SIZE = 16


@torch.inference_mode()
def compute_captioner_logits(directory: Path, images: Sequence[Path]) -> dict[str, Tensor]:
    """Return sampled teacher-forced fp32 logits of each network of the captioner in `directory`.

    The decoder runs plain and with each style at weight 1, on `KEYWORDS` if the model has a
    tagger, and otherwise on the features of `images`.
    """
    model = load_captioner(directory)
    logits = {}
    tagger, decoder = model.build_networks(CPU, torch.float32)
    arrays = [load_pixels(image, model.backbone.image_size) for image in images]
    features = build_captioner(model, "fp32").encode_images(arrays).cpu()
    if tagger:
        keyword_ids = [START_ID, *model.keywords.encode(KEYWORDS)]
        logits["tagger"] = _force_tokens(tagger, [features], len(images), keyword_ids)
        prompt = [model.decoder.prompt_token_id, *chain(*model.tokenizer.encode(KEYWORDS))]
        inputs, batch_size = torch.tensor([prompt]), 1
    else:
        inputs = features[:, 0], features.new_zeros(0, model.decoder.sentence_feature_size)
        batch_size = len(images)
    token_ids = [
        model.tokenizer.start_id,
        *model.tokenizer.encode([TARGET_TEXTS[model.language]])[0],
    ]
    names = ["plain", *(style.name for style in model.styles)]
    for name, one_hot in zip(names, torch.eye(len(names)), strict=True):
        style_weights = one_hot[1:].repeat(batch_size, 1)
        logits[f"decoder.{name}"] = _force_tokens(
            decoder, [inputs, style_weights], batch_size, token_ids
        )
    if model.pivot:
        logits |= compute_translator_logits(directory / "translator")
    return logits


@torch.inference_mode()
def compute_translator_logits(directory: Path) -> dict[str, Tensor]:
    """Return sampled teacher-forced fp32 logits of the zh-en translator in `directory`."""
    model = load_translator(directory)
    source_ids = collate_sources(model.source_tokenizer.encode([TARGET_TEXTS["zh"]]))
    token_ids = [START_ID, *model.target_tokenizer.encode([TARGET_TEXTS["en"]])[0]]
    decoder = FullVocabularyDecoder(model.build_network(CPU), use_int8=False)
    return {"translator": _force_tokens(decoder, [source_ids], 1, token_ids)}


def read_weight_samples(directory: Path) -> dict[str, Tensor]:
    """Return a sample of each tensor of the model in `directory`, by file and name."""
    return {
        f"{path.relative_to(directory).as_posix()}:{name}": _sample_last_axis(tensor.flatten())
        for path in directory.rglob("*.safetensors")
        for name, tensor in load_file(path).items()
    }


def migrate_weight_samples(samples: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the released `samples`, keyed as `read_weight_samples` keys them now."""
    return {
        f"{key.partition(':')[0]}:{name}": sample
        for key, sample in samples.items()
        for name in migrate_parameter_names({key.partition(":")[2]: None})
    }


def read_loss_curves(home: Path) -> dict[str, float]:
    """Return each loss that the stages under `home` logged, by `STAGE/METRIC@STEP`."""
    losses = {}
    for path in sorted(home.glob("stages/*/curves.jsonl")):
        stage_name = path.parent.name.partition("-")[0]
        for entry in map(json.loads, filter(None, path.read_text().splitlines())):
            for metric, value in entry["metrics"].items():
                if "loss" in metric:
                    losses[f"{stage_name}/{metric}@{entry['step']}"] = value
    return losses


def _force_tokens(decoder: Any, inputs: list[Any], batch_size: int, token_ids: list[int]) -> Tensor:
    """Return logits of shape (batch_size, len(token_ids), SAMPLE_SIZE)."""
    state, steps = decoder.init_state(*inputs), []
    for token_id in token_ids:
        logits, state = decoder.step(torch.full((batch_size, 1), token_id), state)
        steps.append(_sample_last_axis(logits))
    return torch.cat(steps, 1)


def _sample_last_axis(tensor: Tensor) -> Tensor:
    length = tensor.shape[-1]
    indices = np.linspace(0, length - 1, min(length, SAMPLE_SIZE), dtype=int)
    return tensor[..., indices].contiguous()
