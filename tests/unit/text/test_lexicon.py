"""Translating a caption's words into keywords."""

from random import Random

import pytest

from stylecap.text.lexicon import Lexicon, count_translations

TRANSLATIONS = {
    "狗": "dog", "黑": "black", "小男孩": "little boy", "跑": "run", "球": "ball", "红": "red",
    "马": "horse", "草": "grass", "滑板 车": "scooter", "车": "car", "滑板": "skateboard",
    "哲学": "philosophy", "的": "of",
}  # fmt: skip
KEYWORDS = " ".join(TRANSLATIONS.values()).replace("philosophy of", "").split()


@pytest.fixture(scope="module")
def lexicon():
    rng = Random(0)
    samples = [rng.sample(list(TRANSLATIONS), 3) for _ in range(1500)]
    samples = [units for units in samples if not {"滑板", "车"} <= set(units)]
    sources = [" ".join(units).split() for units in samples]
    targets = [" ".join(map(TRANSLATIONS.get, reversed(units))).split() for units in samples]
    counts = count_translations(sources, targets, {"of"}, {"滑板 车"})
    return Lexicon([counts], dict.fromkeys(KEYWORDS, 10), "zh", 0.5)


def test_translations_may_be_one_to_many_or_many_to_one(lexicon):
    assert lexicon.translate_words(["小男孩", "的", "滑板", "车"]) == ["little", "boy", "scooter"]


def test_unknown_compound_is_translated_by_its_parts(lexicon):
    assert lexicon.translate_words(["黑狗"]) == ["black", "dog"]


def test_only_content_words_without_a_keyword_are_untranslatable(lexicon):
    words = "哲学", "飞盘", "的", "狗"
    assert list(filter(lexicon.is_untranslatable, words)) == ["哲学", "飞盘"]


def test_domain_adaptation_prefers_the_translation_that_captions_use():
    counts = {"草地": {"meadow": 12, "grass": 10}}
    lexicon = Lexicon([counts], {"meadow": 5, "grass": 500}, "zh", 0.5)
    assert lexicon.get_translations("草地")["grass"] > 0.9
