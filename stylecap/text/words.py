"""Language-specific processing: word segmentation, lemmas, word classes and language detection.

jieba, simplemma, py3langid and stopwordsiso are imported on first use, since they are slow to load
and most commands need at most one.
"""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import regex

from stylecap.io.paths import get_optional_cache_directory

UNSPACED_CHARACTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
UNSPACED_LANGUAGES = frozenset({"ja", "lzh", "yue", "zh"})
WORD_PATTERN = regex.compile(
    r"\p{Han}+|\p{Hiragana}+|[\p{Katakana}ー]+"
    rf"|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_CHARACTERS}]]+(?:'\p{{Latin}}+)?",
    regex.V1,
)
TOKEN_PATTERN = regex.compile(rf"{WORD_PATTERN.pattern}|\n|\S", regex.V1)
SENTENCE_TERMINATORS = ".!?。！？।؟"

ENGLISH_FUNCTION_WORDS = frozenset(
    """a about above across after against all along alongside also am amid among an and another any
    are around as at atop away be been before behind being below beneath beside between both but by
    can could did do does doing down during each for from had has have having he her here hers
    herself him himself his how i if in inside into is it it's its itself just like may me might my
    near next no nor not of off on one onto or other others our out outside over own past s she
    should so some something such than that the their them themselves then there these they this
    those though through to too toward towards under underneath until up upon very was we were what
    when where which while whilst who whose will with within without would you your""".split()  # noqa: SIM905
)
ENGLISH_RELATIONS = frozenset(
    """above across after against along and around at away behind beside between by down for from in
    inside into near next of off on onto out outside over past through to toward towards under up
    with""".split()  # noqa: SIM905
)
ENGLISH_NON_FINAL_WORDS = frozenset(
    """a an and as at because but for from into its my nor of or than the their whose with
    your""".split()  # noqa: SIM905
)
# Frequent caption words to which simplemma gives another lemma than to their other forms.
ENGLISH_LEMMA_OVERRIDES = {
    "buying": "buy", "cola": "cola", "crosses": "cross", "crossing": "cross", "cutting": "cut",
    "feeding": "feed", "hanging": "hang", "playing": "play", "serving": "serve", "singing": "sing",
    "sitting": "sit", "smoking": "smoke", "swinging": "swing", "writing": "write",
}  # fmt: skip
_MAX_DETECTION_TEXTS = 200


@cache
def _load_chinese_segmenter() -> Callable[[str], list[str]]:
    with warnings.catch_warnings(action="ignore"):  # its patterns have invalid escape sequences
        import jieba

    jieba.setLogLevel(logging.ERROR)
    segmenter = jieba.Tokenizer()
    # jieba unmarshals its cache, so other users must not be able to write there.
    segmenter.tmp_dir = str(get_optional_cache_directory())
    return segmenter.lcut


def segment_words(text: str, language: str) -> str:
    """Return `text` with spaces between its words, even if `language` is written without."""
    if language == "zh":
        return " ".join(word for word in _load_chinese_segmenter()(text) if word != " ")
    return " ".join(TOKEN_PATTERN.findall(text)) if language == "ja" else text


def split_words(text: str, language: str) -> list[str]:
    """Return the words of `text` in lower case, without punctuation."""
    return WORD_PATTERN.findall(segment_words(text, language).lower())


@lru_cache(2**18)
def lemmatize_word(word: str, language: str) -> str:
    """Return the lemma of `word`, or `word` itself if `language` has no lemmatizer."""
    import simplemma
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    if language == "en" and word in ENGLISH_LEMMA_OVERRIDES:
        return ENGLISH_LEMMA_OVERRIDES[word]
    return simplemma.lemmatize(word, language).lower() if language in SUPPORTED_LANGUAGES else word


def lemmatize_text(text: str, language: str) -> list[str]:
    """Return the lemma of each word of `text`."""
    return [lemmatize_word(word, language) for word in split_words(text, language)]


def detect_language(texts: Sequence[str]) -> str | None:
    """Return the language of the majority of a sample of `texts`, or None without a majority."""
    import py3langid

    sample = texts[:: 1 + len(texts) // _MAX_DETECTION_TEXTS]
    votes = Counter(py3langid.classify(text)[0] for text in sample)
    return next((language for language, count in votes.items() if count > len(sample) / 2), None)


def detect_caption_language(captions: Sequence[str]) -> str:
    """Return the language of `captions`, by default English.

    Three frequent words identify English captions, which avoids loading the classifier.
    """
    sample = captions[:: 1 + len(captions) // _MAX_DETECTION_TEXTS]
    english_count = sum(
        not {"the", "with", "and"}.isdisjoint(caption.lower().split()) for caption in sample
    )
    return "en" if english_count > len(sample) / 5 else detect_language(sample) or "en"


@cache
def get_function_words(language: str) -> frozenset[str]:
    """Return the function words of `language`, which denote nothing in an image."""
    if language == "en":
        return ENGLISH_FUNCTION_WORDS
    import stopwordsiso

    # The longer entries of these lists include words such as "man", "two" and "small".
    max_length = 1 if language in UNSPACED_LANGUAGES else 3
    return frozenset(word for word in stopwordsiso.stopwords(language) if len(word) <= max_length)


def get_relation_words(language: str) -> frozenset[str]:
    """Return the function words that depend on the image: a dog is `in` or `near` the water."""
    return ENGLISH_RELATIONS if language == "en" else frozenset()


def get_trigrams(text: str, language: str) -> list[tuple[str, str, str]]:
    """Return each sequence of three consecutive words of `text`."""
    words = split_words(text, language)
    return list(zip(words, words[1:], words[2:], strict=False))


def has_repeated_trigram(text: str, language: str) -> bool:
    """Return whether a word trigram occurs more than once in `text`."""
    trigrams = get_trigrams(text, language)
    return len(set(trigrams)) < len(trigrams)
