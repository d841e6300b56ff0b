"""The configs of a captioner, and the settings of `train dln`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, override

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from stylecap.config.base import (
    Config,
    Dropout,
    FieldRole,
    Fraction,
    HubName,
    InputPath,
    Language,
    ModelName,
    ModelType,
)
from stylecap.config.base_model import DEFAULT_BASE_MODEL, DEFAULT_MATCHER, BaseModelConfig
from stylecap.config.datasets import CaptionerDataConfig
from stylecap.config.generation import GenerationConfig
from stylecap.config.nested import merge_settings
from stylecap.config.presets import Preset, load_overrides
from stylecap.config.run import RunSettings
from stylecap.config.training import EpochLimitedConfig, TrainingConfig

DEFAULT_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_STYLE_MODEL = "HuggingFaceTB/SmolLM2-360M"
"""The `decoder.language_model` of the preset `fluent`, for which the starter has a rewriter."""

StrengthSpec = Annotated[str, Field(pattern=r"^[\w.-]+:[0-3](\.\d+)?$|:4(\.0)?$")]

_DLN_ONLY_KEYS = "decoder.sentence_encoder", "decoder.normalised", "writing.min_count"
_VLM_ONLY_KEYS = "base", "base_model", "description"
_UNUSED_BY_PRETRAINED_DECODER = (
    *_DLN_ONLY_KEYS,
    *("decoder.width", "decoder.dropout", "decoder.weight_decay"),
    *("writing.vocabulary", "search.shortlist"),
)
UNUSED_CAPTIONER_KEYS: dict[ModelType, tuple[str, ...]] = {
    "vlm": (
        *_UNUSED_BY_PRETRAINED_DECODER,
        *("backbone", "tagger", "concepts", "base.width", "base.dropout"),
        *("search.block_repeats", "search.one_sentence", "search.coverage"),
        *("decoder.micro_batches", "decoder.patience"),
        *("calibration.photos", "calibration.recognition", "calibration.share"),
    ),
    "keyword_lm": (*_UNUSED_BY_PRETRAINED_DECODER, *_VLM_ONLY_KEYS),
    "keyword_lstm": (
        *(*_DLN_ONLY_KEYS, *_VLM_ONLY_KEYS),
        *("decoder.language_model", "search.shortlist"),
    ),
    "dln_lstm": (
        *_VLM_ONLY_KEYS,
        "concepts",
        "tagger",
        "decoder.language_model",
        "search.coverage",
        "search.shortlist",
    ),
}


class BackboneConfig(Config):
    """The frozen vision encoder."""

    name: HubName = "facebook/dinov2-small"
    """The name of the frozen vision encoder on the Hugging Face Hub."""
    image_size: Annotated[int, Field(ge=32, le=1024)] = Field(224, alias="size")
    """The side, in pixels, of the square that each image is resized to."""
    grid_size: NonNegativeInt = Field(8, alias="grid")
    """The side of the grid of local features; 0 keeps only the pooled vector."""


class KeywordConfig(Config):
    """The keyword vocabulary that the tagger predicts and the decoder reads."""

    min_count: PositiveInt = 5
    """The minimum count of a keyword in the plain captions."""
    max_size: PositiveInt = Field(2000, alias="limit")
    """The maximum size of the keyword vocabulary."""
    dropout: Dropout = Field(0.05, alias="drop")
    """The probability of dropping each keyword from the decoder's input in training."""


class TextConfig(Config):
    """The selection and tokenization of the decoder's training text."""

    max_sentences: PositiveInt = Field(3000, alias="sentences")
    """The maximum number of training sentences for each style."""
    max_candidate_sentences: PositiveInt = Field(60_000, alias="pool")
    """The maximum number of a style's sentences to select training sentences from."""
    max_validation_sentences: PositiveInt = Field(32, alias="held_out")
    """The maximum number of validation sentences for each style, and for plain captions."""
    vocabulary_size: Annotated[int, Field(ge=300)] = Field(6000, alias="vocabulary")
    """The maximum vocabulary size, in subwords or words."""
    min_count: PositiveInt = 2
    """The minimum count of a word in a word-level vocabulary."""
    max_length: PositiveInt | None = None
    """The number of tokens at which training sentences are truncated."""


class DecoderConfig(TrainingConfig):
    """The caption decoder and its training."""

    style_lr_multiplier: PositiveFloat = Field(1.0, alias="style_rate")
    """The learning rate of the style offsets, as a multiple of `learning_rate`."""
    language_model: ModelName = DEFAULT_LANGUAGE_MODEL
    """The frozen causal language model that writes styles: a Hub name or a directory."""
    sentence_encoder: HubName = "sentence-transformers/all-MiniLM-L6-v2"
    """The frozen sentence encoder under E_T (DLN, Eq. 9)."""
    use_layer_norm: bool = Field(True, alias="normalised")
    """If false, the decoder is the pivot paper's plain LSTM, which cannot have styles."""


class CalibrationConfig(Config):
    """The search for each style's default strength."""

    max_images: NonNegativeInt = Field(128, alias="photos")
    """The number of held-out images used to set default strengths; 0 leaves them at 1."""
    strengths: tuple[StrengthSpec, ...] = ()
    """Fixed default strengths, such as those that a sweep found: `humor:0.8`."""
    target_recognition: Fraction = Field(0.87, alias="recognition")
    """The fraction of a style's captions that must be distinguishable from plain captions."""
    time_fraction: Annotated[float, Field(gt=0, lt=0.5)] = Field(0.08, alias="share")
    """The fraction of `minutes` reserved for calibration."""

    @property
    def fixed_strengths(self) -> dict[str, float]:
        """The values of `strengths`, by style name."""
        pairs = (spec.rsplit(":", 1) for spec in self.strengths)
        return {name: float(strength) for name, strength in pairs}


class CaptionerConfig(Config):
    """The networks of a captioner, and how each is trained."""

    language: Language = "en"
    """The ISO 639 code of the decoder's language."""
    lambda_: Fraction = Field(0.2, alias="lambda")
    """The weight of the plain captions' loss, against the styles' own (DLN, Eq. 16)."""
    base_model: ModelName = DEFAULT_BASE_MODEL
    """The frozen vision-language model that writes plain captions: a Hub name or a directory."""
    description: Annotated[str, Field(max_length=200)] = ""
    """A few words that describe the one new style, such as `a cheerful bakery's posts`."""
    base: BaseModelConfig
    backbone: BackboneConfig = BackboneConfig()
    keywords: KeywordConfig = Field(KeywordConfig(), alias="concepts")
    text: TextConfig = Field(TextConfig(), alias="writing")
    tagger: EpochLimitedConfig
    decoder: DecoderConfig
    generation: GenerationConfig = Field(GenerationConfig(), alias="search")
    calibration: CalibrationConfig = CalibrationConfig()

    def check_compatibility(self, model_type: ModelType, style_count: int) -> None:
        """Raise `ValueError` if this config cannot train `model_type` with that many styles."""
        if style_count and not self.decoder.use_layer_norm:
            raise ValueError("`styles` requires decoder.normalised=true")
        if self.description and style_count != 1:
            raise ValueError(f"`description` requires exactly one of `styles`, got {style_count}")
        total = self.tagger.time_fraction + self.calibration.time_fraction
        if model_type != "vlm" and total >= 0.95:
            raise ValueError(f"tagger.share + calibration.share must be below 0.95, got {total:g}")
        language_model = self.decoder.language_model
        is_default_model = language_model in (DEFAULT_LANGUAGE_MODEL, DEFAULT_STYLE_MODEL)
        if model_type in ("vlm", "keyword_lm") and self.language != "en" and is_default_model:
            raise ValueError(
                f"{language_model} generates English only, got language {self.language!r}; "
                "set `preset` to small, or `decoder.language_model` to another model"
            )


def select_captioner_preset(language: object) -> str:
    """Return the name of the default captioner preset for `language`."""
    return "fluent" if language == "en" else "small"


def get_captioner_defaults(preset: Preset, language: object, *, has_styles: bool) -> dict[str, Any]:
    """Return the settings of `preset`, adjusted to `language` and to whether there are styles."""
    return merge_settings(
        preset.settings,
        {} if language == "en" else load_overrides("captioner", "multilingual"),
        {} if has_styles else load_overrides("captioner", "without_styles"),
    )


class DlnSettings(RunSettings):
    """The settings of `stylecap train dln`, given as keyword arguments by key."""

    PRESET_FILE: ClassVar = "captioner"
    UNUSED_KEYS: ClassVar = {
        model_type: keys if model_type == "vlm" else (*keys, "init_from", "noun_index")
        for model_type, keys in UNUSED_CAPTIONER_KEYS.items()
    }

    data: Annotated[CaptionerDataConfig, FieldRole.INLINE]
    captioning: Annotated[CaptionerConfig, FieldRole.INLINE]
    init_from: InputPath = None
    """A `fluent` model to fine-tune: a directory, an MLflow or S3 URI, or `starter`."""
    noun_index: InputPath = None
    """A file from `jobs/build_noun_index.py`, to replace the starter's general nouns."""

    @classmethod
    @override
    def _select_default_preset(cls, overrides: Mapping[str, Any]) -> str:
        if overrides.get("base_model") or overrides.get("init_from"):
            return "fluent"
        return select_captioner_preset(overrides.get("language", "en"))

    @classmethod
    @override
    def _get_defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        language = overrides.get("language", "en")
        return merge_settings(
            get_captioner_defaults(preset, language, has_styles=bool(overrides.get("styles"))),
            load_overrides("captioner", "fine_tuning") if overrides.get("init_from") else {},
        )

    @model_validator(mode="after")
    def _check_captioner(self) -> Self:
        if self.data.styles and not self.data.captions:
            raise ValueError("`styles` requires `images` and `captions`")
        if self.init_from:
            self._check_fine_tuning()
            return self
        self.captioning.check_compatibility(self.model_type, len(self.data.styles))
        return self

    def _check_fine_tuning(self) -> None:
        if not self.data.captions:
            raise ValueError("`init_from` requires `images` and `captions`")
        if self.data.styles or self.captioning.description:
            raise ValueError(
                "`init_from` keeps the model's styles and takes no `styles`; "
                "add them afterward with 'stylecap add-style'"
            )
        config = self.captioning
        names = config.base_model, config.base.matcher, config.decoder.language_model
        if self.noun_index or names != (
            DEFAULT_BASE_MODEL,
            DEFAULT_MATCHER,
            DEFAULT_STYLE_MODEL,
        ):
            raise ValueError(
                "`init_from` determines `base_model`, `noun_index`, base.matcher and "
                "decoder.language_model; remove them"
            )
