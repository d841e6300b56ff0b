"""Training a corpus's tokenizers, and tokenizing its shards. Both results are cached."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from stylecap.config import NmtSettings
from stylecap.data.arrays import RaggedArray, store_array
from stylecap.io.cache_files import get_json_cache_path, load_or_compute_json
from stylecap.io.hashing import compute_digest
from stylecap.recipes.translation.shards import TextShard
from stylecap.text.special_tokens import END_ID
from stylecap.text.tokenizer import Tokenizer
from stylecap.text.tokenizer_training import train_translation_tokenizer
from stylecap.training.task import TaskRunner

TokenizerPair = tuple[Tokenizer, Tokenizer]
"""The source's tokenizer and the target's."""

# The limits of the sample on which tokenizers are trained.
MAX_SAMPLED_PAIRS = 300_000
MAX_SAMPLED_CHARACTERS = 1000  # of each sentence
ENCODING_BATCH_SIZE = 5000  # sentences
MAX_LOCAL_SHARDS = 2  # this many are tokenized in less time than a worker takes to start


@dataclass(frozen=True)
class TokenShard:
    """The cached arrays of a tokenized `TextShard`."""

    token_ids: RaggedArray
    """Sources and targets in alternate rows."""
    hashes_path: Path
    """An array (num_pairs, 2) of sentence hashes, which ignore case and spacing."""
    target_counts_path: Path
    """An array (vocabulary_size,) of the frequency of each target token."""

    def has_all_files(self) -> bool:
        """Return whether every array is still in the cache."""
        id_paths = self.token_ids.offsets_path, self.token_ids.values_path
        return all(path.exists() for path in (self.hashes_path, self.target_counts_path, *id_paths))

    def read_lengths(self) -> np.ndarray:
        """Return the token count of each sentence, clipped to fit int16, as (num_pairs, 2)."""
        lengths = np.diff(np.load(self.token_ids.offsets_path))
        return lengths.clip(max=2**14).astype(np.int16).reshape(-1, 2)


@dataclass(frozen=True)
class ShardTokenizer:
    """A picklable function from a `TextShard` to its `TokenShard`, which it caches."""

    tokenizers: TokenizerPair = field(compare=False)
    key: str
    """The digest of `tokenizers`."""

    def __call__(self, shard: TextShard) -> TokenShard:
        """Return the tokens of `shard`, from the cache if possible."""
        cached = self._load_or_tokenize(shard)
        return cached if cached.has_all_files() else self._tokenize_shard(shard)

    def is_cached(self, shard: TextShard) -> bool:
        """Return whether the tokens of `shard` are in the cache."""
        has_record = get_json_cache_path(self._get_cache_key(shard)).exists()
        return has_record and self._load_or_tokenize(shard).has_all_files()

    def _get_cache_key(self, shard: TextShard) -> str:
        return compute_digest("tokens", shard, self.key)

    def _load_or_tokenize(self, shard: TextShard) -> TokenShard:
        return load_or_compute_json(
            self._get_cache_key(shard), TokenShard, lambda: self._tokenize_shard(shard)
        )

    def _tokenize_shard(self, shard: TextShard) -> TokenShard:
        token_ids: list[Sequence[int]] = [()] * (2 * shard.pairs)
        hashes = np.zeros((shard.pairs, 2), np.uint64)
        sides = zip(shard.read_sides(), _get_shared_instance(self).tokenizers, strict=True)
        for side, (raw_texts, tokenizer) in enumerate(sides):
            texts = tokenizer.config.normalize_texts(raw_texts)
            batches = batched(texts, ENCODING_BATCH_SIZE)
            token_ids[side::2] = chain.from_iterable(map(tokenizer.encode_normalized, batches))
            hash_inputs = "\n".join(texts).lower().replace(" ", "").encode().split(b"\n")
            hashes[:, side] = np.fromiter(map(xxhash.xxh3_64_intdigest, hash_inputs), np.uint64)
        target_ids = np.fromiter(chain.from_iterable(token_ids[1::2]), np.int64)
        target_counts = np.bincount(target_ids, minlength=len(self.tokenizers[1]))
        target_counts[END_ID] = shard.pairs
        dtype = np.min_scalar_type(max(map(len, self.tokenizers)))
        return TokenShard(
            RaggedArray.from_rows(token_ids, dtype), store_array(hashes), store_array(target_counts)
        )


def load_or_train_tokenizers(
    shards: Sequence[TextShard], settings: NmtSettings, *, preserve_target_spacing: bool = True
) -> TokenizerPair:
    """Return tokenizers trained on an evenly spaced sample of `shards`.

    Without `preserve_target_spacing`, targets are normalized like sources, as in format 1.
    """
    languages, vocabulary_size = (
        settings.parallel_data.language_pair,
        settings.corpus.vocabulary_size,
    )
    word_level = settings.model_type == "lstm_seq2seq"

    def train_tokenizers() -> list[dict[str, Any]]:
        sides = zip(_sample_sides(shards), languages, (False, preserve_target_spacing), strict=True)
        return [
            train_translation_tokenizer(
                texts, language, vocabulary_size, word_level=word_level, is_target=is_target
            ).to_dict()
            for texts, language, is_target in sides
        ]

    shard_names = [shard.path.name for shard in shards]
    key = compute_digest(
        "tokenizers", shard_names, languages, word_level, vocabulary_size, preserve_target_spacing
    )
    source, target = load_or_compute_json(key, list[dict[str, Any]], train_tokenizers)
    return Tokenizer.from_dict(source), Tokenizer.from_dict(target)


def tokenize_shards(
    shards: Sequence[TextShard], tokenizers: TokenizerPair, runner: TaskRunner
) -> list[TokenShard]:
    """Return the tokens of `shards`. If many are not cached, `runner` tokenizes those."""
    if not shards:
        return []
    key = compute_digest([tokenizer.to_dict() for tokenizer in tokenizers])
    shard_tokenizer = ShardTokenizer(tokenizers, key)
    pending_shards = [shard for shard in shards if not shard_tokenizer.is_cached(shard)]
    if len(pending_shards) > MAX_LOCAL_SHARDS:
        runner.map_shards(shard_tokenizer, pending_shards, "tokenizing")
    return [shard_tokenizer(shard) for shard in shards]


def _sample_sides(shards: Sequence[TextShard]) -> tuple[list[str], list[str]]:
    stride = math.ceil(sum(shard.pairs for shard in shards) / MAX_SAMPLED_PAIRS)
    samples: tuple[list[str], list[str]] = [], []
    for shard in shards:
        for sample, sentences in zip(samples, shard.read_sides(), strict=True):
            sample += (sentence[:MAX_SAMPLED_CHARACTERS] for sentence in sentences[::stride])
    return samples


@lru_cache(1)
def _get_shared_instance(shard_tokenizer: ShardTokenizer) -> ShardTokenizer:
    """Return the first instance equal to `shard_tokenizer` that this process received.

    A worker receives a new copy with each shard, and each copy that is used retains 25 MB.
    """
    return shard_tokenizer
