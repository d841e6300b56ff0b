import numpy as np
import pytest

from stylecap.evaluation.metrics.score import Score


def test_paired_interval_detects_difference_within_overlapping_intervals():
    values = np.random.default_rng(0).random(200)
    score, baseline = Score.from_mean(values + 0.01), Score.from_mean(values)
    assert score.compute_confidence_interval()[0] < baseline.compute_confidence_interval()[1]
    assert score.compute_confidence_interval(baseline) == pytest.approx([0.01, 0.01], abs=1e-5)
