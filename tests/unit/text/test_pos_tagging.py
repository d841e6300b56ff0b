"""Tags equal those of TextBlob's public tagger."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textblob.en import lexicon, parser

from stylecap.text.pos_tagging import get_pos_tag, is_noun

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # TextBlob leaves files open

SUFFIXES = [
    "ing",
    "ly",
    "s",
    "is",
    "ous",
    "ss",
    "us",
    "able",
    "al",
    "ful",
    "ible",
    "ient",
    "ish",
    "ive",
    "less",
    "tic",
    "ed",
    "ate",
    "ify",
    "ise",
    "ize",
    "1",
    "%",
    ".",
    "x",
]


def get_textblob_tag(word):
    return parser.find_tags([word])[0][1]


def test_lexicon_words_have_textblob_tags():
    assert len(lexicon) > 90_000
    assert {word: get_pos_tag(word) for word in lexicon} == dict(lexicon.items())


@pytest.mark.parametrize("stem", ["", "zqx", "Zqx", "ZQX", "zq-x", "98,76", "DOG"])
def test_unknown_words_have_textblob_tags(stem):
    words = [stem + suffix for suffix in ["", *SUFFIXES]]
    assert [*map(get_pos_tag, words)] == [*map(get_textblob_tag, words)]


@given(st.text())
def test_arbitrary_text_has_textblob_tag(word):
    assert get_pos_tag(word) == get_textblob_tag(word)


def test_every_content_word_is_a_noun_outside_english():
    assert [is_noun(word, "en") for word in ("dog", "wooden", "the")] == [True, False, False]
    assert [is_noun(word, "de") for word in ("hölzern", "der")] == [True, False]
