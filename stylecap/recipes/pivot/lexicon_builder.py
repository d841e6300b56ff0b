"""The construction of a lexicon for the captions' words, from sentence pairs and a dictionary."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, pairwise

from stylecap.config import PivotSettings
from stylecap.data.readers.dictionary import read_dictionary
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.io.cache_files import load_or_compute_json
from stylecap.io.hashing import compute_digest
from stylecap.recipes.read_options import get_read_options
from stylecap.recipes.translation.corpus import read_shards
from stylecap.recipes.translation.shards import TextShard
from stylecap.text.lexicon import Lexicon, TranslationCounts, count_translations
from stylecap.text.normalization import normalize_sentences
from stylecap.text.words import get_function_words, lemmatize_text
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

SHARDS_PER_GROUP = 2
MAX_ALIGNMENT_CELLS = 20_000_000  # word pairs aligned at once, each of which takes 60 bytes
MAX_SENTENCE_WORDS = 60
MIN_BIGRAM_COUNT = 5  # in the captions, for a bigram to be a candidate translation unit
LOGGED_UNIT_COUNT, MAX_TABLE_ROWS = 30, 5000
MIN_LISTED_PROBABILITY = 0.1

_AlignmentResult = tuple[list[TranslationCounts], dict[str, int]]
"""The translation counts of a group of shards, and its skipped pairs by reason."""


@dataclass(frozen=True)
class LexiconSources:
    """The sentence pairs and the dictionary, either of which may be empty."""

    shards: list[TextShard]
    dictionary: TranslationCounts


def read_lexicon_sources(settings: PivotSettings, captions: Sequence[str]) -> LexiconSources:
    """Read the sentence pairs and the dictionary in `settings`, for the source `captions`.

    This is separate from `build_lexicon`, so that errors in the files surface before slow work.
    """
    shards = read_shards(settings)
    if not (path := settings.dictionary):
        return LexiconSources(shards, {})
    options, skipped = get_read_options(settings, path), SkipCounts()
    languages, caption_text = settings.parallel_data.language_pair, " ".join(captions).lower()
    dictionary = read_dictionary(path, options, skipped, languages, caption_text)
    log_skip_counts(path, skipped)
    return LexiconSources(shards, dictionary)


def build_lexicon(
    sources: LexiconSources,
    caption_lemmas: Sequence[Sequence[str]],
    keyword_counts: Counter[str],
    settings: PivotSettings,
    runner: TaskRunner,
) -> Lexicon:
    """Align `sources` on `runner`, and return a lexicon for the lemmatized `caption_lemmas`.

    It translates into the target-language lemmas that `keyword_counts` counts.
    """
    languages = settings.parallel_data.language_pair
    bigram_counts = Counter(
        " ".join(pair) for lemmas in caption_lemmas for pair in pairwise(lemmas)
    )
    bigrams = sorted(bigram for bigram, count in bigram_counts.items() if count >= MIN_BIGRAM_COUNT)
    groups = list(batched(sources.shards, SHARDS_PER_GROUP))
    results = runner.map_shards(partial(_load_or_align, languages, bigrams), groups, "aligning")
    skipped = sum((SkipCounts(skip_counts) for _, skip_counts in results), SkipCounts())
    log_skip_counts("the sentence pairs", skipped)
    corpus_counts = [counts for group_counts, _ in results for counts in group_counts]
    lexicon = Lexicon(
        [*corpus_counts, sources.dictionary],
        keyword_counts,
        languages[0],
        settings.lexicon.domain_adaptation,
    )
    _log_coverage(lexicon, caption_lemmas, runner)
    return lexicon


def _load_or_align(
    languages: tuple[str, str], bigrams: list[str], shards: Sequence[TextShard]
) -> _AlignmentResult:
    digest = compute_digest({"languages": languages, "pairs": bigrams}, shards)
    return load_or_compute_json(
        f"{digest}-counted",
        tuple[list[TranslationCounts], dict[str, int]],
        lambda: _align_shards(languages, bigrams, shards),
    )


def _align_shards(
    languages: tuple[str, str], bigrams: list[str], shards: Sequence[TextShard]
) -> _AlignmentResult:
    distinct_pairs: dict[tuple[tuple[str, ...], ...], None] = {}
    for shard in shards:
        sources, targets = map(_lemmatize_sentences, shard.read_sides(), languages)
        distinct_pairs |= dict.fromkeys(zip(sources, targets, strict=True))
    pairs = [
        pair for pair in distinct_pairs if all(0 < len(side) <= MAX_SENTENCE_WORDS for side in pair)
    ]
    cell_count = sum(len(source) * len(target) for source, target in pairs)
    chunk_count = math.ceil(cell_count / MAX_ALIGNMENT_CELLS)
    function_words, bigram_set = get_function_words(languages[1]), set(bigrams)
    translation_counts = [
        count_translations(
            [source for source, _ in chunk],
            [target for _, target in chunk],
            function_words,
            bigram_set,
        )
        for chunk in (pairs[offset::chunk_count] for offset in range(chunk_count))
    ]
    return translation_counts, {
        "duplicate": sum(shard.pairs for shard in shards) - len(distinct_pairs),
        f"empty, or over {MAX_SENTENCE_WORDS} words": len(distinct_pairs) - len(pairs),
    }


def _lemmatize_sentences(texts: list[str], language: str) -> list[tuple[str, ...]]:
    return [tuple(lemmatize_text(text, language)) for text in normalize_sentences(texts, language)]


def _log_coverage(
    lexicon: Lexicon, caption_lemmas: Sequence[Sequence[str]], runner: TaskRunner
) -> None:
    """Log the words of `caption_lemmas` that `lexicon` lacks, and a table of its translations."""
    unit_counts = Counter(
        unit for lemmas in caption_lemmas for unit in lexicon.split_into_units(lemmas)
    )
    untranslated_counts = {
        unit: count for unit, count in unit_counts.most_common() if lexicon.is_untranslatable(unit)
    }
    percentage = 100 * sum(untranslated_counts.values()) / unit_counts.total()
    log.info("%.0f%% of the captions' words have no translation into a keyword.", percentage)
    if untranslated_counts:
        most_frequent = list(untranslated_counts.items())[:LOGGED_UNIT_COUNT]
        listing = ", ".join(f"{unit} ({count})" for unit, count in most_frequent)
        log.info("The most frequent, which a `dictionary` could supply: %s", listing)
    rows = [
        {
            "word": unit,
            "uses": str(count),
            "concepts": ", ".join(
                keyword
                for keyword, probability in lexicon.get_translations(unit).items()
                if probability > MIN_LISTED_PROBABILITY
            ),
            "lost": "yes" if unit in untranslated_counts else "",
        }
        for unit, count in unit_counts.most_common(MAX_TABLE_ROWS)
    ]
    runner.log_table("lexicon", rows)
