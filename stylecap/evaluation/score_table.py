"""The score table that the command line and the HTML report show."""

from collections.abc import Mapping

from stylecap.evaluation.evaluator import Summary

PERCENT_METRIC_PREFIXES = "bleu", "meteor", "rouge_l", "cider", "spice", "self_bleu"
"""The metrics that are conventionally reported multiplied by 100."""


def format_score_table(summaries: Mapping[str, Summary]) -> list[list[str]]:
    """Return a header row, then a row for each metric, with a column for each of `summaries`.

    A cell holds the score, the half-width of its confidence interval and, if there is a baseline,
    the difference from it with that difference's interval.
    """
    metric_names = dict.fromkeys(
        name
        for summary in summaries.values()
        for name, value in summary.items()
        if not isinstance(value, dict)
    )
    rows = [["", *summaries]]
    for name in metric_names:
        label = f"{name} ×100" if name.startswith(PERCENT_METRIC_PREFIXES) else name
        rows.append([label, *(_format_cell(name, summary) for summary in summaries.values())])
    return rows


def _format_cell(metric_name: str, summary: Summary) -> str:
    value = summary.get(metric_name, "")
    if not isinstance(value, float):
        return str(value)
    scale, decimals = (100, 1) if metric_name.startswith(PERCENT_METRIC_PREFIXES) else (1, 3)
    text = f"{scale * value:.{decimals}f}"
    if interval := summary.get("intervals", {}).get(metric_name):
        lower, upper = interval
        text += f" ±{scale * (upper - lower) / 2:.{decimals}f}"
    if comparison := summary.get("against", {}).get(metric_name):
        difference, lower, upper = (
            f"{scale * number:+.{decimals}f}"
            for number in (comparison["lead"], *comparison["interval"])
        )
        text += f" ({difference}: {lower} to {upper})"
    return text
