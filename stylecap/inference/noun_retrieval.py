"""Ranking general nouns, and a user's keywords, by how well they match an image."""

from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.artifacts.noun_index import MAX_NOUN_WORDS, NounIndex
from stylecap.models.image_encoders import ImageTextMatcher
from stylecap.text.words import lemmatize_text

MAX_HINTS = 4
# All in the matcher's logits.
FREQUENCY_WEIGHT = 0.3
"""The weight of a noun's log count. Among thousands of rare nouns, some match by chance."""
HINT_MARGIN = 3.0
"""How far below the best noun a hint may score."""
MATCH_MARGIN = 2.5
"""How far below the best general noun a user's keyword, or a kind of graphic, may match."""
MIN_MATCH_LOGIT = -8.0
"""A noun that scores less is taken to be absent from the image."""
MIN_GRAPHIC_LOGIT = -5.0
"""Photographs match the descriptions below at about -9 or less, and graphics at -3 or more."""
GRAPHIC_NOUNS_BY_DESCRIPTION = {
    "a solid color background.": "background",
    "a graph of data.": "chart",
    "a screenshot of text.": "screenshot",
}


class NounMatches(NamedTuple):
    """The nouns that match one image."""

    hints: list[str]
    """Best first. There is at least one."""
    best_logit: float
    """The highest logit of any noun in the index."""


class NounRetriever:
    """Searches `index`, which `matcher` embedded."""

    def __init__(self, index: NounIndex, matcher: ImageTextMatcher) -> None:
        self._nouns, self._matcher = index.nouns, matcher
        self._embeddings = F.normalize(index.embeddings.float())
        self._priors = FREQUENCY_WEIGHT * index.counts.log()
        self._indices_by_noun = {noun: position for position, noun in enumerate(index.nouns)}
        self._keyword_cache: dict[tuple[str, ...], Tensor] = {}
        self._keyword_lock = Lock()
        self._graphic_embeddings = matcher.embed_texts(list(GRAPHIC_NOUNS_BY_DESCRIPTION)).cpu()

    def find_nouns(self, image_embedding: Tensor) -> NounMatches:
        """Return the nouns that match the unit vector `image_embedding`."""
        logits = self._matcher.compute_logits(image_embedding, self._embeddings)
        scores, indices = (logits + self._priors).topk(min(MAX_HINTS, len(logits)))
        indices = indices[scores >= scores[0] - HINT_MARGIN]
        return NounMatches([self._nouns[index] for index in indices.tolist()], float(logits.max()))

    def find_graphic_noun(self, image_embedding: Tensor, matches: NounMatches) -> str:
        """Return the kind of graphic that `image_embedding` is, or nothing for a photograph.

        A graphic must match about as well as the nouns `matches`, unlike a product on a backdrop.
        """
        logits = self._matcher.compute_logits(image_embedding, self._graphic_embeddings)
        nouns = list(GRAPHIC_NOUNS_BY_DESCRIPTION.values())
        threshold = max(MIN_GRAPHIC_LOGIT, matches.best_logit - MATCH_MARGIN)
        return nouns[int(logits.argmax())] if logits.max() >= threshold else ""

    def find_subject(self, image_embedding: Tensor, words: Sequence[str]) -> str:
        """Return the noun in `words` that matches `image_embedding` best, if they have any."""
        if not (indices := self._find_noun_indices(words)):
            return ""
        return self._nouns[indices[int((self._embeddings[indices] @ image_embedding).argmax())]]

    def has_absent_noun(self, image_embedding: Tensor, words: Sequence[str]) -> bool:
        """Return whether `words` have nouns, and none of them matches `image_embedding`."""
        embeddings = self._embeddings[self._find_noun_indices(words)]
        logits = self._matcher.compute_logits(image_embedding, embeddings)
        return len(logits) > 0 and bool(logits.max() < MIN_MATCH_LOGIT)

    def compute_noun_probability(self, image_embedding: Tensor, words: Sequence[str]) -> float:
        """Return the probability that the best noun for `image_embedding` is in `words`."""
        scores = self._matcher.compute_logits(image_embedding, self._embeddings) + self._priors
        return float(scores.softmax(0)[self._find_noun_indices(words)].sum())

    def find_keyword(
        self, image_embedding: Tensor, keywords: tuple[str, ...], matches: NounMatches
    ) -> str:
        """Return the best of `keywords`, if it matches about as well as the nouns `matches` do."""
        if not keywords:
            return ""
        with self._keyword_lock:  # all images of a call have the same keywords, on any thread
            if keywords not in self._keyword_cache:
                self._keyword_cache = {keywords: self._matcher.embed_nouns(keywords).cpu()}
            embeddings = self._keyword_cache[keywords]
        logit, index = torch.max(self._matcher.compute_logits(image_embedding, embeddings), 0)
        is_match = logit >= max(MIN_MATCH_LOGIT, matches.best_logit - MATCH_MARGIN)
        return keywords[int(index)] if is_match else ""

    def _find_noun_indices(self, words: Sequence[str]) -> list[int]:
        phrases = (
            " ".join(words[start : start + length])
            for length in range(1, MAX_NOUN_WORDS + 1)
            for start in range(len(words))
        )
        forms = dict.fromkeys(form for text in phrases for form in (text, text.removesuffix("s")))
        return [self._indices_by_noun[form] for form in forms if form in self._indices_by_noun]


def mentions_noun(text: str, noun: str, language: str) -> bool:
    """Return whether `text`, in `language`, has the words of `noun` in any inflection."""
    padded_text, padded_noun = (
        f" {' '.join(lemmatize_text(part, language))} " for part in (text, noun)
    )
    return padded_noun in padded_text
