"""The logits processor of caption decoding: token bans and keyword coverage."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.data.collate import pad_sequences
from stylecap.generation.beam_search import LogitsProcessor
from stylecap.generation.logits_processors import (
    apply_coverage_penalty,
    ban_repeated_trigrams,
    penalize_repeated_tokens,
)
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.token_masks import build_token_masks

MIN_VERSE_WEIGHT = 0.3  # from this weight, a style in verse may break its lines
# Both in nats.
REPETITION_PENALTY = 4.0
OVERLENGTH_PENALTY = 0.3
"""The penalty, in nats, on not ending the sentence, for each token past half of `max_length`."""


class CaptionLogitsProcessorFactory:
    """Builds the logits processor for each batch of requests to the captioner `artifact`."""

    def __init__(self, artifact: CaptionerArtifact, device: torch.device) -> None:
        self._artifact, self._config, self._device = artifact, artifact.generation, device
        self._masks = build_token_masks(artifact.tokenizer, device)
        self._repetition_penalties = REPETITION_PENALTY * self._masks.content_word
        self._get_keyword_token_ids = lru_cache(2**16)(self._find_keyword_token_ids)

    def __call__(self, requests: Sequence[GenerationRequest]) -> LogitsProcessor:
        """Return the logits processor of a search whose rows are `requests`."""
        masks, config, tokenizer = self._masks, self._config, self._artifact.tokenizer
        bias = torch.stack([self._compute_bias(request) for request in requests])
        keyword_token_ids = self._collate_keyword_token_ids(requests)
        shows_child = [[request.shows_child] for request in requests]
        unspaced_bans = masks.is_unspaced_offensive | torch.tensor(shows_child, device=self._device)
        word_limits = [[[request.options.max_words or torch.inf]] for request in requests]
        has_word_limit = any(request.options.max_words for request in requests)
        max_words = torch.tensor(word_limits, device=self._device)

        def process_logits(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
            scores += bias[batch_indices, None]
            starts_word = masks.ends_in_whitespace[generated_ids[..., -1:]].all(-1, keepdim=True)
            is_banned = starts_word & unspaced_bans[batch_indices, None]
            scores[..., masks.unspaced_filtered_ids] += torch.where(is_banned, -torch.inf, 0.0)
            if config.block_repeats:
                penalize_repeated_tokens(scores, generated_ids, self._repetition_penalties)
                ban_repeated_trigrams(scores, generated_ids)
            if keyword_token_ids is not None:
                apply_coverage_penalty(
                    scores,
                    generated_ids,
                    keyword_token_ids[batch_indices],
                    end_id=tokenizer.end_id,
                    coverage_penalty=config.coverage_penalty,
                    repetition_penalty=REPETITION_PENALTY,
                )
            if has_word_limit:
                word_counts = masks.starts_word[generated_ids].sum(-1, keepdim=True)
                is_full = word_counts >= max_words[batch_indices]
                scores.masked_fill_(is_full & masks.starts_word, -torch.inf)
            self._enforce_sentence_boundaries(scores, generated_ids)

        return process_logits

    def _compute_bias(self, request: GenerationRequest) -> Tensor:
        """Return the (vocabulary_size,) bias of `request`, which is the same at every step."""
        masks, is_styled = self._masks, any(request.style_weights)
        banned = masks.always_banned | (masks.romantic_word & request.shows_child)
        weighted_styles = zip(request.style_weights, self._artifact.styles, strict=False)
        if not any(style.verse and weight >= MIN_VERSE_WEIGHT for weight, style in weighted_styles):
            banned |= masks.has_line_break
        if is_styled and request.keywords:
            ungrounded_facts = masks.factual_word.clone()
            for keyword in request.keywords:
                ungrounded_facts[self._get_keyword_token_ids(keyword)] = False
            banned |= ungrounded_facts
        return torch.where(banned, -torch.inf, 0.0)

    def _find_keyword_token_ids(self, keyword: str) -> list[int]:
        """Return the first token of `keyword`, and each of its single-token inflections."""
        tokenizer, vocabulary = self._artifact.tokenizer, self._artifact.keywords
        forms = [keyword, *(vocabulary.forms.get(keyword, []) if vocabulary else [])]
        encodings = tokenizer.encode(forms + [form.capitalize() for form in forms])
        # Some SentencePiece tokenizers encode the leading space as a separate token.
        keyword_ids, *form_encodings = (
            ids[1:]
            if ids[1:] and tokenizer.pieces[ids[0]] == " " and self._masks.words[ids[1]]
            else ids
            for ids in encodings
        )
        token_ids = {*keyword_ids[:1], *(ids[0] for ids in form_encodings if len(ids) == 1)}
        return sorted(token_id for token_id in token_ids if self._masks.content_word[token_id])

    def _collate_keyword_token_ids(self, requests: Sequence[GenerationRequest]) -> Tensor | None:
        """Return (batch_size, keywords, forms), or None if there is no coverage to enforce."""
        groups_by_request = [self._group_keyword_token_ids(request) for request in requests]
        max_keywords = max(map(len, groups_by_request))
        if not max_keywords or not self._config.coverage_penalty:
            return None
        padded_groups = [
            token_ids
            for groups in groups_by_request
            for token_ids in groups + [[]] * (max_keywords - len(groups))
        ]
        token_ids = pad_sequences(padded_groups).unflatten(0, (len(requests), max_keywords))
        return token_ids.to(self._device)

    def _group_keyword_token_ids(self, request: GenerationRequest) -> list[list[int]]:
        """Return the tokens of each keyword. A token that two share belongs to the earlier one."""
        keywords_by_token_id = {
            token_id: keyword
            for keyword in reversed(request.keywords)
            for token_id in self._get_keyword_token_ids(keyword)
        }
        groups = defaultdict(list)
        for token_id, keyword in keywords_by_token_id.items():
            groups[keyword].append(token_id)
        return list(groups.values())

    def _enforce_sentence_boundaries(self, scores: Tensor, generated_ids: Tensor) -> None:
        """Make a caption start with a word, and end only after a sentence terminator."""
        length, max_length = generated_ids.shape[-1], self._artifact.max_length
        end_id, ends_sentence = self._artifact.tokenizer.end_id, self._masks.ends_sentence
        if length == 0:
            scores[..., self._masks.cannot_start_sentence] = -torch.inf
            return
        is_terminated, end_scores = (
            ends_sentence[generated_ids[..., -1]],
            scores[..., end_id].clone(),
        )
        if self._config.one_sentence:
            scores[is_terminated] = -torch.inf
            if length > max_length / 2:
                scores -= OVERLENGTH_PENALTY * (length - max_length / 2) * ~ends_sentence
        scores[..., end_id] = end_scores.masked_fill(
            ~is_terminated & (length < max_length), -torch.inf
        )
