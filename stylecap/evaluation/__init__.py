"""Evaluation of captioners and translators: metrics, confidence intervals and the HTML report."""

from stylecap.evaluation.runner import run_evaluation

__all__ = ["run_evaluation"]
