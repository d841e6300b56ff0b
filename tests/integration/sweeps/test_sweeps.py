"""`stylecap sweep` on the synthetic dataset."""

import csv
import json

import pytest

import stylecap
from stylecap.artifacts.mlflow_store import create_client, get_experiment_id


def read_trials(output_directory):
    with (output_directory / "sweep/trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_grid_exports_best_trial_reports_failure_and_reuses_trials(
    run_cli, ray_cluster, small_model_directory, test_images, tmp_path
):
    best_directory, retrained_directory = tmp_path / "best", tmp_path / "retrained"
    flags = "--space", "learning_rate=1e-2,1e-9,1e30", "strength=0.5,1", "beam=1"
    flags += "--score-photos", 12
    result = run_cli("sweep", "dln", *flags, "--out", best_directory)
    assert result.returncode == 0, result.stderr
    best, untrained, diverged = read_trials(best_directory)
    assert best["decoder.learning_rate"] == "0.01"
    assert diverged["status"].startswith("failed: ") and "finite" in diverged["status"]
    assert float(best["CS at T of 0.9"]) > float(untrained["CS at T of 0.9"])
    assert "Pareto" in (best_directory / "sweep/pareto.svg").read_text()

    config_flags = "--config", best_directory / "sweep/best.yaml", "--workers", 0
    result = run_cli("train", "dln", *config_flags, "--out", retrained_directory)
    assert result.returncode == 0, result.stderr
    expected_captions = stylecap.load(best_directory).caption(test_images, "all")
    assert stylecap.load(retrained_directory).caption(test_images, "all") == expected_captions

    client = create_client()
    experiment_ids = [get_experiment_id(client)]
    parent_filter = f"params.out = '{best_directory}' and params.`sweep.t` = '0.9'"
    (parent,) = client.search_runs(experiment_ids, parent_filter)
    child_filter = f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    statuses = sorted(run.info.status for run in client.search_runs(experiment_ids, child_filter))
    assert statuses == ["FAILED", "FINISHED", "FINISHED"]

    result = run_cli("sweep", "dln", *flags, "--out", tmp_path / "second")
    assert result.stderr.count("finished (cached)") == 2


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.extended)])
def test_search_prunes_low_scoring_trials(run_cli, ray_cluster, tmp_path, workers):
    space_path = tmp_path / "space.yaml"
    space_path.write_text("translator: {learning_rate: {low: 1e-7, high: 1e-2, log: true}}")
    flags = "--trials", 4, "--steps", 80, "--workers", workers, "--out", tmp_path / "best"
    result = run_cli("sweep", "nmt", "--space", space_path, *flags)
    assert result.returncode == 0, result.stderr
    best, *others = read_trials(tmp_path / "best")
    assert float(best["chrF"]) > 50
    assert "stopped early" in [trial["status"] for trial in others]


@pytest.mark.extended
def test_pivot_lambda_is_scored_without_target_language_captions(run_cli, ray_cluster, tmp_path):
    flags = "--preset", "paper", "--space", "lambda=0,1", "--out", tmp_path / "best"
    assert run_cli("sweep", "pivot", *flags).returncode == 0
    assert all(float(trial["Agreement"]) > 0.4 for trial in read_trials(tmp_path / "best"))


@pytest.mark.extended
def test_sweep_of_fluent_without_styles_tunes_the_base_model(
    run_cli, ray_cluster, build_fluent_settings, tmp_path
):
    settings = build_fluent_settings({"base.steps": 40}).to_dict(exclude=["out", "steps"])
    (config_path := tmp_path / "settings.yaml").write_text(json.dumps(settings))
    flags = "--config", config_path, "--space", "learning_rate=1e-9,0.05", "--score-photos", 8
    result = run_cli("sweep", "dln", *flags, "--out", tmp_path / "best")
    assert result.returncode == 0, result.stderr
    assert read_trials(tmp_path / "best")[0]["base.learning_rate"] == "0.05"
