"""BLEU, ROUGE-L and CIDEr. The values equal pycocoevalcap's, but come from sparse matrices."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from stylecap.evaluation.metrics.ngrams import Tokens, count_ngrams
from stylecap.evaluation.metrics.score import Score

MAX_ORDER = 4
# pycocoevalcap adds these to BLEU's ratios, to avoid zero and division by zero.
NUMERATOR_EPSILON, DENOMINATOR_EPSILON = 1e-15, 1e-9
ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0


def compute_overlap_scores(
    captions: Sequence[Tokens], references: Sequence[Sequence[Tokens]]
) -> dict[str, Score]:
    """Return `bleu_1` to `bleu_4`, `rouge_l` and `cider` of `captions` against `references`.

    Both have one entry for each image: its caption, and the list of its references.
    """
    image_count = len(captions)
    flat_references = [reference for texts in references for reference in texts]
    references_per_image = np.array([len(texts) for texts in references])
    image_indices = np.arange(image_count).repeat(references_per_image)  # of each reference
    caption_lengths = np.array([len(caption) for caption in captions])
    reference_lengths = np.array([len(reference) for reference in flat_references])

    match_counts, similarities = [], np.zeros(len(flat_references))
    for counts in count_ngrams([*captions, *flat_references], MAX_ORDER):
        # Each matrix is (references, n-grams): a caption's row is repeated for each reference.
        caption_counts, reference_counts = counts[:image_count][image_indices], counts[image_count:]
        clipped_counts = caption_counts.minimum(reference_counts)
        match_counts.append(_count_clipped_matches(clipped_counts, image_indices, image_count))
        similarities += _compute_tfidf_cosines(
            caption_counts, reference_counts, clipped_counts, image_indices, image_count
        )

    paired_lengths = caption_lengths[image_indices]
    length_differences = np.maximum(paired_lengths, 1) - np.maximum(reference_lengths, 1)
    length_penalties = np.exp(-(length_differences**2) / (2 * CIDER_SIGMA**2))
    similarity_sums = np.bincount(image_indices, similarities * length_penalties)
    cider = 10 * similarity_sums / references_per_image / MAX_ORDER

    ngram_counts = [np.maximum(caption_lengths - offset, 0) for offset in range(MAX_ORDER)]
    closest_lengths = _find_closest_lengths(paired_lengths, reference_lengths, references_per_image)
    bleu_statistics = np.stack([*match_counts, *ngram_counts, closest_lengths], 1)
    scores = {
        f"bleu_{order}": Score(bleu_statistics, partial(_compute_bleu, order))
        for order in range(1, MAX_ORDER + 1)
    }
    scores["rouge_l"] = Score.from_mean(list(map(_compute_rouge_l, captions, references)))
    scores["cider"] = Score.from_mean(cider)
    return scores


def _count_clipped_matches(
    clipped_counts: sparse.csr_array, image_indices: np.ndarray, image_count: int
) -> np.ndarray:
    """Count each caption's n-grams, each clipped to its maximum count in any one reference."""
    entries, ngram_count = clipped_counts.tocoo(), clipped_counts.shape[1]
    keys = image_indices[entries.row] * ngram_count + entries.col  # (image, n-gram) pairs
    unique_keys, key_indices = np.unique(keys, return_inverse=True)
    max_counts = np.zeros(len(unique_keys))
    np.maximum.at(max_counts, key_indices, entries.data)
    return np.bincount(unique_keys // ngram_count, max_counts, image_count)


def _compute_tfidf_cosines(
    caption_counts: sparse.csr_array,
    reference_counts: sparse.csr_array,
    clipped_counts: sparse.csr_array,
    image_indices: np.ndarray,
    image_count: int,
) -> np.ndarray:
    """Return the clipped cosine similarity of each reference's TF-IDF vector and its caption's."""
    reference_count = len(image_indices)
    membership = sparse.csr_array(  # (images, references)
        (np.ones(reference_count), (image_indices, np.arange(reference_count)))
    )
    document_frequencies = (membership @ reference_counts).sign().sum(0)
    squared_idf = np.log(image_count / np.maximum(document_frequencies, 1)) ** 2
    norm_products = np.sqrt(
        (caption_counts.power(2) @ squared_idf) * (reference_counts.power(2) @ squared_idf)
    )
    dot_products = clipped_counts.multiply(reference_counts) @ squared_idf
    return dot_products / np.where(norm_products, norm_products, 1)


def _find_closest_lengths(
    paired_lengths: np.ndarray, reference_lengths: np.ndarray, references_per_image: np.ndarray
) -> np.ndarray:
    """Return each image's reference length closest to its caption's; the shorter one on a tie.

    `paired_lengths` holds, for each reference, the length of its image's caption.
    """
    radix = reference_lengths.max() + 1
    sort_keys = abs(paired_lengths - reference_lengths) * radix + reference_lengths
    start_indices = references_per_image.cumsum() - references_per_image
    return np.minimum.reduceat(sort_keys, start_indices) % radix


def _compute_bleu(order: int, statistics: np.ndarray) -> np.ndarray:
    """Return BLEU-`order` from `statistics`, (..., 2 * MAX_ORDER + 1).

    The columns are the match count of each order, the n-gram count of each order, and the
    reference length.
    """
    match_counts = statistics[..., :order]
    ngram_counts = statistics[..., MAX_ORDER : MAX_ORDER + order]
    caption_length, reference_length = statistics[..., MAX_ORDER], statistics[..., -1]
    precisions = (match_counts + NUMERATOR_EPSILON) / (ngram_counts + DENOMINATOR_EPSILON)
    length_ratio = (caption_length + NUMERATOR_EPSILON) / (reference_length + DENOMINATOR_EPSILON)
    brevity_penalty = np.exp(np.minimum(1 - 1 / length_ratio, 0))
    return precisions.prod(-1) ** (1 / order) * brevity_penalty


def _compute_rouge_l(caption: Tokens, references: Sequence[Tokens]) -> float:
    """Return ROUGE-L, with the bit-parallel longest common subsequence of Hyyrö (2004)."""
    caption = caption or [""]  # pycocoevalcap splits an empty text into one empty token
    position_masks: dict[str, int] = defaultdict(int)
    for position, token in enumerate(caption):
        position_masks[token] |= 1 << position
    full_mask = (1 << len(caption)) - 1
    precision = recall = 0.0
    for reference in references:
        reference = reference or [""]
        unmatched_bits = full_mask
        for mask in filter(None, map(position_masks.get, reference)):
            unmatched_bits = (unmatched_bits + (unmatched_bits & mask)) | (unmatched_bits & ~mask)
        lcs_length = len(caption) - (unmatched_bits & full_mask).bit_count()
        precision = max(precision, lcs_length / len(caption))
        recall = max(recall, lcs_length / len(reference))
    if not precision:
        return 0.0
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)
