"""The decoding options of captioners and translators."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from stylecap.config.base import Config


class GenerationConfig(Config):
    """The parameters of beam search and of its logits processors. Stored with each model."""

    beam_size: Annotated[int, Field(ge=1, le=64)] = Field(1, alias="beam")
    """The number of hypotheses kept for each input."""
    length_penalty: NonNegativeFloat = 0.0
    """A finished hypothesis's log-probability is divided by its length to this power."""
    block_repeats: bool = True
    """Ban repeated trigrams, and penalize repeated content words."""
    one_sentence: bool = True
    """End at the first sentence terminator, and penalize long captions."""
    coverage_penalty: NonNegativeFloat = Field(4.0, alias="coverage")
    """The penalty, in nats, for each of the image's keywords that a caption omits."""
    shortlist_size: NonNegativeInt = Field(0, alias="shortlist")
    """Score only this many frequent words, plus candidates from the source; 0 scores all."""


CAPTION_ONLY_KEYS = "block_repeats", "one_sentence", "coverage"
"""The keys of `GenerationConfig` that translators do not use."""
