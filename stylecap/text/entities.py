"""Names, numbers and product claims: what a style must neither learn nor add to a caption."""

import regex

from stylecap.text.content_filter import get_content_filter
from stylecap.text.pos_tagging import is_common_word
from stylecap.text.words import WORD_PATTERN, get_function_words, lemmatize_word, split_words

MIN_TITLE_CASE_WORDS = 3
_NUMBER_OR_HANDLE = regex.compile(r"\S*[\p{N}\p{Sc}%@#]\S*")
_SENTENCE_BOUNDARY = regex.compile(r"(?:^|(?<!\b(?:Mrs?|Ms|Dr|St))[.!?:\n])\W*$")
_LANGUAGES_WITH_CAPITALIZED_NOUNS = "de", "lb"


def find_entities_and_claims(text: str, language: str) -> set[str]:
    """Return the lower-cased words of `text` that are a name, a number or a factual claim."""
    claims = get_content_filter(language).factual_claims
    numbers = split_words(" ".join(_NUMBER_OR_HANDLE.findall(text)), language)
    words = split_words(text, language)
    claim_words = [*filter(claims.has_word, words), *" ".join(claims.find_phrases(words)).split()]
    return {*find_names(text, language), *numbers, *claim_words} - get_function_words(language)


def find_names(text: str, language: str) -> set[str]:
    """Return the lower-cased words of `text` that are probably names.

    Those are the words that are capitalized inside a sentence that is not in title case and, in
    English, the words that no dictionary has in lower case.
    """
    matches, function_words = list(WORD_PATTERN.finditer(text)), get_function_words(language)
    inner_words = [
        match[0]
        for match in matches
        if not _SENTENCE_BOUNDARY.search(text[: match.start()])
        and match[0].partition("'")[0].lower() not in {"i", "o", *function_words}
    ]
    capitalized = [word.lower() for word in inner_words if word[0].isupper()]
    is_title_case = len(capitalized) == len(inner_words) >= MIN_TITLE_CASE_WORDS
    capitals_mark_names = not (is_title_case or language in _LANGUAGES_WITH_CAPITALIZED_NOUNS)
    names = set(capitalized if capitals_mark_names else ())
    if language == "en":
        names.update(word for word in split_words(text, language) if not _is_english_word(word))
    return names


def _is_english_word(word: str) -> bool:
    stem = word.partition("'")[0]
    return any(
        map(is_common_word, (word, stem, stem.removesuffix("n"), lemmatize_word(stem, "en")))
    )
