"""The style model as training sees it, and its initial state for a language model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torch import Tensor

from stylecap.artifacts.hub import resolve_pretrained_model
from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import load_captioner
from stylecap.artifacts.specs import StyleModelSpec
from stylecap.config.captioner import DEFAULT_STYLE_MODEL
from stylecap.data.arrays import store_weights
from stylecap.io.starter import STARTER_DIRECTORY
from stylecap.recipes.captioning.fluent.architecture import check_language_model
from stylecap.recipes.pretrained_tokenizer import load_pretrained_tokenizer, read_token_id
from stylecap.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

DECODER_PREFIX = "decoder."


@dataclass(frozen=True)
class StyleModel:
    """The style model `spec`, and those of its `weights` that differ from the pretrained ones."""

    spec: StyleModelSpec
    tokenizer: Tokenizer
    weights: Mapping[str, Tensor]

    @classmethod
    def from_artifact(cls, model: CaptionerArtifact) -> Self:
        """Return the style model of the `fluent` captioner `model`."""
        assert isinstance(model.decoder, StyleModelSpec)
        return cls(model.decoder, model.tokenizer, model.get_weights(DECODER_PREFIX))

    @classmethod
    def from_pretrained(cls, name: str, language: str) -> Self:
        """Return the causal language model `name` for `language`, without a rewriter."""
        model = resolve_pretrained_model(name)
        check_language_model(model)
        tokenizer = load_pretrained_tokenizer(model, language)
        # A pretrained tokenizer needs no spaces between Chinese or Japanese words.
        config = tokenizer.config.model_copy(update={"use_word_segmentation": False})
        prompt_token_id = read_token_id(model, "bos_token_id", tokenizer.end_id)
        spec = StyleModelSpec(prompt_token_id=prompt_token_id, language_model=model, lora_rank=0)
        return cls(spec, replace(tokenizer, config=config), {})

    def get_artifact_weights(self) -> dict[str, Tensor]:
        """Return `weights` under their names in a captioner."""
        return {DECODER_PREFIX + name: tensor for name, tensor in self.weights.items()}

    def store_weights(self) -> Path | None:
        """Write `weights`, if there are any, to the cache and return the path."""
        arrays = {name: tensor.numpy() for name, tensor in self.weights.items()}
        return store_weights(arrays) if arrays else None


def resolve_style_model(name: str, language: str) -> StyleModel:
    """Return the style model `name` for `language`. The default one has the starter's rewriter."""
    if name == DEFAULT_STYLE_MODEL:
        return StyleModel.from_artifact(load_captioner(STARTER_DIRECTORY))
    log.info(
        "%s has no rewriter, so a prompt asks it to rewrite. jobs/build_rewriter.py trains one.",
        name,
    )
    return StyleModel.from_pretrained(name, language)
