"""The content filter: no slurs, no obscenities, and no romantic words about a child."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import regex
import yaml

from stylecap.errors import DependencyError
from stylecap.text.words import split_words

# The word lists of glin-profanity, by language.
_PROFANITY_LIST_NAMES = {
    "ar": "arabic", "cs": "czech", "da": "danish", "de": "german", "en": "english",
    "eo": "esperanto", "es": "spanish", "fa": "persian", "fi": "finnish", "fr": "french",
    "hi": "hindi", "hu": "hungarian", "it": "italian", "ja": "japanese", "ko": "korean",
    "nl": "dutch", "no": "norwegian", "pl": "polish", "pt": "portuguese", "ru": "russian",
    "sv": "swedish", "th": "thai", "tr": "turkish", "zh": "chinese",
}  # fmt: skip
_ROMANIZED_LISTS = {"hi"}  # these hold no word in the language's own script
# The ISO 639-1, 639-2 and 639-3 codes that share a language's lists.
_ALIASES = {
    "ar": "ara arb", "cs": "ces cze", "da": "dan", "de": "deu ger", "en": "eng", "eo": "epo",
    "es": "spa", "fa": "fas per pes prs", "fi": "fin", "fr": "fra fre", "hi": "hin", "hu": "hun",
    "it": "ita", "ja": "jpn", "ko": "kor", "nl": "nld dut", "no": "nb nn nor nob nno", "pl": "pol",
    "pt": "por", "ru": "rus", "sv": "swe", "th": "tha", "tr": "tur", "zh": "zho chi cmn yue",
}  # fmt: skip
_CANONICAL_CODES = {alias: code for code, line in _ALIASES.items() for alias in line.split()}
# Suffixes that attach to a listed word: the English plural, and Korean particles.
_INFLECTION_SUFFIXES = {"en": "s", "ko": "이 가 은 는 을 를 의 에 와 과 도 야 아 들"}
_PLAIN_ENTRY = regex.compile(r"[\p{L}\p{M}\p{N} -]{2,}")
# `split_words` does not find word boundaries inside a run of these scripts, except in Chinese.
_UNSEGMENTED_WORD = regex.compile(r"[\p{Thai}\p{Hiragana}\p{Han}]{2,}")


class PhraseMatcher:
    """Words and phrases, matched whole. At either end of a word, `*` is any letters.

    `entries` are the words and phrases, in `language`. Thai and Japanese words also match as
    substrings, except inside one of the `exceptions`.
    """

    def __init__(
        self, entries: Iterable[str], language: str, exceptions: Iterable[str] = ()
    ) -> None:
        entries, canonical_code = set(entries), _CANONICAL_CODES.get(language, language)
        self._prefixes = tuple(entry[:-1] for entry in entries if entry.endswith("*"))
        self._suffixes = tuple(entry[1:] for entry in entries if entry.startswith("*"))
        phrases = {
            tuple(split_words(entry, canonical_code)) for entry in entries if "*" not in entry
        }
        self._words = {phrase[0] for phrase in phrases if len(phrase) == 1}
        self._phrases = [f" {' '.join(phrase)} " for phrase in phrases if len(phrase) > 1]
        self._first_words = {phrase[0] for phrase in phrases if len(phrase) > 1}
        self._needs_segmentation = canonical_code == "zh" and language != "zh"
        unsegmented = filter(_UNSEGMENTED_WORD.fullmatch, entries)
        self._substrings = (
            [*map(_normalize_unicode, unsegmented)] if canonical_code in ("ja", "th") else []
        )
        self._exceptions = [*map(_normalize_unicode, exceptions)]
        self.has_word = lru_cache(2**17)(self._has_word)

    def _has_word(self, word: str) -> bool:
        word = word.partition("'")[0]
        return (
            word in self._words or word.startswith(self._prefixes) or word.endswith(self._suffixes)
        )

    def _has_substring(self, text: str) -> bool:
        text = _normalize_unicode(text)
        for exception in self._exceptions:
            text = text.replace(exception, " ")
        return any(substring in text for substring in self._substrings)

    def has_match(self, words: Sequence[str]) -> bool:
        """Return whether `words`, the result of `split_words`, contain an entry."""
        words = split_words(" ".join(words), "zh") if self._needs_segmentation else words
        if any(map(self.has_word, words)):
            return True
        if self._substrings and self._has_substring("".join(words)):
            return True
        return bool(self.find_phrases(words))

    def find_phrases(self, words: Sequence[str]) -> list[str]:
        """Return the entries of several words that `words` contain."""
        if self._first_words.isdisjoint(words):
            return []
        text = f" {' '.join(words)} "
        return [phrase.strip() for phrase in self._phrases if phrase in text]


class ContentFilter:
    """The word lists of `language`, each as a `PhraseMatcher`. See content_filter.yaml."""

    def __init__(self, language: str) -> None:
        all_lists = yaml.safe_load(Path(__file__).with_name("content_filter.yaml").read_bytes())
        code = _CANONICAL_CODES.get(language, language)
        lists = {
            category: [entry.replace("_", " ") for entry in lines.get(code, "").split()]
            for category, lines in all_lists.items()
        }
        profanities = set(_load_profanity_list(code)) - set(lists["harmless"])
        self.has_word_list = bool(profanities) and code not in _ROMANIZED_LISTS
        self.has_child_rule = bool(lists["child"] and lists["romantic"])
        self.offensive = PhraseMatcher(
            [*profanities, *lists["offensive"]], language, lists["harmless"]
        )
        self.appearance = PhraseMatcher(lists["appearance"], language)
        self.child = PhraseMatcher(lists["child"], language)
        self.derogatory = PhraseMatcher(lists["derogatory"], language)
        self.factual_claims = PhraseMatcher(lists["factual_claims"], language)
        self.romantic = PhraseMatcher(lists["romantic"], language)

    def is_allowed(self, words: Sequence[str], *, shows_child: bool = False) -> bool:
        """Return whether a caption of `words` is allowed. `shows_child` describes its image."""
        if self.offensive.has_match(words):
            return False
        return not ((shows_child or self.child.has_match(words)) and self.romantic.has_match(words))


@cache
def get_content_filter(language: str) -> ContentFilter:
    """Return the shared content filter of `language`."""
    return ContentFilter(language)


def get_filter_warnings(language: str, pivot_language: str) -> list[str]:
    """Return a sentence for each part of the content filter that is inactive for a model.

    `language` is that of its captions. `pivot_language` is the one in which it detects children,
    which differs only if its captions are translated.
    """
    warnings = []
    if not get_content_filter(language).has_word_list:
        warnings.append(
            f"The content filter has no word list for language '{language}', "
            "so captions are not checked for offensive words."
        )
    return warnings + [
        f"The content filter has no rule about children for language '{code}', "
        "so captions of children are not checked for romantic or sexual words."
        for code in dict.fromkeys([language, pivot_language])
        if not get_content_filter(code).has_child_rule
    ]


def _normalize_unicode(text: str) -> str:
    """Return `text` in NFKC, which unifies the two spellings of Thai SARA AM."""
    return unicodedata.normalize("NFKC", text)


def _load_profanity_list(language: str) -> list[str]:
    """Return glin-profanity's entries for `language`, with their suffixed forms."""
    hint = "Run `pip install --force-reinstall glin-profanity`."
    package = find_spec("glin_profanity")
    if package is None or package.origin is None:
        raise DependencyError(f"the content filter needs the package glin-profanity. {hint}")
    if language not in _PROFANITY_LIST_NAMES:
        return []
    path = (
        Path(package.origin).parent
        / "data"
        / "dictionaries"
        / f"{_PROFANITY_LIST_NAMES[language]}.json"
    )
    message = f"the content filter's word list {path} is missing or corrupt. {hint}"
    try:
        entries = [entry.lower() for entry in json.loads(path.read_bytes())["words"]]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DependencyError(message) from error
    # An entry such as `a$$` would be split into harmless words, here `a`, and match those.
    if not (entries := [*filter(_PLAIN_ENTRY.fullmatch, entries)]):
        raise DependencyError(message)
    return entries + [
        entry + suffix
        for entry in entries
        for suffix in _INFLECTION_SUFFIXES.get(language, "").split()
        if not entry.endswith(suffix)
    ]
