"""Read bilingual dictionaries: CC-CEDICT, or a table of words and their translations."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import regex

from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.pairs import read_pairs
from stylecap.data.readers.parallel import Pair
from stylecap.data.readers.parallel.cedict import is_cedict, read_cedict
from stylecap.data.readers.skipped import SkipCounts
from stylecap.errors import DataError
from stylecap.text.language_check import SAMPLE_PAIR_COUNT, check_not_swapped
from stylecap.text.lexicon import MAX_TRANSLATION_WORDS, TranslationCounts
from stylecap.text.words import get_function_words, lemmatize_text

FIRST_GLOSS_WEIGHT = 4.0  # in sentence pairs; the gloss of rank n has 1/n of it
_ANNOTATION = regex.compile(r"\([^)]*\)|\[[^\]]*\]|\{[^}]*\}|CL:[^/]*|\b(?:sb|sth|one's)\b")
_GLOSS_SEPARATOR = regex.compile("[/;,|]")


def read_dictionary(
    path: Path, options: ReadOptions, skipped: SkipCounts, languages: Pair, caption_text: str
) -> TranslationCounts:
    """Return weighted translations of the headwords spelled with `caption_text`'s characters."""
    (source, target), alphabet = languages, set(caption_text)
    weights: TranslationCounts = defaultdict(lambda: defaultdict(float))
    for word, glosses in read_dictionary_entries(path, options, skipped, languages):
        if not alphabet.issuperset(word.lower()):
            skipped["headword not in the captions"] += 1
            continue
        unit = word if word.isalpha() and source == "zh" else " ".join(lemmatize_text(word, source))
        is_used = False
        for rank, gloss in enumerate(_GLOSS_SEPARATOR.split(_ANNOTATION.sub("", glosses)), 1):
            content = [
                lemma
                for lemma in lemmatize_text(gloss, target)
                if lemma not in get_function_words(target)
            ]
            if 0 < len(content) <= MAX_TRANSLATION_WORDS:
                weights[unit][" ".join(content)] += FIRST_GLOSS_WEIGHT / rank
                is_used = True
        if not is_used:
            skipped[f"no gloss of 1 to {MAX_TRANSLATION_WORDS} content words"] += 1
    if not weights:
        raise DataError(
            f"{path} has no word of the captions. Its first column must be in {source!r}."
        )
    return {unit: dict(translations) for unit, translations in weights.items()}


def read_dictionary_entries(
    path: Path, options: ReadOptions, skipped: SkipCounts, languages: Pair
) -> Iterator[Pair]:
    """Yield each headword in `languages[0]` of `path`, with its glosses in `languages[1]`."""
    if not is_cedict(path, options.encoding):
        pairs = read_pairs(path, options, skipped, languages)
        sample = list(islice(pairs, SAMPLE_PAIR_COUNT))
        check_not_swapped(sample, languages, str(path), "Swap the dictionary's columns.")
        yield from chain(sample, pairs)
        return
    for headword, glosses in read_cedict(path, options.encoding, skipped):
        if languages[0] == "zh":
            yield headword, glosses
        else:
            yield from ((gloss, headword) for gloss in _ANNOTATION.sub("", glosses).split("/"))
