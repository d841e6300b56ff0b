"""A sweep's outputs: the table of trials, the plots and the best trial's settings."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

import yaml

from stylecap.config import merge_settings
from stylecap.config.sweep import SweepSettings
from stylecap.evaluation.rendering import Series, render_chart
from stylecap.sweeps.trial_store import TrialRecord

FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"
NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def rank_trials(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    """Return `records` by descending score, with every finished trial before the others."""

    def get_sort_key(record: TrialRecord) -> tuple[bool, float]:
        score = record.latest_metrics.score if record.metrics_by_quarter else -math.inf
        return record.status != "finished", -score

    return sorted(records, key=get_sort_key)


def build_trial_table(sweep: SweepSettings, records: Sequence[TrialRecord]) -> list[list[str]]:
    """Return a header and a row for each of `records`, best first. `records` is in start order."""
    ranked_records = rank_trials(records)
    best_metrics = ranked_records[0].latest_metrics
    metric_name, styles = best_metrics.metric_name, list(best_metrics.strengths)
    sweep_start_time = min(record.start_time for record in records)
    rows = [["trial", *sweep.space, metric_name, *styles, "seconds", "ended at", "status"]]
    for record in ranked_records:
        metrics = record.latest_metrics if record.metrics_by_quarter else None
        cells = [
            1 + records.index(record),
            *map(record.parameters.get, sweep.space),
            metrics.score if metrics else "",
            *(metrics.strengths.get(style, "") if metrics else "" for style in styles),
            round(record.elapsed_seconds),
            round(max(0, record.end_time - sweep_start_time)),
            f"failed: {record.error_message}" if record.status == "failed" else record.status,
        ]
        rows.append([f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells])
    return rows


def render_result_files(sweep: SweepSettings, records: Sequence[TrialRecord]) -> dict[str, str]:
    """Return the text of each file that reports `records`, by file name."""
    best_record = rank_trials(records)[0]
    scored_records = [record for record in records if record.metrics_by_quarter]
    files = {
        "trials.csv": format_csv(build_trial_table(sweep, records)),
        "best.yaml": format_best_settings(sweep, best_record),
    }
    metric_name = best_record.latest_metrics.metric_name
    for key in sweep.space:
        if all(isinstance(record.parameters[key], int | float) for record in scored_records):
            files[f"score-{key}.svg"] = _render_score_chart(scored_records, key, metric_name)
    if best_record.latest_metrics.tradeoff_curves:
        files["pareto.svg"] = _render_pareto_chart(scored_records, best_record)
    return files


def format_csv(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as CSV, with `'` before any cell that a spreadsheet would read as a formula."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def _escape_formula(cell: str) -> str:
    is_formula = cell.startswith(FORMULA_PREFIXES) and not NUMBER_PATTERN.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def format_best_settings(sweep: SweepSettings, record: TrialRecord) -> str:
    """Return as YAML the overrides and `record`'s parameters, without output or worker settings."""
    settings = sweep.get_settings(record.parameters)
    values = settings.to_dict(exclude={"out", "overwrite", "register", "workers"})
    exported = _select_keys(values, merge_settings(sweep.overrides, record.parameters))
    specs = [f"{style}:{strength}" for style, strength in record.latest_metrics.strengths.items()]
    return yaml.safe_dump(
        merge_settings(exported, {"calibration.strengths": specs} if specs else {})
    )


def _select_keys(values: Mapping[str, Any], selection: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` whose keys are in `selection`, at every level of nesting."""
    return {
        key: _select_keys(values[key], selected) if isinstance(selected, dict) else values[key]
        for key, selected in selection.items()
        if key in values
    }


def _render_score_chart(records: Sequence[TrialRecord], key: str, metric_name: str) -> str:
    series = []
    for status in ("finished", "stopped early"):
        points = [
            (record.parameters[key], record.latest_metrics.score)
            for record in records
            if record.status == status
        ]
        if points:
            series.append(Series(status, points, is_joined=False))
    return render_chart(series, key.replace("lambda", "λ"), metric_name)


def _render_pareto_chart(records: Sequence[TrialRecord], best_record: TrialRecord) -> str:
    points = [point for record in records for point in _average_tradeoff_curves(record)]
    points.sort(reverse=True)
    pareto_front: list[tuple[float, float]] = []
    for transfer_accuracy, content_score in points:
        if not pareto_front or content_score > pareto_front[-1][1]:
            pareto_front.append((transfer_accuracy, content_score))
    series = [
        Series("trials, by strength", points, is_joined=False),
        Series("Pareto front", pareto_front),
        Series("best trial", _average_tradeoff_curves(best_record)),
    ]
    content_metric_name = best_record.latest_metrics.metric_name.partition(" at ")[0]
    return render_chart(series, "Style (T)", content_metric_name)


def _average_tradeoff_curves(record: TrialRecord) -> list[tuple[float, float]]:
    """Return, for each strength, the styles' mean transfer accuracy and mean content score."""
    points_by_strength = zip(*record.latest_metrics.tradeoff_curves.values(), strict=True)
    return [
        (mean(point.t for point in points), mean(point.content for point in points))
        for points in points_by_strength
    ]
