"""The files that a sweep writes, from records built without training."""

import csv
import io
from pathlib import Path

import pytest

from stylecap.config import flatten_settings, parse_settings
from stylecap.config.sweep import SweepSettings
from stylecap.config.yaml_parser import parse_yaml_settings
from stylecap.sweeps.results import format_best_settings, format_csv, render_result_files
from stylecap.sweeps.trial_store import TrialMetrics, TrialRecord

CAPTIONS = {"images": ["images"], "captions": ["captions.txt"]}
STYLED_CAPTIONS = CAPTIONS | {"styles": ["humor"]}
PAIRS = {"source": "train.zh", "target": "train.en"}
PIVOT_TEXT = PAIRS | {"text": "captions.en"}
RUNS = [
    *(
        ("dln", inputs | {"preset": preset})
        for preset in ("small", "paper", "fluent")
        for inputs in (CAPTIONS, STYLED_CAPTIONS)
    ),
    ("pivot", CAPTIONS | PIVOT_TEXT),
    ("pivot", STYLED_CAPTIONS | PIVOT_TEXT),
    ("pivot", CAPTIONS | PIVOT_TEXT | {"preset": "paper", "styles": []}),
    ("nmt", PAIRS),
    ("nmt", PAIRS | {"preset": "paper"}),
]


def build_record(parameters, strengths):
    metrics = TrialMetrics(score=-0.25, metric_name="CS", strengths=strengths)
    return TrialRecord(
        parameters=parameters, start_time=0, status="finished", metrics_by_quarter={4: metrics}
    )


@pytest.mark.parametrize("space", [{}, {"learning_rate": "1e-5", "beam": "2"}])
@pytest.mark.parametrize(("recipe_name", "overrides"), RUNS)
def test_trial_settings_are_valid_and_best_yaml_reproduces_them(recipe_name, overrides, space):
    sweep = SweepSettings.parse_arguments(recipe_name, overrides | {"out": "model"}, space, None)
    parameters = {
        key: domain[-1] if isinstance(domain, list) else domain.high
        for key, domain in sweep.space.items()
    }
    expected = sweep.get_trial_settings(parameters, Path("trial"))
    assert parameters and parameters.items() <= flatten_settings(expected.to_dict()).items()

    strengths = dict.fromkeys(overrides.get("styles", ()), 0.75)
    text = format_best_settings(sweep, build_record(parameters, strengths))
    config = parse_yaml_settings(text, Path("best.yaml"))
    loaded = parse_settings(type(expected), config, {"out": "trial", "workers": 0})
    assert loaded.to_dict(exclude=["calibration"]) == expected.to_dict(exclude=["calibration"])
    if strengths:
        assert loaded.captioning.calibration.strengths == ("humor:0.75",)


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-A1", "@SUM(A1)", "-1+1", "-inf", "\t=1"])
def test_csv_escapes_formulas(cell):
    assert list(csv.reader(io.StringIO(format_csv([[cell]])))) == [[f"'{cell}"]]


@pytest.mark.parametrize("cell", ["-0.25", "+3", "-1e-05", "1.5", "a=b", ""])
def test_csv_preserves_numbers_and_text(cell):
    assert list(csv.reader(io.StringIO(format_csv([[cell]])))) == [[cell]]


def test_trials_csv_escapes_style_names_but_not_negative_scores():
    sweep = SweepSettings.parse_arguments("dln", {"out": "model"}, {"lambda": "0.5"}, None)
    files = render_result_files(sweep, [build_record({"lambda": 0.5}, {"-humor": 1.0})])
    (row,) = csv.DictReader(io.StringIO(files["trials.csv"]))
    assert (row["CS"], row["'-humor"]) == ("-0.25", "1")
