"""Part-of-speech tags of English words, from TextBlob's lexicon.

Importing TextBlob imports NLTK, which takes about as long as scoring 1,000 captions. So tagging
reads TextBlob's lexicon file instead, and applies the same rules to words that are not in it.
"""

import re
from functools import cache, lru_cache
from importlib.metadata import distribution

from stylecap.text.words import get_function_words

# For a word that is not in the lexicon, the first tag whose pattern occurs in it.
_UNKNOWN_WORD_PATTERNS = {
    "CD": re.compile(r"^[0-9,.:/%$-]+$"),
    "VBP": re.compile(r"(ate|ify|ise|ize)\Z"),
    "VBN": re.compile(r"ed\Z"),
    "JJ": re.compile(r"-|(able|al|ful|ible|ient|ish|ive|less|tic|ous)\Z"),
    "NNS": re.compile(r"(?<![is])s\Z"),
    "RB": re.compile(r"ly\Z"),
    "VBG": re.compile(r"ing\Z"),
}


@lru_cache(2**16)
def get_pos_tag(word: str) -> str:
    """Return the Penn Treebank tag that TextBlob's `PatternTagger` gives `word` in isolation."""
    lexicon = _load_lexicon()
    if tag := lexicon.get(word) or lexicon.get(word.lower()):
        return tag
    if word.istitle():
        return "NNP"
    tags = (tag for tag, pattern in _UNKNOWN_WORD_PATTERNS.items() if pattern.search(word))
    return next(tags, "NN")


def is_common_word(word: str) -> bool:
    """Return whether the English `word` is in the lexicon in lower case, unlike most names."""
    return word in _load_lexicon()


def is_noun(word: str, language: str) -> bool:
    """Return whether `word` is usually a noun. Outside English, every content word counts."""
    if word in get_function_words(language):
        return False
    return language != "en" or get_pos_tag(word).startswith("NN")


@cache
def _load_lexicon() -> dict[str, str]:
    """Return the most frequent tag of each word. A line holds a word and its tags, or a comment."""
    lines = distribution("textblob").locate_file("textblob/en/en-lexicon.txt").read_text("utf-8")
    entries = (line.split() for line in lines.split("\n") if not line.startswith(";;;"))
    return {fields[0]: fields[1] for fields in entries if fields}
