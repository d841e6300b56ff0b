"""The settings of `train pivot`: a captioner, and the route to its target language."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, override

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from stylecap.config.base import Config, FieldRole, Fraction, InputPath
from stylecap.config.captioner import (
    UNUSED_CAPTIONER_KEYS,
    CaptionerConfig,
    get_captioner_defaults,
    select_captioner_preset,
)
from stylecap.config.datasets import CaptionerDataConfig, ParallelDataConfig
from stylecap.config.generation import CAPTION_ONLY_KEYS, GenerationConfig
from stylecap.config.nested import flatten_settings, merge_settings
from stylecap.config.presets import Preset, load_preset
from stylecap.config.run import RunSettings
from stylecap.config.training import EpochLimitedConfig, TrainingConfig
from stylecap.config.translator import CorpusConfig, NmtSettings, TranslatorConfig

_UNUSED_BY_KEYWORD_ROUTE = (
    *("captioner", "autoencoder", "valid_source", "valid_target"),
    *("corpus", "nmt", "autoencoding", "joint", "shares", "nmt_search"),
)
_UNUSED_BY_JOINT_ROUTE = (
    *UNUSED_CAPTIONER_KEYS["dln_lstm"],
    *("styles", "dictionary", "lexicon", "arranger", "lambda", "calibration"),
    *("decoder.style_rate", "decoder.sentence_encoder", "writing.sentences", "writing.pool"),
    *("nmt.layers", "autoencoding.layers", "joint.width"),
    *(f"nmt_search.{key}" for key in CAPTION_ONLY_KEYS),
)


class LexiconConfig(Config):
    """The translation of source captions into target-language keywords."""

    domain_adaptation: Fraction = Field(1.0, alias="adaptation")
    """The weight given to a translation's frequency in `text`, relative to the parallel corpus."""
    mention_rate_multiplier: NonNegativeFloat = Field(1.3, alias="fullness")
    """Keywords are added to captions until their rate is this multiple of their rate in `text`."""
    logit_bias_scale: NonNegativeFloat = Field(1.0, alias="emphasis")
    """The scale of the tagger's logit bias toward keywords that `text` mentions more often."""
    time_fraction: Annotated[float, Field(gt=0, lt=0.9)] = Field(0.05, alias="share")
    """The fraction of `minutes` reserved for word alignment and keyword reordering."""


class JointConfig(TrainingConfig):
    """The joint training of the captioner, translator and autoencoder (pivot paper, Eq. 17)."""

    lambda_: NonNegativeFloat = Field(1.0, alias="lambda")
    """The weight of the connection terms."""
    pivot_term: bool = True
    """Pull the translator's source embeddings toward the captioner's output weights (Eq. 14)."""
    target_term: bool = True
    """Pull the translator's and the autoencoder's decoder embeddings together (Eq. 16)."""


class TimeFractions(Config):
    """The proportions in which the pivot paper's stages divide `minutes`."""

    decoder: PositiveFloat = 0.2
    """The relative time budget of the captioner."""
    nmt: PositiveFloat = 0.45
    """The relative time budget of the translator."""
    autoencoding: PositiveFloat = 0.1
    """The relative time budget of the autoencoder."""
    joint: PositiveFloat = 0.25
    """The relative time budget of joint training."""


class PivotSettings(RunSettings):
    """The settings of `stylecap train pivot`, given as keyword arguments by key."""

    PRESET_FILE: ClassVar = "pivot"
    UNUSED_KEYS: ClassVar = {
        "keyword_lm": (*UNUSED_CAPTIONER_KEYS["keyword_lm"], *_UNUSED_BY_KEYWORD_ROUTE),
        "keyword_lstm": (*UNUSED_CAPTIONER_KEYS["keyword_lstm"], *_UNUSED_BY_KEYWORD_ROUTE),
        "pivot_pipeline": _UNUSED_BY_JOINT_ROUTE,
    }

    data: Annotated[CaptionerDataConfig, FieldRole.INLINE]
    parallel_data: Annotated[ParallelDataConfig, FieldRole.INLINE]
    captioning: Annotated[CaptionerConfig, FieldRole.INLINE]
    text: InputPath = None
    """Captions of other images, in the target language."""
    dictionary: InputPath = None
    """CC-CEDICT, or a table of words and their translations."""
    translator: InputPath = None
    """A translator's directory or Hub name. With the preset paper, it replaces the stage `nmt`."""
    captioner: InputPath = None
    """A trained model that replaces the stage `decoder`."""
    autoencoder: InputPath = None
    """A trained pivot model whose autoencoder replaces the stage `autoencoding`."""
    lexicon: LexiconConfig = LexiconConfig()
    reordering: EpochLimitedConfig = Field(alias="arranger")
    corpus: CorpusConfig
    nmt: TranslatorConfig
    autoencoding: TranslatorConfig
    joint: JointConfig
    time_fractions: TimeFractions = Field(TimeFractions(), alias="shares")
    nmt_generation: GenerationConfig = Field(alias="nmt_search")

    @property
    def has_lexicon(self) -> bool:
        """Whether the run has sentence pairs or a dictionary to build a lexicon from."""
        return bool(self.parallel_data.source or self.parallel_data.pairs or self.dictionary)

    def get_translator_settings(self) -> NmtSettings:
        """Return the settings of the stage `nmt` as those of a standalone translator."""
        return self._get_seq2seq_settings("nmt", {})

    def get_autoencoder_settings(self, text_path: Path) -> NmtSettings:
        """Return the settings of the stage `autoencoding`, which copies `text_path`'s sentences."""
        language = self.parallel_data.language_pair[1]
        files = dict.fromkeys(["pairs", "columns", "valid_source", "valid_target", "encoding"])
        files |= {"source": text_path, "target": text_path, "languages": f"{language}-{language}"}
        return self._get_seq2seq_settings("autoencoding", files)

    def _get_seq2seq_settings(self, section: str, overrides: Mapping[str, Any]) -> NmtSettings:
        values = self.to_dict()
        values |= {"translator": values[section], "search": values["nmt_search"]}
        keys, flat = dict(NmtSettings.iterate_keys()), flatten_settings(values)
        shared_values = {key: flat[key] for key in flat if key in keys}
        return NmtSettings.model_validate(merge_settings(shared_values, overrides))

    @classmethod
    @override
    def _select_default_preset(cls, overrides: Mapping[str, Any]) -> str:
        return select_captioner_preset(_split_languages(overrides)[1])

    @classmethod
    @override
    def _get_defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        source_language, target_language = _split_languages(overrides)
        # The paper's decoder writes the source language, and its output is then translated.
        language = source_language if preset.model_type == "pivot_pipeline" else target_language
        has_styles = bool(overrides.get("styles"))
        defaults = get_captioner_defaults(preset, language, has_styles=has_styles)
        translator = load_preset("translator", "paper").settings
        return defaults | {
            "language": language,
            "corpus": translator["corpus"],
            "nmt": translator["translator"],
            "autoencoding": translator["translator"],
            "nmt_search": translator["search"],
        }

    @model_validator(mode="after")
    def _check_route(self) -> Self:
        source_language, target_language = self.parallel_data.language_pair
        is_joint = self.model_type == "pivot_pipeline"
        expected_language = source_language if is_joint else target_language
        if source_language == target_language or self.captioning.language != expected_language:
            raise ValueError(
                "`languages` must name the captions' language and a different target language, "
                f"such as zh-en; got {self.parallel_data.languages}"
            )
        if self.data.styles and not self.data.captions:
            raise ValueError("`styles` requires `images` and `captions`")
        self.captioning.check_compatibility(self.model_type, len(self.data.styles))
        if is_joint:
            self._check_joint_route()
        else:
            self._check_keyword_route()
        return self

    def _check_keyword_route(self) -> None:
        if self.data.captions and not self.translator and not (self.has_lexicon and self.text):
            raise ValueError(
                "give sentence pairs (`source` and `target`) and `text`, or a `translator`"
            )
        if (total := self.lexicon.time_fraction + self.reordering.time_fraction) >= 0.9:
            raise ValueError(f"lexicon.share + arranger.share must be below 0.9, got {total:g}")

    def _check_joint_route(self) -> None:
        has_corpus = self.parallel_data.source or self.parallel_data.pairs
        if self.data.captions and not (has_corpus and self.text):
            raise ValueError(
                f"the preset {self.preset} requires sentence pairs (`source` and `target`) "
                "and `text`"
            )
        for section, config in {"nmt": self.nmt, "autoencoding": self.autoencoding}.items():
            config.check_compatibility(section, "lstm_seq2seq", self.zero_stage)
            if config.optimizer == "row_adam" and self.joint.max_grad_norm:
                raise ValueError(f"{section}.optimizer=row_adam requires joint.clip=0")
        sizes = [
            part.hidden_size for part in (self.captioning.decoder, self.nmt, self.autoencoding)
        ]
        if len(set(sizes)) > 1:
            raise ValueError(
                f"decoder.width, nmt.width and autoencoding.width must be equal, got {sizes}"
            )


def _split_languages(overrides: Mapping[str, Any]) -> tuple[str, str]:
    source_language, _, target_language = str(overrides.get("languages", "zh-en")).partition("-")
    return source_language, target_language or "en"
