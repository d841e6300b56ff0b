"""The stored sizes of each network, from which both training and loading build it."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from stylecap.artifacts.base_model import VlmBackboneSpec
from stylecap.artifacts.hub import HubModel, PretrainedModel
from stylecap.config import Config
from stylecap.models.autoencoder import Autoencoder
from stylecap.models.content_encoders import GridEncoder, KeywordEncoder, VectorEncoder
from stylecap.models.lstm_decoder import LstmDecoder
from stylecap.models.lstm_seq2seq import LstmSeq2Seq
from stylecap.models.pretrained import load_frozen_model
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.models.seq2seq import Seq2SeqNetwork
from stylecap.models.transformer import Transformer


class BackboneSpec(Config):
    """Everything that determines an image's features."""

    model: HubModel
    image_size: int
    grid_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    pooling: Annotated[
        Literal["position", "model"], Field(exclude_if=lambda pooling: pooling == "position")
    ] = "position"
    """`model` where the model's own pooling differs from `pool_by_position`.

    The default is not serialized: this spec's JSON is hashed into cache and checkpoint names.
    """


AnyBackboneSpec = BackboneSpec | VlmBackboneSpec


class TaggerSpec(Config):
    """The LN-LSTM that predicts an image's keywords, in the order of a plain caption."""

    num_positions: int
    feature_size: int
    vocabulary_size: int
    hidden_size: int
    max_keywords: int

    def build(self, dropout: float = 0) -> LstmDecoder:
        """Return a randomly initialized tagger with dropout probability `dropout`."""
        encoder = GridEncoder(self.num_positions, self.feature_size, self.hidden_size, dropout)
        return LstmDecoder(
            encoder, self.vocabulary_size, self.hidden_size, 0, dropout, use_attention=True
        )


class PretrainedDecoderSpec(Config):
    """A frozen language model that continues a prompt of keywords."""

    prompt_token_id: int
    language_model: PretrainedModel

    def build(self, num_styles: int, dtype: torch.dtype, dropout: float = 0) -> PretrainedLm:
        """Return the decoder with `num_styles` zero offsets. It computes in `dtype`."""
        return PretrainedLm(_load_causal_lm(self.language_model), num_styles, dtype)


class StyleModelSpec(Config):
    """A frozen language model that rewrites a plain caption in the style of its norms."""

    prompt_token_id: int
    language_model: PretrainedModel
    lora_rank: int
    """The rank of the rewriter, the adapter that all styles share. If 0, a prompt replaces it."""

    def build(self, num_styles: int, dtype: torch.dtype, dropout: float = 0) -> PretrainedLm:
        """Return the decoder with `num_styles` zero offsets. It computes in `dtype`."""
        model = _load_causal_lm(self.language_model)
        return PretrainedLm(model, num_styles, dtype, is_relative=True, lora_rank=self.lora_rank)


def _load_causal_lm(model: PretrainedModel) -> Any:
    from transformers import AutoModelForCausalLM  # the import takes seconds

    return load_frozen_model(AutoModelForCausalLM, model.get_directory(), dtype="auto")[0]


class KeywordDecoderSpec(Config):
    """An LN-LSTM that attends over a sequence of keywords."""

    prompt_token_id: int
    vocabulary_size: int
    hidden_size: int

    def build(self, num_styles: int, dtype: torch.dtype, dropout: float = 0) -> LstmDecoder:
        """Return a decoder with `num_styles` styles and `dropout`, which starts by copying."""
        encoder = KeywordEncoder(self.vocabulary_size, self.hidden_size)
        decoder = LstmDecoder(
            encoder, self.vocabulary_size, self.hidden_size, num_styles, dropout, use_attention=True
        )
        decoder.init_copy_weights(encoder.embedding.weight)
        return decoder


class DlnDecoderSpec(Config):
    """The DLN paper's LN-LSTM, which decodes one image vector or sentence vector."""

    sentence_encoder: HubModel | None
    use_layer_norm: bool = True
    image_feature_size: int
    sentence_feature_size: int
    vocabulary_size: int
    hidden_size: int

    def build(self, num_styles: int, dtype: torch.dtype, dropout: float = 0) -> LstmDecoder:
        """Return a randomly initialized decoder with `num_styles` styles and `dropout`."""
        return LstmDecoder(
            VectorEncoder(self.image_feature_size, self.sentence_feature_size, self.hidden_size),
            self.vocabulary_size,
            self.hidden_size,
            num_styles,
            dropout,
            use_attention=False,
            use_layer_norm=self.use_layer_norm,
        )


DecoderSpec = PretrainedDecoderSpec | StyleModelSpec | KeywordDecoderSpec | DlnDecoderSpec


class Seq2SeqSpec(Config):
    """A translator, or the pivot paper's autoencoder."""

    network: Literal["transformer", "lstm", "autoencoder"]
    source_vocabulary_size: int
    target_vocabulary_size: int
    hidden_size: int
    num_layers: int

    def build(self, dropout: float = 0) -> Seq2SeqNetwork:
        """Return a randomly initialized network with the probability `dropout`."""
        sizes = self.source_vocabulary_size, self.target_vocabulary_size, self.hidden_size
        if self.network == "transformer":
            return Transformer(*sizes, self.num_layers, dropout)
        return (LstmSeq2Seq if self.network == "lstm" else Autoencoder)(*sizes, dropout)
