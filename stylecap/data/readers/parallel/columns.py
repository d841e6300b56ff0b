"""Select the source and target columns of a table, by their names or by their languages."""

import re
from itertools import chain

from stylecap.data.readers.parallel import Pair
from stylecap.data.readers.tables import Table, count_words
from stylecap.text.words import detect_language

DEFAULT_LANGUAGES = "zh", "en"
ROLE_NAMES = ("source", "src", "input"), ("target", "tgt", "trg", "translation", "output")
LANGUAGE_CODES = {
    "arabic": "ar", "bengali": "bn", "chinese": "zh", "czech": "cs", "danish": "da", "dutch": "nl",
    "english": "en", "finnish": "fi", "french": "fr", "german": "de", "greek": "el", "hebrew": "he",
    "hindi": "hi", "hungarian": "hu", "indonesian": "id", "italian": "it", "japanese": "ja",
    "korean": "ko", "persian": "fa", "polish": "pl", "portuguese": "pt", "romanian": "ro",
    "russian": "ru", "spanish": "es", "swedish": "sv", "thai": "th", "turkish": "tr",
    "ukrainian": "uk", "vietnamese": "vi",
}  # fmt: skip
# Matches `translation.en`, `source_text` and `zh-cn` as well as the bare names.
_COLUMN_NAME = re.compile(
    r"(?:(?:text|sentence|translation)[_. ])?([a-z]+)"
    r"(?:[_. ](?:text|sentence)s?|[-_](?:[a-z]{2}|han[st]))?"
)


def _normalize_name(column: str) -> str:
    """Reduce the name of `column` to a role name or a language code, where it is one."""
    name = match[1] if (match := _COLUMN_NAME.fullmatch(column)) else column
    return LANGUAGE_CODES.get(name, name)


def is_pair_column_name(field: str, languages: Pair | None) -> bool:
    """Return whether the case-folded `field` names a role, or a language of `languages`."""
    # Codes such as `de` and `it` are also words, so they count only for the expected languages.
    codes = languages or {*LANGUAGE_CODES.values()} - {"he", "hi", "id", "it"}
    return field in LANGUAGE_CODES or _normalize_name(field) in chain(codes, *ROLE_NAMES)


def match_header(table: Table, languages: Pair | None) -> list[int]:
    """Return the indices that the header names: by language, by role, or by one of each."""
    names = [*map(_normalize_name, table.columns)]
    codes = [name for name in names if name in LANGUAGE_CODES.values() and name != "id"]
    if not languages and len(codes) == 2 and set(codes) != set(DEFAULT_LANGUAGES):
        return [names.index(code) for code in codes]
    indices_by_language = [
        [index for index, name in enumerate(names) if name == language]
        for language in languages or DEFAULT_LANGUAGES
    ]
    indices_by_role = [
        [index for index, name in enumerate(names) if name in side] for side in ROLE_NAMES
    ]
    indices_by_language_or_role = [
        left + right for left, right in zip(indices_by_language, indices_by_role, strict=True)
    ]
    if (
        indices := _get_unique_indices(indices_by_language)
        or _get_unique_indices(indices_by_role)
        or _get_unique_indices(indices_by_language_or_role)
    ):
        return indices
    # Of two text columns, one name determines both, unless the other is a third language's.
    columns = zip(*table.sample, strict=True)
    is_text = all(any(map(str.isalpha, "".join(map(str, column)))) for column in columns)
    if len(names) == 2 and is_text and languages and set(codes) <= set(languages):
        sources, targets = indices_by_language if any(indices_by_language) else indices_by_role
        return _get_unique_indices(
            [
                sources or [1 - index for index in targets],
                targets or [1 - index for index in sources],
            ]
        )
    return []


def match_languages(table: Table, languages: Pair | None) -> list[int]:
    """Return the columns in `languages`; with None, the default ones or the only two of prose."""
    detected = detect_column_languages(table)
    candidates = [
        [index for index in detected if detected[index] == language]
        for language in languages or DEFAULT_LANGUAGES
    ]
    return _get_unique_indices(candidates) or ([] if languages else list(detected))


def detect_column_languages(table: Table) -> dict[int, str | None]:
    """Return the language of each column of prose, which excludes names, ids and attributions."""
    columns = ([*map(str, column)] for column in zip(*table.sample, strict=True))
    return {
        index: detect_language([" ".join(fields)[:20_000]])
        for index, fields in enumerate(columns)
        if sum(map(_count_prose_words, fields)) >= len(fields) / 2
        and len(set(fields)) > len(fields) / 4
    }


def _count_prose_words(field: str) -> int:
    return 0 if field.startswith("CC-BY") else count_words(field)  # Tatoeba's attributions


def _get_unique_indices(candidates: list[list[int]]) -> list[int]:
    """Return the source and target index if `candidates` has exactly one of each."""
    is_unique = all(len(side) == 1 for side in candidates) and candidates[0] != candidates[1]
    return [side[0] for side in candidates] if is_unique else []
