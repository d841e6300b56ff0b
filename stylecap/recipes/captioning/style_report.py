"""The report that ends the training of styles: sample captions, and whether each style took."""

import logging
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import mean

from stylecap.data.readers.style_text import StyleCorpus
from stylecap.evaluation.metrics.wording import COPIED_NGRAM_LENGTH, compute_copy_rates
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.calibration import SampleCaptions
from stylecap.text.words import TOKEN_PATTERN, segment_words

log = logging.getLogger(__name__)

LOGGED_CAPTION_COUNT = 6
MAX_STYLED_SIMILARITY = 0.75
"""A caption that shares more of its tokens with its plain caption has no noticeable style."""


def log_style_report(
    samples: SampleCaptions, corpora: Sequence[StyleCorpus], language: str
) -> None:
    """Log some of the `samples` in each style of `corpora`, and warn if most are nearly plain."""
    for corpus in corpora:
        pairs = list(zip(samples[PLAIN], samples[corpus.name], strict=True))
        copy_rates = compute_copy_rates(samples[corpus.name], corpus.sentences, language)
        log.info(
            "\n%s: %.0f%% of its captions' words are in %d-grams of its corpus, "
            "and %.0f%% of its captions exactly match a sentence of it.",
            corpus.name,
            100 * copy_rates["copied"].mean(),
            COPIED_NGRAM_LENGTH,
            100 * copy_rates["recited"].mean(),
        )
        for plain, styled in pairs[:LOGGED_CAPTION_COUNT]:
            log.info("  %s\n    → %s", plain, styled.replace("\n", "\n      "))
        plain_fraction = mean(_is_nearly_plain(*pair, language) for pair in pairs)
        if plain_fraction >= 0.5:
            reason = f"{plain_fraction:.0%} of its sample captions are nearly plain"
            log_ineffective_style(corpus.name, reason)


def log_ineffective_style(name: str, reason: str) -> None:
    """Warn that the style `name` will hardly change a caption, which `reason` shows."""
    log.warning(
        "The style %r did not take: %s. Give more text, in one distinct voice.", name, reason
    )


def _is_nearly_plain(plain: str, styled: str, language: str) -> bool:
    plain_tokens, styled_tokens = (
        TOKEN_PATTERN.findall(segment_words(text, language)) for text in (plain, styled)
    )
    return SequenceMatcher(None, plain_tokens, styled_tokens).ratio() > MAX_STYLED_SIMILARITY
