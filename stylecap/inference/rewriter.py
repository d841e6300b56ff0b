"""Styled captions from the style model, which samples rewrites of a plain caption."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import regex
import torch
from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.specs import StyleModelSpec
from stylecap.artifacts.style import StyleAdapter
from stylecap.data.collate import pad_sequences
from stylecap.generation.logits_processors import ban_repeated_trigrams
from stylecap.generation.sampling import Sample, sample_sequences
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.rewrite_selection import OPENING_TOKEN_COUNT, RewriteScorer
from stylecap.inference.rewriter_prompt import RewriterPrompt, join_descriptions, scale_gains
from stylecap.inference.token_masks import build_token_masks
from stylecap.io.hashing import compute_digest
from stylecap.models.precision import enable_autocast
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.text.normalization import format_sentence
from stylecap.text.words import split_words

SAMPLES_PER_ROUND = 8
MAX_ROUNDS = 3
"""Rounds that give no acceptable caption before the plain one is returned, with a warning."""
OPENING_TEMPERATURE, TEMPERATURE = 1.0, 0.7
MIN_PROBABILITY_RATIO = 0.08
MIN_MAX_LENGTH, MAX_LENGTH_RATIO = 40, 2  # in tokens, and relative to the plain caption's
_BANNED_CHARACTER = regex.compile(r"[[\p{Cc}\p{Zl}\p{Zp}\"“”()\[\]{}<>*_|\\]--\n]", regex.V1)


class Rewriter:
    """Runs the style model of `artifact` on `device`, computing in `dtype` on a GPU."""

    def __init__(
        self, artifact: CaptionerArtifact, device: torch.device, dtype: torch.dtype
    ) -> None:
        assert isinstance(artifact.decoder, StyleModelSpec)
        # On a CPU, bf16 is no faster for so few rows, and its rounding depends on the batch.
        self._dtype = dtype if device.type == "cuda" else torch.float32
        _, network = artifact.build_networks(device, self._dtype)
        assert isinstance(network, PretrainedLm)
        self._network, self._artifact, self._device = network, artifact, device
        self._tokenizer, self._language = artifact.tokenizer, artifact.language
        self._prompt = RewriterPrompt(artifact.decoder, artifact.tokenizer)
        # The output layer and the tokenizer may have different sizes. Only shared ids are valid.
        size = min(len(network.head.weight), len(self._tokenizer))
        self._masks = build_token_masks(self._tokenizer, device)
        pieces = self._tokenizer.pieces[:size]
        is_banned = [not piece or bool(_BANNED_CHARACTER.search(piece)) for piece in pieces]
        is_banned[self._tokenizer.end_id] = False
        self._is_banned = torch.tensor(is_banned, device=device) | self._masks.offensive_word[:size]

    def rewrite_captions(self, requests: Sequence[GenerationRequest]) -> list[list[str]]:
        """Return up to `options.candidates` distinct, acceptable rewrites for each of `requests`.

        Later rounds only append, so the first rewrite does not depend on the number requested.
        """
        results: list[dict[tuple[str, ...], str]] = [{} for _ in requests]
        pending = list(range(len(requests)))
        round_index = 0
        while pending:
            samples_by_row = self._sample_round([requests[index] for index in pending], round_index)
            for index, samples in zip(pending, samples_by_row, strict=True):
                for text in self._rank_samples(samples, requests[index]):
                    results[index].setdefault(tuple(split_words(text, self._language)), text)
            round_index += 1
            pending = [
                index
                for index in pending
                if len(results[index]) < (count := requests[index].options.candidates)
                and round_index < MAX_ROUNDS + (count // 2 if results[index] else 0)
            ]
        return [list(texts.values()) for texts in results]

    def _rank_samples(self, samples: list[Sample], request: GenerationRequest) -> list[str]:
        scorer = RewriteScorer(request.plain_captions[0], request, self._language)
        strength = sum(scale_gains(request.style_weights))
        scored_texts = [
            (scorer.compute_score(text, sample.log_probabilities, strength), text)
            for sample in samples
            for text in [format_sentence(self._tokenizer.decode(sample.tokens), self._language)]
            if scorer.is_acceptable(text)
        ]
        return [text for _, text in sorted(scored_texts, reverse=True)]

    @torch.inference_mode()
    def _sample_round(
        self, requests: Sequence[GenerationRequest], round_index: int
    ) -> list[list[Sample]]:
        device, masks = self._device, self._masks
        captions = [self._prompt.encode_caption(request.plain_captions[0]) for request in requests]
        prompts = [
            self._prompt.encode_prefix(self._describe_style(request)) + caption
            for request, caption in zip(requests, captions, strict=True)
        ]
        max_lengths = [max(MIN_MAX_LENGTH, MAX_LENGTH_RATIO * len(ids)) for ids in captions]
        is_banned = torch.stack(list(map(self._compute_banned_tokens, requests)))
        starts_word = masks.starts_word[: len(self._is_banned)]
        word_limits = [[[request.options.max_words or torch.inf]] for request in requests]
        max_words = torch.tensor(word_limits, device=device)

        def process_logits(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
            ban_repeated_trigrams(scores, generated_ids)
            scores[..., len(starts_word) :] = -torch.inf
            word_counts = starts_word[generated_ids.clamp(max=len(starts_word) - 1)].sum(-1)
            has_reached_word_limit = word_counts[..., None] >= max_words[batch_indices]
            bans = is_banned[batch_indices, None] | (has_reached_word_limit & starts_word)
            scores[..., : len(starts_word)].masked_fill_(bans, -torch.inf)

        uniforms = np.stack(
            [self._draw_uniforms(request, round_index, max(max_lengths)) for request in requests]
        )
        temperatures = torch.full((max(max_lengths),), TEMPERATURE, device=device)
        temperatures[:OPENING_TOKEN_COUNT] = OPENING_TEMPERATURE
        gains = [scale_gains(request.style_weights) for request in requests]
        with enable_autocast(device, self._dtype):
            state = self._network.init_state(
                pad_sequences(prompts).to(device), torch.tensor(gains, device=device)
            )
            results = sample_sequences(
                self._network,
                state,
                torch.from_numpy(uniforms).to(device),
                start_id=self._tokenizer.start_id,
                end_id=self._tokenizer.end_id,
                temperatures=temperatures,
                min_probability_ratio=MIN_PROBABILITY_RATIO,
                logits_processor=process_logits,
            )
        return [
            [sample for sample in samples if len(sample.tokens) < max_length]
            for samples, max_length in zip(results, max_lengths, strict=True)
        ]

    def _compute_banned_tokens(self, request: GenerationRequest) -> Tensor:
        is_prose = not any(style.verse for style in self._list_styles(request))
        masks = self._masks
        is_banned = (masks.romantic_word | masks.appearance_word) & request.shows_child
        is_banned |= masks.has_line_break & is_prose
        return self._is_banned | is_banned[: len(self._is_banned)]

    def _draw_uniforms(
        self, request: GenerationRequest, round_index: int, max_length: int
    ) -> np.ndarray:
        """Return (samples, `max_length`) numbers, of which each step's do not depend on the length.

        The seed has the names of the styles, so that adding another style changes no caption.
        """
        names = [style.name for style in self._list_styles(request)]
        seed = compute_digest(request.options.seed, request.plain_captions[0], names, round_index)
        generator = np.random.default_rng(int(seed, 16))
        return generator.random((max_length, SAMPLES_PER_ROUND), np.float32).T

    def _describe_style(self, request: GenerationRequest) -> str:
        return join_descriptions(style.description for style in self._list_styles(request))

    def _list_styles(self, request: GenerationRequest) -> list[StyleAdapter]:
        """Return the styles that have a weight in `request`."""
        return list(compress(self._artifact.styles, request.style_weights))
