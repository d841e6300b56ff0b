"""The stored part of a `fluent` captioner that writes its plain captions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from stylecap.artifacts.hub import PretrainedModel
from stylecap.artifacts.noun_index import NounIndex
from stylecap.config import Config
from stylecap.models.pretrained import load_frozen_model
from stylecap.models.pretrained_lm import PretrainedLm

BASE_PREFIX = "base."
"""Starts the name of each of the base model's parameters among a captioner's weights."""
ANCHORS_PREFIX = "anchors."
"""With an index, names the matcher embeddings of the images that trained a fine-tuned domain."""


class VlmBackboneSpec(Config):
    """Everything that determines an image's features for the vision-language model `model`."""

    model: PretrainedModel
    matcher: PretrainedModel
    image_size: int

    def load_model(self) -> Any:
        """Return the frozen transformers model, with its weights in their stored dtype."""
        from transformers import AutoModelForImageTextToText  # the import takes seconds

        directory = self.model.get_directory()
        return load_frozen_model(AutoModelForImageTextToText, directory, dtype="auto")[0]


class ChatTemplate(Config):
    """The tokens of a prompt: `prefix_ids`, the image, `infix_ids`, a text, and `suffix_ids`."""

    prefix_ids: tuple[int, ...]
    image_length: int
    infix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    start_id: int
    """The prompt's last token, which follows `suffix_ids`."""
    end_id: int


class BaseModelSpec(Config):
    """The prompt and the trained parts of the vision-language model."""

    template: ChatTemplate
    max_length: int
    """In tokens: the longest plain caption."""
    lora_rank: int = 0
    domain_thresholds: tuple[float, ...] = ()
    """For each fine-tuned domain, the similarity to its anchors from which an image uses it."""

    def build(
        self, model: Any, dtype: torch.dtype, weights: Mapping[str, Tensor] | None = None
    ) -> PretrainedLm:
        """Return the decoder of the transformers `model`, which `weights` initialize."""
        decoder = PretrainedLm(
            model, len(self.domain_thresholds), dtype, is_relative=True, lora_rank=self.lora_rank
        )
        decoder.load_state_dict(decoder.state_dict() | dict(weights or {}))
        return decoder


@dataclass(frozen=True)
class BaseModelArtifact:
    """The parts of a base model other than its weights."""

    spec: BaseModelSpec
    noun_index: NounIndex
