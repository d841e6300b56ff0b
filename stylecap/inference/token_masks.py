"""Boolean masks over a captioner's vocabulary, computed once from each token's decoded text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import regex
import torch
from torch import Tensor

from stylecap.text.content_filter import get_content_filter
from stylecap.text.tokenizer import Tokenizer
from stylecap.text.words import SENTENCE_TERMINATORS, get_function_words

# Letters and unpaired punctuation only, so that a caption never has to close a quotation.
_ALLOWED_TEXT = regex.compile(
    rf"(?:[\p{{L}}\p{{M}}\ufffd \n,;:—，；：、¿¡{SENTENCE_TERMINATORS}-]|(?<! )')+"
)
_REPEATED_SPACE_OR_PUNCTUATION = regex.compile(r"\s\s|[^\w\s\ufffd]{2}")
_SENTENCE_START = regex.compile(r" ?[\p{L}\ufffd¿¡]")


@dataclass(frozen=True)
class TokenMasks:
    """Each mask is (vocabulary_size,). Word masks cover the tokens that start with a space."""

    words: list[str]
    """The lower-cased text of each token that starts with a space; empty for the others."""
    starts_word: Tensor
    always_banned: Tensor
    offensive_word: Tensor
    romantic_word: Tensor
    appearance_word: Tensor
    content_word: Tensor
    factual_word: Tensor
    has_line_break: Tensor
    ends_sentence: Tensor
    ends_in_whitespace: Tensor
    cannot_start_sentence: Tensor
    unspaced_filtered_ids: Tensor
    """The offensive or romantic tokens without a leading space. Each starts a word only if it
    comes first or follows whitespace."""
    is_unspaced_offensive: Tensor
    """For each of `unspaced_filtered_ids`, whether it is offensive, and not merely romantic."""


def build_token_masks(tokenizer: Tokenizer, device: torch.device) -> TokenMasks:
    """Return the masks of `tokenizer`'s vocabulary on `device`."""
    pieces, language = tokenizer.pieces, tokenizer.language
    words = [piece[1:].lower() if piece[:1] == " " else "" for piece in pieces]
    content_filter, function_words = get_content_filter(language), get_function_words(language)

    def match_pieces(predicate: Callable[[str], object]) -> Tensor:
        return torch.from_numpy(np.fromiter(map(predicate, pieces), bool)).to(device)

    def match_words(predicate: Callable[[str], bool]) -> Tensor:
        matches = (word and predicate(word) for word in words)
        return torch.from_numpy(np.fromiter(matches, bool)).to(device)

    always_banned = ~match_pieces(_ALLOWED_TEXT.fullmatch)
    always_banned |= match_pieces(_REPEATED_SPACE_OR_PUNCTUATION.search)
    always_banned |= (offensive_word := match_words(content_filter.offensive.has_word))
    always_banned[tokenizer.end_id] = False
    is_offensive_by_id = {
        token_id: content_filter.offensive.has_word(word)
        for token_id, word in enumerate(map(str.lower, pieces))
        if word[:1].isalpha()
        and (content_filter.offensive.has_word(word) or content_filter.romantic.has_word(word))
    }
    return TokenMasks(
        words=words,
        starts_word=match_words(bool),
        always_banned=always_banned,
        offensive_word=offensive_word,
        appearance_word=match_words(content_filter.appearance.has_word),
        romantic_word=match_words(content_filter.romantic.has_word),
        content_word=match_words(lambda word: word.isalpha() and word not in function_words),
        factual_word=match_words(content_filter.factual_claims.has_word),
        has_line_break=match_pieces(lambda piece: "\n" in piece),
        ends_sentence=match_pieces(lambda piece: piece.endswith(tuple(SENTENCE_TERMINATORS))),
        ends_in_whitespace=match_pieces(lambda piece: piece[-1:].isspace()),
        cannot_start_sentence=~match_pieces(_SENTENCE_START.match),
        unspaced_filtered_ids=torch.tensor([*is_offensive_by_id], dtype=torch.long, device=device),
        is_unspaced_offensive=torch.tensor(
            [*is_offensive_by_id.values()], dtype=torch.bool, device=device
        ),
    )
