"""Decoding requests into captions that pass the content filter and the well-formedness checks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple

import torch

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config.caption_options import BEAMS_PER_CANDIDATE, SHORT_CAPTION_BEAM_SIZE
from stylecap.generation.beam_search import Hypothesis, beam_search
from stylecap.inference.caption_constraints import CaptionLogitsProcessorFactory
from stylecap.inference.generation_request import GenerationRequest
from stylecap.models.lstm_decoder import LstmDecoder
from stylecap.models.precision import enable_autocast
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.text.normalization import format_sentence
from stylecap.text.words import has_repeated_trigram

RETRY_WEIGHT_SCALE, MIN_RETRY_WEIGHT = 0.7, 0.3


class DecodedCaptions(NamedTuple):
    """The distinct captions of one request, best first."""

    candidates: list[str]
    token_probability: float
    """The geometric mean of the token probabilities in the best hypothesis, after penalties."""
    has_reduced_strength: bool
    """Whether lower style weights were used, since the requested ones gave no valid caption."""


class CaptionDecoder:
    """Runs beam search on `network`, whose input `collate_requests` builds from a batch."""

    def __init__(
        self,
        artifact: CaptionerArtifact,
        network: LstmDecoder | PretrainedLm,
        collate_requests: Callable[[Sequence[GenerationRequest]], Any],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._artifact, self._network, self._collate_requests = artifact, network, collate_requests
        self._device, self._dtype = device, dtype
        self._build_logits_processor = CaptionLogitsProcessorFactory(artifact, device)
        # A captured CUDA graph serves one search at a time.
        self._search_lock = nullcontext() if device.type == "cpu" else Lock()

    def generate(self, requests: Sequence[GenerationRequest]) -> list[DecodedCaptions]:
        """Return the acceptable hypotheses of each of `requests`.

        A styled request that has none is retried with lower style weights. If a plain request has
        none, its best hypothesis is returned without its banned words.
        """
        hypotheses = self._run_beam_search(requests, self._artifact.generation.beam_size)
        candidates = list(map(self._collect_candidates, hypotheses, requests))
        retry_requests = {
            index: replace(request, style_weights=_reduce_weights(request.style_weights))
            for index, request in enumerate(requests)
            if not candidates[index] and any(request.style_weights)
        }
        if retry_requests:
            retry_results = self.generate(list(retry_requests.values()))
            for index, result in zip(retry_requests, retry_results, strict=True):
                candidates[index] = result.candidates
        return [
            DecodedCaptions(
                texts or [self._repair_caption(hypotheses[index], requests[index])],
                self._compute_token_probability(hypotheses[index]),
                index in retry_requests,
            )
            for index, texts in enumerate(candidates)
        ]

    def _collect_candidates(
        self, hypotheses: list[Hypothesis], request: GenerationRequest
    ) -> list[str]:
        """Return the acceptable `hypotheses`, and those of a wider search if options need it."""
        options = request.options
        texts = list(islice(self._iterate_captions(hypotheses, request), options.candidates))
        if len(texts) < options.candidates and (options.candidates > 1 or options.max_words):
            beam_size = max(SHORT_CAPTION_BEAM_SIZE, BEAMS_PER_CANDIDATE * options.candidates)
            texts += self._iterate_captions(self._run_beam_search([request], beam_size)[0], request)
        return list(dict.fromkeys(texts))

    def _compute_token_probability(self, hypotheses: list[Hypothesis]) -> float:
        if not hypotheses:
            return 0
        score, tokens = hypotheses[0]
        return math.exp(score * (len(tokens) + 1) ** (self._artifact.generation.length_penalty - 1))

    @torch.inference_mode()
    def _run_beam_search(
        self, requests: Sequence[GenerationRequest], beam_size: int
    ) -> list[list[Hypothesis]]:
        artifact = self._artifact
        inputs = self._collate_requests(requests)
        style_weights = [request.style_weights for request in requests]
        with self._search_lock, enable_autocast(self._device, self._dtype):
            return beam_search(
                self._network,
                self._network.init_state(inputs, torch.tensor(style_weights, device=self._device)),
                torch.full((len(requests),), artifact.max_length, device=self._device),
                start_id=artifact.tokenizer.start_id,
                end_id=artifact.tokenizer.end_id,
                beam_size=beam_size,
                length_penalty=artifact.generation.length_penalty,
                logits_processor=self._build_logits_processor(requests),
                num_return_sequences=beam_size,
            )

    def _iterate_captions(
        self, hypotheses: list[Hypothesis], request: GenerationRequest
    ) -> Iterator[str]:
        artifact, language = self._artifact, self._artifact.language
        for hypothesis in hypotheses:
            text = self._decode_hypothesis(hypothesis)
            if (
                len(hypothesis.tokens) < artifact.max_length
                and request.is_publishable(text, language)
                and request.is_grounded(text, artifact)
                and not (artifact.generation.block_repeats and has_repeated_trigram(text, language))
            ):
                yield text

    def _repair_caption(self, hypotheses: list[Hypothesis], request: GenerationRequest) -> str:
        text = self._decode_hypothesis(hypotheses[0]) if hypotheses else ""
        return request.remove_banned_words(text, self._artifact.language)

    def _decode_hypothesis(self, hypothesis: Hypothesis) -> str:
        text = self._artifact.tokenizer.decode(hypothesis.tokens)
        return format_sentence(text, self._artifact.language)


def _reduce_weights(style_weights: list[float]) -> list[float]:
    return [
        weight * RETRY_WEIGHT_SCALE if weight > MIN_RETRY_WEIGHT else 0.0
        for weight in style_weights
    ]
