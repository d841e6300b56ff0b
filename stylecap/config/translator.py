"""The configs of a translator, and the settings of `train nmt`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, override

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from stylecap.config.base import Config, Dropout, FieldRole, ModelType
from stylecap.config.datasets import ParallelDataConfig
from stylecap.config.generation import CAPTION_ONLY_KEYS, GenerationConfig
from stylecap.config.run import RunSettings
from stylecap.config.training import TrainingConfig

HEAD_DIM = 64

_CAPTION_SEARCH_KEYS = tuple(f"search.{key}" for key in CAPTION_ONLY_KEYS)


class CorpusConfig(Config):
    """The tokenization, filtering and splitting of a parallel corpus."""

    vocabulary_size: Annotated[int, Field(ge=300)] = Field(8000, alias="vocabulary")
    """The maximum vocabulary size of each language, in subwords or words."""
    max_length: Annotated[int, Field(ge=8, le=1024)] = 128
    """The maximum number of tokens on either side of a pair."""
    max_length_ratio: Annotated[float, Field(gt=1)] = Field(3.0, alias="max_ratio")
    """The maximum ratio of the two sides' lengths, after five tokens are added to each."""
    max_held_out_pairs: PositiveInt = Field(4000, alias="held_out")
    """The maximum number of pairs held out for validation, and again for testing."""


class TranslatorConfig(TrainingConfig):
    """A sequence-to-sequence network and its training."""

    batch_unit: Literal["tokens", "pairs"] = "tokens"
    """The unit of `batch`: target tokens, or sentence pairs."""
    dropout_start_epoch: NonNegativeInt = Field(1, alias="dropout_from")
    """The number of initial epochs without dropout, which only slows learning on unseen pairs."""
    num_layers: PositiveInt = Field(3, alias="layers")
    """The number of Transformer layers in the encoder, and in the decoder."""
    optimizer: Literal["muon", "adam", "row_adam"] = "muon"
    """`muon`, `adam`, or for an LSTM `row_adam`, which updates only the embedding rows in use."""
    label_smoothing: Dropout = 0.1
    """The label smoothing probability."""
    sampled_softmax_size: NonNegativeInt = Field(0, alias="sampled_softmax")
    """The approximate number of negative samples in a sampled softmax; 0 uses the exact loss."""
    embedding_init_pairs: NonNegativeInt = Field(250_000, alias="head_start")
    """The pairs whose co-occurrence counts initialize the embeddings; 0 initializes randomly."""

    def check_compatibility(self, section: str, model_type: ModelType, zero_stage: int) -> None:
        """Raise `ValueError`, naming keys in `section`, if this config cannot train the model."""
        is_lstm = model_type == "lstm_seq2seq"
        if zero_stage and self.optimizer != "adam":
            raise ValueError(
                f"{section}.optimizer={self.optimizer} requires unsharded matrices (zero=0), got "
                f"zero={zero_stage}; set {section}.optimizer=adam and {section}.learning_rate=1e-3"
            )
        if self.optimizer == "row_adam" and (not is_lstm or self.max_grad_norm):
            raise ValueError(
                f"{section}.optimizer=row_adam requires an LSTM (preset paper) and "
                f"{section}.clip=0, got model type {model_type} and clip={self.max_grad_norm:g}"
            )
        if self.hidden_size % (multiple := 2 if is_lstm else HEAD_DIM):
            raise ValueError(
                f"{section}.width must be a multiple of {multiple}, got {self.hidden_size}"
            )


class NmtSettings(RunSettings):
    """The settings of `stylecap train nmt`, given as keyword arguments by key."""

    PRESET_FILE: ClassVar = "translator"
    UNUSED_KEYS: ClassVar = {
        "transformer": (*_CAPTION_SEARCH_KEYS, "search.shortlist"),
        "lstm_seq2seq": (*_CAPTION_SEARCH_KEYS, "translator.layers"),
    }

    parallel_data: Annotated[ParallelDataConfig, FieldRole.INLINE]
    corpus: CorpusConfig = CorpusConfig()
    translator: TranslatorConfig
    generation: GenerationConfig = Field(alias="search")

    @classmethod
    @override
    def _select_default_preset(cls, overrides: Mapping[str, Any]) -> str:
        return "small"

    @model_validator(mode="after")
    def _check_translator(self) -> Self:
        self.translator.check_compatibility("translator", self.model_type, self.zero_stage)
        return self
