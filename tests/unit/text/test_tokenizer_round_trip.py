"""Encoding and decoding with a translator's tokenizers."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stylecap.text.normalization import normalize_sentences
from stylecap.text.tokenizer import Tokenizer
from stylecap.text.tokenizer_training import train_translation_tokenizer

CORPUS = ["the pH is 7 - 2", "用 Python 写代码。", "Tu viens\u00a0?"] * 2
LANGUAGES = ["en", "fr", "zh", "ja"]

words = st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1) | st.sampled_from(
    ["i", "n't", "'s", "-", ".", "(", ")", "pH", "東京", "です", "。", "\ufffd", "</s>"]
)


def train_tokenizer(language, *, texts=CORPUS, word_level=False, is_target=True):
    tokenizer = train_translation_tokenizer(
        texts, language, 300, word_level=word_level, is_target=is_target
    )
    return Tokenizer.from_dict(json.loads(json.dumps(tokenizer.to_dict())))


def decode_encoded(tokenizer, text):
    return tokenizer.decode(tokenizer.encode([text])[0])


@pytest.fixture(scope="module", params=LANGUAGES)
def target_tokenizer(request):
    return train_tokenizer(request.param)


@given(words, st.lists(st.tuples(st.sampled_from(["", " ", "\u00a0", "\u202f"]), words)))
def test_target_subwords_round_trip(target_tokenizer, first_word, later_words):
    text = unicodedata.normalize("NFC", first_word + "".join(map("".join, later_words)))
    assert decode_encoded(target_tokenizer, text) == text


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "i do n't know . it is written 東京 in kanji ( really )"),
        ("fr", "eBay : 12 - 5 , etc. et le fichier .bashrc\u202f!"),
        ("zh", "我用 Linux 和 Git 工作， 也用Vim。"),
        ("ja", "新しい iPad を 買った！\u3000嬉しい。"),
    ],
)
def test_target_subwords_preserve_case_and_spacing(language, text):
    assert decode_encoded(train_tokenizer(language), text) == text


@pytest.fixture(scope="module")
def source_tokenizer():
    return train_tokenizer("en", is_target=False)


@given(st.text())
def test_source_subwords_lose_no_character(source_tokenizer, text):
    assert decode_encoded(source_tokenizer, text) == normalize_sentences([text], "en")[0]


def test_word_level_tokenizer_round_trips_names_and_punctuation():
    text = "Well, I met Tom in Paris (twice)."
    assert decode_encoded(train_tokenizer("en", texts=[text] * 2, word_level=True), text) == text


def test_truncated_utf8_sequence_decodes_to_replacement_character():
    tokenizer = train_tokenizer("en")
    assert tokenizer.decode(tokenizer.encode(["a 龍"])[0][:-1]) == "a \ufffd"


def test_source_subwords_ignore_spaces_next_to_chinese_characters():
    tokenizer = train_tokenizer("zh", is_target=False)
    assert tokenizer.encode(["我 用 Linux 。"]) == tokenizer.encode(["我用Linux。"])


def test_preserve_spacing_keeps_token_ids_of_text_without_typographic_spaces():
    texts = [" a  b\tc\u3000d\x1fe\r", "cafe\u0301 au lait"] * 2
    source = train_tokenizer("en", texts=texts, is_target=False)
    assert train_tokenizer("en", texts=texts).encode(texts) == source.encode(texts)


def test_word_level_tokenizer_truecases_and_detokenizes():
    tokenizer = train_tokenizer("en", texts=["So the pH rose, Ann said."], word_level=True)
    assert decode_encoded(tokenizer, "ph rose , ann said . so") == "pH rose, Ann said. So"
