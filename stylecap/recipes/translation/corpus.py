"""From files of sentence pairs to a tokenized, filtered and split dataset."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from stylecap.config import NmtSettings, PivotSettings
from stylecap.data.arrays import store_array
from stylecap.data.datasets import TokenizedPairs, TranslationDataset
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.pairs import read_pairs
from stylecap.data.readers.parallel import Pair, read_aligned
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.samplers import BucketBatchSampler
from stylecap.errors import ConfigError, DataError
from stylecap.io.cache_files import load_or_compute, load_or_compute_json
from stylecap.io.hashing import compute_digest, get_file_signatures
from stylecap.io.paths import get_home_directory
from stylecap.recipes.read_options import get_read_options
from stylecap.recipes.translation.filtering import filter_pairs
from stylecap.recipes.translation.shards import TextShard, read_pairs_by_index, write_text_shards
from stylecap.recipes.translation.tokenization import (
    TokenizerPair,
    TokenShard,
    load_or_train_tokenizers,
    tokenize_shards,
)
from stylecap.text.language_check import SAMPLE_PAIR_COUNT, check_pair_languages
from stylecap.text.tokenizer import Tokenizer
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

MIN_TRAINING_PAIRS = 20
MAX_EXAMPLES = 1000


@dataclass(frozen=True)
class ParallelCorpus:
    """A tokenized corpus, with its source and target tokenizers."""

    tokenizers: tuple[Tokenizer, Tokenizer]
    dataset: TranslationDataset
    examples: list[Pair]
    """The text of at most `MAX_EXAMPLES` validation pairs."""


def prepare_corpus(
    settings: NmtSettings, runner: TaskRunner, tokenizers: TokenizerPair | None = None
) -> ParallelCorpus:
    """Read, tokenize, filter and split the parallel corpus of `settings`.

    `tokenizers` are those of a model that is to be trained further. By default, they are trained on
    the corpus. `runner` tokenizes a large corpus in parallel.
    """
    data, valid_text_shards = settings.parallel_data, []
    if data.valid_source and data.valid_target:
        valid_text_shards = _read_files([data.valid_source, data.valid_target], settings)
    if not (text_shards := read_shards(settings)):
        raise ConfigError("no sentence pairs were given; set `source` and `target`, or `pairs`")
    tokenizers = tokenizers or load_or_train_tokenizers(text_shards, settings)
    shards = tokenize_shards(text_shards, tokenizers, runner)
    valid_shards = tokenize_shards(valid_text_shards, tokenizers, runner)

    lengths = _read_lengths(shards)
    valid_hashes = _read_hashes(valid_shards) if valid_shards else None
    splits = filter_pairs(lengths, _read_hashes(shards), valid_hashes, settings.corpus)
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in splits.dropped.items() if count)
    if len(splits.train) < MIN_TRAINING_PAIRS:
        raise DataError(
            f"only {len(splits.train)} pairs remain for training, and at least "
            f"{MIN_TRAINING_PAIRS} are required. Dropped: {dropped or 'none'}."
        )
    valid_indices = _select_valid_pairs(valid_shards, settings) if valid_shards else splits.valid
    log.info(
        "%s training pairs and %s validation pairs.",
        f"{len(splits.train):,}",
        f"{len(valid_indices):,}",
    )
    log.info("Dropped: %s.", dropped or "none")
    if len(splits.test):
        test_pairs = read_pairs_by_index(text_shards, splits.test)
        log.info("The test pairs are in %s", _write_test_pairs(test_pairs))

    sampler = BucketBatchSampler.from_lengths(
        splits.train,
        lengths[splits.train],
        settings.translator.micro_batch_size,
        in_tokens=settings.translator.batch_unit == "tokens",
    )
    shard_counts = (np.load(shard.target_counts_path) for shard in shards)
    smoothed_target_counts = sum(shard_counts, np.ones(len(tokenizers[1])))
    dataset = TranslationDataset(
        TokenizedPairs(tuple(shard.token_ids for shard in shards)),
        sampler,
        TokenizedPairs(tuple(shard.token_ids for shard in valid_shards or shards)),
        store_array(valid_indices),
        store_array(smoothed_target_counts),
    )
    examples = read_pairs_by_index(valid_text_shards or text_shards, valid_indices[:MAX_EXAMPLES])
    return ParallelCorpus(tokenizers, dataset, examples)


def read_shards(settings: NmtSettings | PivotSettings) -> list[TextShard]:
    """Return the training pairs of `settings` as text shards; none if it names no files."""
    data = settings.parallel_data
    files = [path for path in (data.pairs, data.source, data.target) if path]
    return _read_files(files, settings) if files else []


def _read_files(files: list[Path], settings: NmtSettings | PivotSettings) -> list[TextShard]:
    """Shard one file of pairs or two aligned `files`. Unchanged files are read from the cache."""
    data, skipped = settings.parallel_data, SkipCounts()
    languages = data.language_pair
    if len(files) == 1:
        options = get_read_options(settings, files[0], data.columns)
        pairs = read_pairs(files[0], options, skipped, languages)
        hint = "Either choose other `columns`"
    else:
        options = ReadOptions(settings.encoding, settings.text_column)
        pairs = read_aligned(files[0], files[1], options, skipped, languages)
        hint = "Either swap the files"
    if not (sample := list(islice(pairs, SAMPLE_PAIR_COUNT))):
        raise DataError(f"{files[0]} contains no sentences")
    location = " and ".join(map(str, dict.fromkeys(files)))
    check_pair_languages(sample, languages, location, f"{hint}, or correct `languages`.")
    key = compute_digest(
        get_file_signatures(files),
        data.columns,
        data.languages,
        settings.encoding,
        settings.text_column,
    )
    shards, skip_counts = load_or_compute_json(
        f"{key}-counted",
        tuple[list[TextShard], dict[str, int]],
        lambda: (write_text_shards(chain(sample, pairs)), dict(skipped)),
    )
    log_skip_counts(location, SkipCounts(skip_counts))
    return shards


def _select_valid_pairs(valid_shards: Sequence[TokenShard], settings: NmtSettings) -> np.ndarray:
    """Return the indices of the pairs of `valid_shards` with no empty or overlong side."""
    lengths, max_length = _read_lengths(valid_shards), settings.corpus.max_length
    indices = np.flatnonzero(((lengths > 0) & (lengths <= max_length)).all(1))
    path = str(settings.parallel_data.valid_source)
    if not len(indices):
        raise DataError(
            f"`valid_source` {path!r} has no pair with 1 to {max_length} tokens on each side; use "
            "other validation files, or increase `corpus.max_length`"
        )
    empty_count = int((lengths == 0).any(1).sum())
    overlong_count = len(lengths) - len(indices) - empty_count
    log_skip_counts(path, SkipCounts(empty=empty_count, overlong=overlong_count))
    return indices


def _read_lengths(shards: Sequence[TokenShard]) -> np.ndarray:
    return np.concatenate([shard.read_lengths() for shard in shards])


def _read_hashes(shards: Sequence[TokenShard]) -> np.ndarray:
    return np.concatenate([np.load(shard.hashes_path) for shard in shards])


def _write_test_pairs(pairs: list[Pair]) -> Path:
    """Return a cache directory that holds `pairs` as source.txt and target.txt."""

    def write_files(directory: Path) -> None:
        directory.mkdir()
        for name, texts in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
            (directory / f"{name}.txt").write_bytes("".join(f"{text}\n" for text in texts).encode())

    return load_or_compute(
        get_home_directory() / "pairs" / f"test-{compute_digest(pairs)}", write_files
    )
