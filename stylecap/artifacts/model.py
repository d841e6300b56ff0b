"""A trained model as data: everything that its directory holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from stylecap.artifacts.base_model import BaseModelArtifact
from stylecap.artifacts.specs import AnyBackboneSpec, DecoderSpec, Seq2SeqSpec, TaggerSpec
from stylecap.artifacts.style import StyleAdapter
from stylecap.config import GenerationConfig, ModelType
from stylecap.errors import ArtifactError
from stylecap.models.frozen_linear import prepack_weights
from stylecap.models.lstm_decoder import LstmDecoder
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.models.seq2seq import Seq2SeqNetwork
from stylecap.text.caption_statistics import CaptionStatistics
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.tokenizer import Tokenizer

ModelKind = Literal["captioner", "translator"]


def get_image_fingerprint(image_digest: str) -> str:
    """Return the prefix of `image_digest` by which a model recognizes a training image."""
    return image_digest[:10]


@dataclass(frozen=True, kw_only=True)
class ModelArtifact:
    """The parts that every model has."""

    kind: ClassVar[ModelKind]

    model_type: ModelType
    preset: str
    weights: dict[str, Tensor]
    generation: GenerationConfig
    max_length: int
    """In tokens: a captioner's longest output, or a translator's longest input."""
    settings: dict[str, Any]
    """The training settings, by key, without paths."""

    def with_generation_config(self, **overrides: Any) -> Self:
        """Return a copy in which `overrides`, such as `beam_size`, change `generation`."""
        values = dict(self.generation) | overrides
        return replace(self, generation=GenerationConfig.model_validate(values))


@dataclass(frozen=True, kw_only=True)
class TranslatorArtifact(ModelArtifact):
    """A sequence-to-sequence model."""

    kind: ClassVar[ModelKind] = "translator"

    spec: Seq2SeqSpec
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer

    @property
    def languages(self) -> tuple[str, str]:
        """The source language and the target language."""
        return self.source_tokenizer.language, self.target_tokenizer.language

    def check_languages(self, languages: tuple[str, str]) -> None:
        """Raise `ArtifactError` unless this model translates between `languages`."""
        if self.languages != languages:
            raise ArtifactError(
                f"the translator is for {'-'.join(self.languages)}, but `languages` is "
                f"{'-'.join(languages)}. Change `languages` or `translator`."
            )

    def build_network(self, device: torch.device) -> Seq2SeqNetwork:
        """Return the frozen network on `device`."""
        with torch.random.fork_rng(devices=[]):
            network = self.spec.build()
        network.load_state_dict(self.weights)
        return network.to(device).eval().requires_grad_(False)


class PivotModels(NamedTuple):
    """The pivot paper's other two models. Each field's name is that of its subdirectory."""

    translator: TranslatorArtifact
    autoencoder: TranslatorArtifact


@dataclass(frozen=True, kw_only=True)
class CaptionerArtifact(ModelArtifact):
    """A captioner, whose `weights` lack the styles' offsets.

    Their names start with `decoder.`, and with `tagger.` or with `base.` and `anchors.`.
    """

    kind: ClassVar[ModelKind] = "captioner"

    backbone: AnyBackboneSpec
    tagger: TaggerSpec | None
    decoder: DecoderSpec
    tokenizer: Tokenizer
    keywords: KeywordVocabulary | None
    caption_statistics: CaptionStatistics | None
    styles: list[StyleAdapter]
    image_fingerprints: frozenset[str]
    """The `get_image_fingerprint` of each training image."""
    base: BaseModelArtifact | None = None
    sample_captions: tuple[str, ...] = ()
    """The base model's captions of some held-out images, which substitute for those images."""
    pivot: PivotModels | None = None

    @property
    def language(self) -> str:
        """The decoder's language. If there is a `pivot`, its translator's source language."""
        return self.tokenizer.language

    def get_weights(self, prefix: str) -> dict[str, Tensor]:
        """Return the weights whose names start with `prefix`, without it."""
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.weights.items()
            if name.startswith(prefix)
        }

    def with_styles(self, styles: Sequence[StyleAdapter]) -> Self:
        """Return a copy that also has `styles`, each replacing any style of the same name."""
        styles_by_name = {style.name.lower(): style for style in (*self.styles, *styles)}
        return replace(self, styles=sorted(styles_by_name.values(), key=lambda style: style.name))

    def build_networks(
        self, device: torch.device, dtype: torch.dtype
    ) -> tuple[LstmDecoder | None, LstmDecoder | PretrainedLm]:
        """Return the frozen tagger and decoder on `device`, with `styles` stacked in order.

        `dtype` is the compute type of the pretrained weights.
        """
        with torch.random.fork_rng(devices=[]):
            decoder = self.decoder.build(len(self.styles), dtype)
            tagger = self.tagger.build() if self.tagger else None
        networks = nn.ModuleDict({"decoder": decoder} | ({"tagger": tagger} if tagger else {}))
        state = networks.state_dict()
        for prefix in (f"{name}." for name in networks):
            state |= {prefix + name: tensor for name, tensor in self.get_weights(prefix).items()}
        for name in self.styles[0].offsets if self.styles else ():
            state[f"decoder.{name}"] = torch.stack([style.offsets[name] for style in self.styles])
        networks.load_state_dict(state)
        networks.to(device).eval().requires_grad_(False)
        prepack_weights(decoder)
        return tagger, decoder
