"""Word segmentation for metrics. In scripts without word spacing, it ignores whitespace."""

import regex

from stylecap.text.words import split_words

CHINESE_LANGUAGES = frozenset({"cmn", "lzh", "wuu", "yue", "zh"})
# Line_Break=SA covers Thai, Lao, Khmer, Myanmar and the Tai scripts.
_UNSPACED_CLASS = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Bopomofo}\p{Line_Break=SA}"
    r"\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}]"
)
_UNSPACED_CHARACTER = regex.compile(_UNSPACED_CLASS)
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_WORD_SEPARATOR = regex.compile(r"[\s\u200b]+")
_GRAPHEME_OR_WORD = regex.compile(
    rf"[{_UNSPACED_CLASS}&&[\p{{L}}\p{{N}}]]\p{{M}}*"
    rf"|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED_CLASS}]+",
    regex.V1,
)
# A Han character is about one word, or five letters of an embedded Latin name.
_MIN_UNSPACED_FRACTION = 0.2


def is_unspaced(text: str) -> bool:
    """Return whether `text` is mainly in a script that has no spaces between words."""
    if text.isascii():
        return False
    unspaced_count = len(_UNSPACED_CHARACTER.findall(text))
    return unspaced_count > _MIN_UNSPACED_FRACTION * len(_LETTER.findall(text))


def remove_word_spacing(text: str) -> str:
    """Remove the spaces and zero-width spaces from `text` if its script does not need them."""
    return _WORD_SEPARATOR.sub("", text) if is_unspaced(text) else text


def is_character_level(text: str, language: str) -> bool:
    """Return whether `segment_words` splits `text` into characters, for lack of a segmenter."""
    return language not in CHINESE_LANGUAGES and is_unspaced(text)


def segment_words(text: str, language: str) -> list[str]:
    """Split `text` into lower-case tokens, without punctuation.

    Chinese is segmented by jieba. In other scripts without word spacing, a token is one character
    with its combining marks. `language` is an ISO 639 code.
    """
    text = remove_word_spacing(text)
    if is_character_level(text, language):
        return _GRAPHEME_OR_WORD.findall(text.lower())
    return split_words(text, "zh" if language in CHINESE_LANGUAGES else language)
