"""The DLN paper's baselines, each implemented as a variant of the `paper` preset."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import override

import torch
from torch import Tensor, nn

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.specs import DlnDecoderSpec
from stylecap.config import DlnSettings
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.evaluation.metrics.content_similarity import extract_nouns
from stylecap.evaluation.metrics.ptb_tokenizer import tokenize_caption
from stylecap.inference.generation_request import GenerationRequest
from stylecap.models.content_encoders import VectorEncoder
from stylecap.models.domain_norm import DomainNorm
from stylecap.models.lstm_decoder import LstmDecoder, LstmState
from stylecap.models.precision import get_default_device
from stylecap.models.sentence_encoder import SentenceEncoder
from stylecap.recipes.captioning.export import build_captioner_artifact
from stylecap.recipes.captioning.recipe import prepare
from stylecap.text.normalization import format_sentence
from stylecap.training.runner import CheckpointingRunner, LocalExecutor
from stylecap.training.task import Budget


class RnnDecoder(LstmDecoder):
    """DLN-RNN, whose cell is h = tanh(LN(W·e + U·h))."""

    def __init__(
        self,
        encoder: nn.Module,
        vocabulary_size: int,
        hidden_size: int,
        num_styles: int,
        dropout: float,
    ) -> None:
        super().__init__(
            encoder, vocabulary_size, hidden_size, num_styles, dropout, use_attention=False
        )
        self.input_projection = nn.Linear(hidden_size, hidden_size, bias=False)  # W
        self.hidden_projection = nn.Linear(hidden_size, hidden_size, bias=False)  # U
        self.norm = DomainNorm(num_styles, (hidden_size,))

    @override
    def _apply_cell(self, projected_inputs: Tensor, state: LstmState) -> LstmState:
        preactivations = projected_inputs + self.hidden_projection(state.hidden)
        hidden = self.norm(preactivations, state.style_weights).tanh()
        return state._replace(hidden=hidden, cell=hidden)


class StyleNetDecoder(LstmDecoder):
    """An LSTM whose input matrix is U·S·V, with one S for each style.

    Style text trains it as a language model, so the sentence features are replaced by zeros.
    """

    def __init__(
        self,
        encoder: nn.Module,
        vocabulary_size: int,
        hidden_size: int,
        num_styles: int,
        dropout: float,
    ) -> None:
        sizes = vocabulary_size, hidden_size, num_styles
        super().__init__(encoder, *sizes, dropout, use_attention=False, use_layer_norm=False)
        self.gate_projection = self.input_projection  # U
        self.input_projection = nn.Linear(hidden_size, hidden_size, bias=False)  # V
        self.factor = nn.ParameterDict(  # S
            {
                "plain": torch.eye(hidden_size),
                "offsets": torch.zeros(num_styles, hidden_size, hidden_size),
            }
        )

    @override
    def init_state(
        self, encoder_inputs: tuple[Tensor, Tensor], style_weights: Tensor | None = None
    ) -> LstmState:
        image_features, sentence_features = encoder_inputs
        masked_inputs = image_features, torch.zeros_like(sentence_features)
        return super().init_state(masked_inputs, style_weights)

    @override
    def _apply_cell(self, projected_inputs: Tensor, state: LstmState) -> LstmState:
        # (batch_size, beam_size, num_styles, hidden_size)
        style_terms = torch.einsum("btw,swv->btsv", projected_inputs, self.factor["offsets"])
        plain_term = projected_inputs @ self.factor["plain"]
        factored_inputs = plain_term + (style_terms * state.style_weights[..., None]).sum(2)
        return super()._apply_cell(self.gate_projection(factored_inputs), state)


DECODER_CLASSES = {"DLN-RNN": RnnDecoder, "StyleNet": StyleNetDecoder}


class BaselineDecoderSpec(DlnDecoderSpec):
    """The sizes of the `paper` decoder, and the key in `DECODER_CLASSES` that replaces it."""

    network: str

    @override
    def build(self, num_styles: int, dtype: torch.dtype, dropout: float = 0) -> LstmDecoder:
        encoder = VectorEncoder(
            self.image_feature_size, self.sentence_feature_size, self.hidden_size
        )
        return DECODER_CLASSES[self.network](
            encoder, self.vocabulary_size, self.hidden_size, num_styles, dropout
        )


def train_baseline(settings: DlnSettings, network: str | None = None) -> CaptionerArtifact:
    """Train the decoder `network`, by default DLN's, in this process and without calibration."""
    runner = CheckpointingRunner(LocalExecutor())
    prepared = prepare(settings, runner)
    if network:
        spec = BaselineDecoderSpec(**dict(prepared.decoder_task.spec), network=network)
        task = replace(prepared.decoder_task, spec=spec, name=network)
        prepared = replace(prepared, decoder_task=task)
    budget = Budget(settings.steps, settings.get_budget_seconds())
    result = runner.train(prepared.decoder_task, budget)
    return build_captioner_artifact(prepared, result.weights_path)


def train_neural_storyteller(
    settings: DlnSettings, test_captions: Sequence[str], train_captions: Sequence[str]
) -> tuple[CaptionerArtifact, list[GenerationRequest]]:
    """Return a Neural Storyteller model, and its request for each of the plain `test_captions`.

    The decoder is trained only on the style's sentence embeddings, centered on their mean. It then
    decodes the embeddings of `test_captions`, centered on the mean of `train_captions`. Requests
    pass through the image encoder, so that gets the weights of the sentence encoder.
    """
    model = train_baseline(settings.with_overrides({"lambda": 0}))
    spec, weights = model.decoder, dict(model.weights)
    assert isinstance(spec, DlnDecoderSpec) and spec.sentence_encoder
    encoder_directory = spec.sentence_encoder.get_directory()
    encoder = SentenceEncoder(encoder_directory, get_default_device(), torch.float32)
    for name in ("linear.weight", "std"):
        weights[f"decoder.encoder.image.{name}"] = weights[f"decoder.encoder.sentence.{name}"]
    weights["decoder.encoder.image.mean"] = encoder(train_captions).float().mean(0).cpu()
    spec = spec.model_copy(update={"image_feature_size": spec.sentence_feature_size})
    embeddings = encoder(test_captions).cpu()
    requests = [GenerationRequest(image_embedding=embedding) for embedding in embeddings]
    return replace(model, decoder=spec, weights=weights), requests


def sample_random_nouns(corpus: StyleCorpus, references: Sequence[Sequence[str]]) -> list[str]:
    """Return, for each image, as many random nouns of `corpus` as its `references` have."""
    rng = Random(0)
    nouns = sorted(extract_nouns(map(tokenize_caption, corpus.sentences)))
    noun_counts = (len(extract_nouns(map(tokenize_caption, texts))) for texts in references)
    return [format_sentence(" ".join(rng.choices(nouns, k=count)), "en") for count in noun_counts]
