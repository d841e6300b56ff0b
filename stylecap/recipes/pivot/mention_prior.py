"""A prior on how often each keyword is mentioned in the target language.

The annotators of one language mention what those of another omit, such as a dog's color.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random

import numpy as np
from scipy.sparse import csr_array

ShuffledKeywords = tuple[int, ...]
"""The distinct lemma ids of a caption's keywords, in the source language's order."""

NEIGHBOR_COUNT = 20  # target-language sentences that represent each image
MAX_IMAGES, MAX_SENTENCES = 10_000, 50_000  # in the nearest-neighbor search
SIMILARITY_BATCH_SIZE = 500
MAX_SIBLING_CAPTIONS = 10  # of the same image, from which a caption may take keywords
# Two keywords are mutually exclusive if they co-occur in a caption less than this many times as
# often as in different captions of one image.
EXCLUSIVITY_RATIO = 0.33
SMOOTHING_MENTION_COUNT = 50


@dataclass(frozen=True)
class MentionRatePrior:
    """How often the target text's writers would mention each keyword in describing the images."""

    captions_by_image: Sequence[Sequence[ShuffledKeywords]]
    caption_counts: csr_array
    """(caption_count, vocabulary_size): the keywords of each caption."""
    image_counts: csr_array
    """(image_count, vocabulary_size): the keywords of all captions of each image."""
    target_rates: np.ndarray
    """(vocabulary_size,): the expected mentions per caption in the target language."""

    def augment_captions(self, rate_multiplier: float) -> list[list[ShuffledKeywords]]:
        """Return `captions_by_image`, with keywords added from each image's other captions.

        Each keyword's rate approaches `rate_multiplier` times the higher of its two rates.
        """
        mention_counts = self.caption_counts.sum(0)
        captions_per_image = np.array([len(captions) for captions in self.captions_by_image])
        expected_counts = self.target_rates * captions_per_image.sum()
        target_counts = rate_multiplier * np.maximum(mention_counts, expected_counts)
        eligible_counts = captions_per_image @ (self.image_counts > 0) - mention_counts
        probabilities = ((target_counts - mention_counts) / eligible_counts.clip(1)).tolist()
        is_exclusive, random = self._find_exclusive_pairs(captions_per_image), Random(0)

        def augment_caption(
            caption: ShuffledKeywords, siblings: Sequence[ShuffledKeywords]
        ) -> ShuffledKeywords:
            seen = set(caption)
            for sibling in random.sample(siblings, min(MAX_SIBLING_CAPTIONS, len(siblings))):
                for index, keyword in enumerate(sibling):
                    is_sampled = keyword not in seen and random.random() < probabilities[keyword]
                    if is_sampled and not is_exclusive[keyword, list(caption)].any():
                        caption = _insert_keyword(caption, sibling, index)
                    seen.add(keyword)
            return caption

        return [
            [augment_caption(caption, captions) for caption in captions]
            for captions in self.captions_by_image
        ]

    def compute_logit_bias(self, sequences: Sequence[Iterable[int]]) -> np.ndarray:
        """Return each keyword's log-ratio of target rate to rate in `sequences`, within ±1."""
        keyword_sets = [set(sequence) for sequence in sequences]
        mention_counts = _count_keywords(keyword_sets, len(self.target_rates)).sum(0)
        expected_counts = self.target_rates * len(sequences)
        smoothing = SMOOTHING_MENTION_COUNT
        return np.log((expected_counts + smoothing) / (mention_counts + smoothing)).clip(-1, 1)

    def _find_exclusive_pairs(self, captions_per_image: np.ndarray) -> np.ndarray:
        """Return a square mask of pairs that share images but not captions: `boy` and `child`."""
        same_caption_counts = (self.caption_counts.T @ self.caption_counts).toarray()
        same_image_counts = (self.image_counts.T @ self.image_counts).toarray()
        other_caption_count = max(1, captions_per_image.mean() - 1)
        cross_caption_counts = (same_image_counts - same_caption_counts) / other_caption_count
        return same_caption_counts + 1 < EXCLUSIVITY_RATIO * (cross_caption_counts + 1)


def estimate_mention_rates(
    captions_by_image: Sequence[Sequence[ShuffledKeywords]],
    target_sentences: Sequence[ShuffledKeywords],
    vocabulary_size: int,
) -> MentionRatePrior:
    """Estimate the prior from the `target_sentences` nearest to each of `captions_by_image`."""
    caption_counts = _count_keywords(list(chain(*captions_by_image)), vocabulary_size)
    image_keywords = [list(chain(*captions)) for captions in captions_by_image]
    image_counts = _count_keywords(image_keywords, vocabulary_size)
    sentence_counts = _count_keywords(target_sentences, vocabulary_size)
    target_rates = _compute_neighbor_rates(
        _subsample_rows(image_counts, MAX_IMAGES), _subsample_rows(sentence_counts, MAX_SENTENCES)
    )
    return MentionRatePrior(captions_by_image, caption_counts, image_counts, target_rates)


def _count_keywords(sequences: Sequence[Iterable[int]], vocabulary_size: int) -> csr_array:
    """Return the (sequence_count, vocabulary_size) counts of the keywords in `sequences`."""
    coordinates = [(row, keyword) for row, sequence in enumerate(sequences) for keyword in sequence]
    rows, columns = np.array(coordinates, int).reshape(-1, 2).T
    ones = np.ones(len(coordinates), np.float32)
    return csr_array((ones, (rows, columns)), (len(sequences), vocabulary_size))


def _subsample_rows(matrix: csr_array, max_rows: int) -> csr_array:
    return matrix[:: math.ceil(matrix.shape[0] / max_rows)]


def _compute_neighbor_rates(image_counts: csr_array, sentence_counts: csr_array) -> np.ndarray:
    """Return the fraction of the images' nearest sentences, by TF-IDF, that have each keyword."""
    sentence_count = sentence_counts.shape[0]
    idf = np.log(sentence_count / (1 + sentence_counts.sum(0)))
    sentence_norms = np.sqrt(sentence_counts @ idf**2).clip(1e-3)
    queries, neighbor_count = (image_counts * idf**2).tocsr(), min(NEIGHBOR_COUNT, sentence_count)
    selection_counts = np.zeros(sentence_count)
    for start in range(0, queries.shape[0], SIMILARITY_BATCH_SIZE):
        batch = queries[start : start + SIMILARITY_BATCH_SIZE]
        similarities = (batch @ sentence_counts.T).toarray() / sentence_norms
        neighbors = similarities.argpartition(-neighbor_count)[:, -neighbor_count:]
        selection_counts += np.bincount(neighbors.ravel(), minlength=sentence_count)
    return selection_counts @ sentence_counts / selection_counts.sum()


def _insert_keyword(
    caption: ShuffledKeywords, sibling: ShuffledKeywords, sibling_index: int
) -> ShuffledKeywords:
    """Insert `sibling[sibling_index]` into `caption`, keeping the order of shared keywords."""
    preceding = [
        caption.index(keyword) for keyword in sibling[:sibling_index] if keyword in caption
    ]
    following = [
        caption.index(keyword) for keyword in sibling[sibling_index + 1 :] if keyword in caption
    ]
    if following and (not preceding or sibling[sibling_index + 1] in caption):
        index = following[0]
    else:
        index = preceding[-1] + 1 if preceding else len(caption)
    return (*caption[:index], sibling[sibling_index], *caption[index:])
