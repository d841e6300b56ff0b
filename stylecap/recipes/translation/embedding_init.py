"""Initialization of a translator's embeddings from co-occurrence counts (PMI-SVD).

Gradient descent takes most of an epoch to learn that two rare words are similar, or translate each
other. Counting takes seconds.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from stylecap.text.special_tokens import END_ID, START_ID

TokenSequences = Sequence[np.ndarray]

# Weights relative to an embedding's main component. Noise separates tokens with equal counts.
TARGET_NOISE_WEIGHT = 0.5
SOURCE_NOISE_WEIGHT = 0.3
SOURCE_CONTEXT_WEIGHT = 0.5
MIN_CORRELATION = 0.02
MAX_SVD_RANK = 128


def compute_initial_embeddings(
    sources: TokenSequences,
    targets: TokenSequences,
    vocabulary_sizes: tuple[int, int],
    hidden_size: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return source and target embeddings, each (vocabulary_size, hidden_size) with unit rows.

    `sources` and `targets` are the token ids of aligned sentences. Target tokens are close if they
    have similar contexts, and a source token is close to its translations.
    """
    rng = np.random.default_rng(seed)
    source_size, target_size = vocabulary_sizes
    source_noise = _normalize_rows(rng.standard_normal((source_size, hidden_size)))
    target_noise = _normalize_rows(rng.standard_normal((target_size, hidden_size)))
    target_contexts = _compute_context_vectors(targets, target_size, hidden_size, rng)
    target_embeddings = _normalize_rows(target_contexts + TARGET_NOISE_WEIGHT * target_noise)
    correlations = _compute_squared_correlations(
        _build_occurrence_matrix(sources, source_size),
        _build_occurrence_matrix(targets, target_size),
    )
    translation_vectors = _normalize_rows(correlations @ target_embeddings)
    source_contexts = _compute_context_vectors(sources, source_size, hidden_size, rng)
    source_embeddings = _normalize_rows(
        translation_vectors
        + SOURCE_CONTEXT_WEIGHT * source_contexts
        + SOURCE_NOISE_WEIGHT * source_noise
    )
    return source_embeddings, target_embeddings


def _compute_context_vectors(
    sentences: TokenSequences, vocabulary_size: int, hidden_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the SVD of each token's positive PMI with its two neighbors (Levy and Goldberg, 2014).

    A random rotation maps the result to (vocabulary_size, hidden_size).
    """
    token_ids = np.insert(np.concatenate(sentences), np.cumsum([*map(len, sentences)]), END_ID)
    previous_ids = np.roll(token_ids, 1)
    previous_ids = np.where(previous_ids == END_ID, START_ID, previous_ids)
    bigram_counts = sparse.csr_array(
        (np.ones(len(token_ids)), (previous_ids, token_ids)), (vocabulary_size, vocabulary_size)
    )
    matrix = sparse.hstack([bigram_counts, bigram_counts.T]).tocoo()
    token_counts, context_weights = matrix.sum(1), matrix.sum(0) ** 0.75
    expected_counts = token_counts[matrix.row] * context_weights[matrix.col] / context_weights.sum()
    matrix.data = np.log(matrix.data / expected_counts).clip(min=0)
    rank = min(hidden_size // 2, MAX_SVD_RANK, vocabulary_size)
    left_vectors, singular_values, _ = randomized_svd(
        matrix.tocsr(), rank, n_iter=2, random_state=0
    )
    rotation, _ = np.linalg.qr(rng.standard_normal((hidden_size, len(singular_values))))
    return _normalize_rows(left_vectors * singular_values**0.5) @ rotation.T


def _build_occurrence_matrix(sentences: TokenSequences, vocabulary_size: int) -> sparse.csr_array:
    """Return a matrix (num_sentences, vocabulary_size) that is 1 where the token occurs."""
    token_ids, offsets = np.concatenate(sentences), np.cumsum([0, *map(len, sentences)])
    counts = sparse.csr_array(
        (np.ones(len(token_ids), np.float32), token_ids, offsets), (len(sentences), vocabulary_size)
    )
    counts.sum_duplicates()
    return counts.sign()


def _compute_squared_correlations(
    source_occurrences: sparse.csr_array, target_occurrences: sparse.csr_array
) -> sparse.csr_array:
    """Return the squared correlation of each source token's occurrence with each target token's.

    Correlations of at most `MIN_CORRELATION` are set to zero.
    """
    matrix = (source_occurrences.T @ target_occurrences).tocoo()
    count_products = source_occurrences.sum(0)[matrix.row] * target_occurrences.sum(0)[matrix.col]
    expected_counts = count_products / source_occurrences.shape[0]
    correlations = (matrix.data - 0.5 - expected_counts) / np.sqrt(count_products)
    matrix.data = np.where(correlations > MIN_CORRELATION, correlations**2, 0)
    matrix.eliminate_zeros()
    return matrix.tocsr()


def _normalize_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-6)
