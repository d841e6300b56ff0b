"""Beam search on the base model, within the content filter and a limit on words."""

from collections.abc import Sequence
from typing import NamedTuple

import regex
import torch
from torch import Tensor

from stylecap.data.collate import pad_sequences
from stylecap.generation.beam_search import Hypothesis, beam_search
from stylecap.generation.logits_processors import ban_repeated_trigrams, boost_phrases
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.vlm_prompt import PromptEncoder, PromptText
from stylecap.models.precision import enable_autocast
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.text.content_filter import get_content_filter
from stylecap.text.normalization import format_sentence
from stylecap.text.words import split_words

SUBJECT_BONUS, HINT_BONUS = 3.0, 1.0
"""In nats, for each token of a prompt's nouns, until the caption has one of them."""
# In a search with a limit on words. Both are in nats.
END_BONUS = 100.0
"""Added to the end token, so that every prefix becomes a hypothesis. It is removed afterward."""
WORD_REWARD = 0.7

_CONTROL_CHARACTER = regex.compile(r"[\p{Cc}\p{Zl}\p{Zp}]")
# The words that cannot follow each English article. A noun's bonus would otherwise outweigh this.
_MISMATCHED_WORDS_BY_ARTICLE = {
    " a": regex.compile(r" (?!one|once|eu|ew)[aeio]"),
    " an": regex.compile(r" [b-dfgj-np-tv-z][a-z]"),
}


class VlmInput(NamedTuple):
    """One row of a search."""

    image_embeddings: Tensor  # (image_length, hidden_size)
    domain_weights: list[float]
    text: PromptText
    request: GenerationRequest
    boosts_hints: bool


class ScoredText(NamedTuple):
    """A caption, and the mean log-probability of its tokens."""

    text: str
    log_probability: float


class VlmDecoder:
    """Runs `network` on the prompts of `prompt_encoder`, for at most `max_length` tokens."""

    def __init__(
        self,
        network: PretrainedLm,
        prompt_encoder: PromptEncoder,
        max_length: int,
        length_penalty: float,
        dtype: torch.dtype,
    ) -> None:
        self._network, self._prompt_encoder, self._max_length = network, prompt_encoder, max_length
        self._tokenizer, self._dtype = prompt_encoder.tokenizer, dtype
        self._length_penalty = length_penalty
        self._device = network.head.weight.device
        offensive_words = get_content_filter(self._tokenizer.language).offensive
        # The output layer may have more rows than the tokenizer has tokens.
        pieces = self._tokenizer.pieces[: len(network.head.weight)]
        pieces += [""] * (len(network.head.weight) - len(pieces))
        is_banned = [
            not piece
            or bool(_CONTROL_CHARACTER.search(piece))
            or (piece[0] == " " and offensive_words.has_word(piece[1:].lower()))
            for piece in pieces
        ]
        is_banned[self._tokenizer.end_id] = False
        self._bias = torch.where(torch.tensor(is_banned, device=self._device), -torch.inf, 0.0)
        self._starts_word = torch.tensor([piece[:1] == " " for piece in pieces]).to(self._device)
        self._article_masks = [
            (
                torch.tensor([piece.lower() == article for piece in pieces], device=self._device),
                torch.tensor([bool(pattern.match(piece)) for piece in pieces], device=self._device),
            )
            for article, pattern in _MISMATCHED_WORDS_BY_ARTICLE.items()
            if self._tokenizer.language == "en"
        ]

    def generate(self, inputs: Sequence[VlmInput], beam_size: int) -> list[list[ScoredText]]:
        """Return the distinct, acceptable captions of each of `inputs`, best first.

        If a row has none, it gets its best hypothesis without the words that are not allowed.
        """
        results = self._run_beam_search(inputs, beam_size, None)
        return [
            self._select_captions(hypotheses, row.request)
            for hypotheses, row in zip(results, inputs, strict=True)
        ]

    def generate_shorter(self, row: VlmInput, beam_size: int, max_words: int) -> list[ScoredText]:
        """Return what `generate` does for one `row`, with at most `max_words` in each caption."""
        (hypotheses,) = self._run_beam_search([row], beam_size, max_words)

        def compute_rank_score(hypothesis: Hypothesis) -> float:
            return hypothesis.score + WORD_REWARD * int(self._starts_word[hypothesis.tokens].sum())

        # The scores are normalized as in `generate`, so that both give the same log-probability.
        rescored = [
            Hypothesis((score - END_BONUS) / (len(tokens) + 1) ** self._length_penalty, tokens)
            for score, tokens in sorted(hypotheses, key=compute_rank_score, reverse=True)
        ]
        return self._select_captions(rescored, row.request)

    @torch.inference_mode()
    def _run_beam_search(
        self, inputs: Sequence[VlmInput], beam_size: int, max_words: int | None
    ) -> list[list[Hypothesis]]:
        encoder, device, end_id = self._prompt_encoder, self._device, self._tokenizer.end_id
        boosts = [
            (self._tokenizer.encode([row.text.subject]), SUBJECT_BONUS)
            if row.text.subject
            else (self._tokenizer.encode(row.text.hints), HINT_BONUS * row.boosts_hints)
            for row in inputs
        ]

        def process_logits(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
            scores += self._bias
            ban_repeated_trigrams(scores, generated_ids)
            for is_article, is_mismatched in self._article_masks:
                follows_article = is_article[generated_ids[..., -1:]].any(-1, keepdim=True)
                scores.masked_fill_(follows_article & is_mismatched, -torch.inf)
            for position, index in enumerate(batch_indices.tolist()):
                boost_phrases(scores[position], generated_ids[position], *boosts[index])
            if not generated_ids.shape[-1]:
                scores[..., end_id] = -torch.inf
            if max_words:
                scores[..., end_id] += END_BONUS
                is_full = self._starts_word[generated_ids].sum(-1, keepdim=True) >= max_words
                scores.masked_fill_(is_full & self._starts_word, -torch.inf)

        prompts = pad_sequences(
            encoder.encode_texts([row.text for row in inputs]), encoder.image_ids
        )
        max_length = min(self._max_length, 2 * max_words) if max_words else self._max_length
        image_embeddings = torch.stack([row.image_embeddings for row in inputs]).to(device).float()
        with enable_autocast(device, self._dtype):
            state = self._network.init_state(
                prompts.to(device),
                torch.tensor([row.domain_weights for row in inputs], device=device),
                image_embeddings,
            )
            return beam_search(
                self._network,
                state,
                torch.full((len(inputs),), max_length, device=device),
                start_id=self._tokenizer.start_id,
                end_id=end_id,
                beam_size=beam_size,
                length_penalty=0 if max_words else self._length_penalty,
                logits_processor=process_logits,
                # With the bonus, no bound can end the search, so it runs to `max_length`.
                num_return_sequences=beam_size * (max_length + 1 if max_words else 1),
            )

    def _select_captions(
        self, hypotheses: list[Hypothesis], request: GenerationRequest
    ) -> list[ScoredText]:
        language = self._tokenizer.language
        captions = [
            ScoredText(
                format_sentence(self._tokenizer.decode(tokens), language),
                score / (len(tokens) + 1) ** (1 - self._length_penalty),
            )
            for score, tokens in hypotheses
        ]
        captions_by_words: dict[tuple[str, ...], ScoredText] = {}
        for caption, hypothesis in zip(captions, hypotheses, strict=True):
            is_finished = len(hypothesis.tokens) < self._max_length
            if is_finished and request.is_publishable(caption.text, language):
                captions_by_words.setdefault(tuple(split_words(caption.text, language)), caption)
        if captions_by_words:
            return list(captions_by_words.values())
        text = request.remove_banned_words(captions[0].text if captions else "", language)
        return [ScoredText(text, -torch.inf)]
