"""Measures of style and grounding for models trained on the synthetic dataset."""

from statistics import mean

import pytest

from stylecap.data.synthetic.scenes import BACKGROUNDS, COLORS, SHAPES
from stylecap.text.words import get_function_words, split_words


@pytest.fixture(scope="session")
def compute_style_rate(synthetic_dataset):
    """A function that returns the fraction of `captions` that use the vocabulary of `style`.

    Such a caption has `min_word_count` content words that are in the style's corpus, and in
    neither the plain captions nor another style's corpus.
    """

    def read_words(path):
        return set(split_words(path.read_text("utf-8"), "en"))

    directory = synthetic_dataset.directory
    words_by_style = {path.stem: read_words(path) for path in (directory / "styles").iterdir()}
    plain_words = read_words(directory / "pairs.en") | get_function_words("en")

    def compute_rate(captions, style, min_word_count=2):
        other_styles = (words for name, words in words_by_style.items() if name != style)
        style_words = words_by_style[style].difference(plain_words, *other_styles)
        word_counts = (len(style_words & set(split_words(text, "en"))) for text in captions)
        return mean(count >= min_word_count for count in word_counts)

    return compute_rate


@pytest.fixture(scope="session")
def compute_grounding_rates(extract_facts, expected_facts):
    """A function that scores `captions` of the first test images on each kind of fact.

    A rate is the fraction of captions that name exactly the image's colors, shapes or background,
    in any order. Guessing scores 1/10 on the colors, and 1/3 on the other two.
    """

    def compute_rates(captions):
        pairs = [
            (set(extract_facts(caption)), set(expected))
            for caption, expected in zip(captions, expected_facts[: len(captions)], strict=True)
        ]
        words_by_kind = {"colors": COLORS, "shapes": SHAPES, "background": BACKGROUNDS}
        return {
            kind: mean((actual ^ expected).isdisjoint(words) for actual, expected in pairs)
            for kind, words in words_by_kind.items()
        }

    return compute_rates


@pytest.fixture(scope="session")
def compute_exact_fact_rate(extract_facts, expected_facts):
    """A function that returns the fraction of `captions` with all their image's facts, in order."""

    def compute_rate(captions):
        pairs = zip(captions, expected_facts[: len(captions)], strict=True)
        return mean(extract_facts(caption) == expected for caption, expected in pairs)

    return compute_rate
