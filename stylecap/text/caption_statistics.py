"""Word statistics of the plain captions. A model stores them, so a new style needs no captions."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Self

from pydantic import BaseModel


class CaptionStatistics(BaseModel):
    """The word counts of a keyword model's plain captions."""

    counts: Counter[str]
    """The count of each word that occurs more than once."""
    sample_keywords: list[list[str]] = []
    """The tagger's keywords for some held-out images, which substitute for those images."""

    @classmethod
    def from_captions(cls, captions: Sequence[list[str]]) -> Self:
        """Return the statistics of `captions`, each of which is a list of words."""
        counts = Counter(chain(*captions))
        return cls(counts=Counter({word: count for word, count in counts.items() if count > 1}))
