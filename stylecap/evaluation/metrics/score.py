"""A corpus-level score with per-image statistics, for bootstrap confidence intervals."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

RESAMPLE_COUNT = 1000
INTERVAL_QUANTILES = 0.025, 0.975


class Score(NamedTuple):
    """A metric as a function of summed per-image statistics. `float(score)` is its value."""

    statistics: np.ndarray
    """The sufficient statistics of each image, (images, statistics)."""
    formula: Callable[[np.ndarray], np.ndarray]
    """Maps sums of rows of `statistics`, (..., statistics), to scores, (...)."""

    @classmethod
    def from_mean(cls, values: ArrayLike, corpus_score: float | None = None) -> Self:
        """Return the score that is the mean of the per-image `values`.

        `corpus_score` is for a metric such as METEOR, whose corpus-level value only approximates
        that mean. The score of any set of two or more images is then shifted by the difference.
        """
        values = np.asarray(values, float)
        offset = 0 if corpus_score is None else corpus_score - values.mean()

        def compute_mean(sums: np.ndarray) -> np.ndarray:
            value_sum, image_count = sums[..., 0], sums[..., 1]
            return value_sum / image_count + offset * (image_count > 1)

        return cls(np.stack([values, np.ones_like(values)], 1), compute_mean)

    def __float__(self) -> float:
        return float(self.formula(self.statistics.sum(0)))

    def get_per_image_values(self) -> list[float]:
        """Return the score of each image alone."""
        return self.formula(self.statistics).tolist()

    def compute_confidence_interval(self, baseline: "Score | None" = None) -> list[float]:
        """Return the lower and upper bounds of the 95% bootstrap interval of this score.

        With a `baseline` on the same images, the interval is that of the paired difference.
        """
        values = self._compute_resampled_scores()
        if baseline is not None:
            values = values - baseline._compute_resampled_scores()
        return np.quantile(values, INTERVAL_QUANTILES).tolist()

    def _compute_resampled_scores(self) -> np.ndarray:
        sums = _draw_resample_counts(len(self.statistics)) @ self.statistics.astype(np.float32)
        return self.formula(sums.astype(float))


@lru_cache(1)
def _draw_resample_counts(image_count: int) -> np.ndarray:
    """Return how often each resample draws each image, (RESAMPLE_COUNT, image_count).

    The seed is fixed, so that all scores share their resamples and differences are paired.
    """
    generator = np.random.default_rng(0)
    counts = np.empty((RESAMPLE_COUNT, image_count), np.float32)
    for row in counts:
        image_indices = generator.integers(image_count, size=image_count)
        row[:] = np.bincount(image_indices, minlength=image_count)
    return counts
