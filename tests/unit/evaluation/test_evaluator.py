import pytest

from stylecap.evaluation.evaluator import CaptionEvaluator


def test_unavailable_metrics_are_omitted_with_reason(monkeypatch):
    monkeypatch.setenv("PATH", "")
    evaluator = CaptionEvaluator([["a dog runs"]], "en")
    scores = evaluator.compute_scores("plain", ["A dog runs."])
    assert float(scores["rouge_l"]) == 1
    assert scores.keys().isdisjoint({"meteor", "spice", "cider"})
    assert "Java" in evaluator.unavailable_metrics["meteor"]
    assert "at least two images" in evaluator.unavailable_metrics["cider"]


def test_english_only_metrics_are_omitted_for_chinese():
    evaluator = CaptionEvaluator([["狗在跑"], ["猫在睡觉"]], "zh")
    scores = evaluator.compute_scores("plain", ["狗在跑。", "猫在睡觉。"])
    assert float(scores["bleu_1"]) == pytest.approx(1)
    assert evaluator.unavailable_metrics.keys() == {"meteor", "spice", "cs"}
