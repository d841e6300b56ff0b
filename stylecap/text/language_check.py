"""Check that text is in its declared language, and that a corpus's two sides are not swapped."""

from collections.abc import Sequence
from statistics import median

import regex

from stylecap.errors import DataError
from stylecap.text.words import UNSPACED_CHARACTERS, UNSPACED_LANGUAGES, detect_language

SAMPLE_PAIR_COUNT = 1000
_MAX_CLASSIFIED_TEXTS, _MAX_CLASSIFIED_CHARACTERS = 200, 500
# Log-likelihood ratios, in nats. Evidence from one side alone must be stronger than from both.
_MIN_TOTAL_MARGIN, _MIN_MEDIAN_MARGIN, _MIN_ONE_SIDED_MEDIAN_MARGIN = 40, 0.5, 8
_CJK_CHARACTER = regex.compile(f"[{UNSPACED_CHARACTERS}]")


def check_pair_languages(
    pairs: Sequence[tuple[str, str]], languages: tuple[str, str], location: str, hint: str
) -> None:
    """Raise `DataError` if `pairs` are swapped, or a side's script contradicts `languages`.

    `location` names the input in the message, and `hint` says how to swap its sides.
    """
    check_not_swapped(pairs, languages, location, hint)
    for index, (side, language) in enumerate(zip(("source", "target"), languages, strict=True)):
        texts = [pair[index] for pair in pairs if pair[index].strip()]
        is_cjk = sum(bool(_CJK_CHARACTER.search(text)) for text in texts) > len(texts) / 2
        if texts and is_cjk != (language in UNSPACED_LANGUAGES):
            raise DataError(
                f"{location}: the {side} {texts[0][:40]!r} does not look like {language!r}, and "
                f"the languages are {'-'.join(languages)}.\n"
                f"Are the languages wrong, or the sides swapped? {hint}"
            )


def check_not_swapped(
    pairs: Sequence[tuple[str, str]], languages: tuple[str, str], location: str, hint: str
) -> None:
    """Raise `DataError`, with `location` and `hint`, if `pairs` reverse `languages`."""
    if are_swapped([pair[0] for pair in pairs], [pair[1] for pair in pairs], languages):
        source, target = languages
        raise DataError(
            f"{location}: the languages are swapped. Expected {source}-{target}, but the source is "
            f"in {target!r} and the target is in {source!r}.\n{hint}"
        )


def are_swapped(sources: Sequence[str], targets: Sequence[str], languages: tuple[str, str]) -> bool:
    """Return whether `sources` are in `languages[1]` and `targets` in `languages[0]`.

    A classifier's bias between two related languages affects both sides in the same direction,
    so it cannot produce this result.
    """
    source, target = languages
    if source == target:
        return False
    sides = [_compute_margins(sources, target, source), _compute_margins(targets, source, target)]
    return _is_decisive(sides, _MIN_MEDIAN_MARGIN)


def is_in_other_language(texts: Sequence[str], other: str, expected: str) -> bool:
    """Return whether `texts` are clearly in the language `other`, and not in `expected`."""
    margins = _compute_margins(texts, other, expected)
    return _is_decisive([margins], _MIN_ONE_SIDED_MEDIAN_MARGIN) and detect_language(texts) == other


def _compute_margins(texts: Sequence[str], language: str, alternative: str) -> list[float]:
    """Return the log-likelihood ratio of `language` to `alternative` for a sample of `texts`."""
    import py3langid  # slow to load, and not needed for captioning

    distinct = [text for text in dict.fromkeys(texts) if any(map(str.isalpha, text))]
    margins = []
    for text in distinct[:: 1 + len(distinct) // _MAX_CLASSIFIED_TEXTS]:
        scores = dict(py3langid.rank(text[:_MAX_CLASSIFIED_CHARACTERS]))
        # The best remaining language substitutes for one that the classifier does not know.
        fallback = max(scores[code] for code in scores.keys() - {language, alternative})
        margins.append(scores.get(language, fallback) - scores.get(alternative, fallback))
    return margins


def _is_decisive(sides: list[list[float]], min_median: float) -> bool:
    is_consistent = all(margins and median(margins) > min_median for margins in sides)
    return is_consistent and sum(map(sum, sides)) > _MIN_TOTAL_MARGIN
