"""The word agreement that scores a pivot sweep."""

import pytest

from stylecap.sweeps.objectives import WordAgreementEvaluator


def test_agreement_is_mean_f_score_of_content_words():
    evaluator = WordAgreementEvaluator([["dog ball", "dog"], ["cat"]], "en")
    score = evaluator.compute_content_score(["A dog with a ball.", "The horse."])
    assert score == pytest.approx(((1 + 2 / 3) / 2 + 0) / 2)
    assert evaluator.content_metric_name == "Agreement"
