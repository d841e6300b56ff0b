"""Runs that the release left unfinished resume, and seeded runs have the release's losses."""

import json
import shlex

import pytest
import torch
import xxhash
from internals import migrate_weight_samples, read_loss_curves, read_weight_samples
from released_files import extract_archive, read_json, read_tensors
from tiny_models import save_matcher, save_vlm

CHECKPOINTS, CURVES = read_json("checkpoints"), read_json("curves")
WEIGHT_TOLERANCE, RELATIVE_LOSS_TOLERANCE = 1e-4, 1e-4


def compute_released_digest(*json_texts):
    """Hash `json_texts` as the release did. This copy must not follow changes to the package."""
    state = xxhash.xxh3_128()
    for content in map(str.encode, json_texts):
        state.update(len(content).to_bytes(8, "big"))
        state.update(content)
    return state.hexdigest()


def restore_interrupted_run(name, home):
    """Put the files of run `name` where the release would have written them under `home`."""
    archived_homes = extract_archive("checkpoints", home.with_name("archived_homes"))
    stages_directory = (archived_homes / name).rename(home) / "stages"
    for stage in CHECKPOINTS[name]["stages"]:
        stage_json = stage["stage_json"].replace("{home}", json.dumps(str(home))[1:-1])
        stage_key = compute_released_digest(stage_json)
        digest = compute_released_digest(json.dumps(stage_key), stage["budget_json"])
        (stages_directory / stage["name"]).rename(stages_directory / f"{stage['name']}-{digest}")


def split_command(command):
    """Return the arguments of a released `command`, after the changelog's upgrade step."""
    if "train pivot" in command and "--preset paper" in command:  # it has no styles to calibrate
        command = command.replace("--set calibration.photos=0", "")
    return shlex.split(command)


@pytest.fixture(scope="module")
def tracking_uri(tmp_path_factory):
    """One MLflow store for all runs, since creating its tables takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"


@pytest.fixture
def empty_home(tmp_path, tracking_uri, monkeypatch):
    """An unused STYLECAP_HOME. The working directory holds the training data."""
    directory = tmp_path.resolve() / "home"
    monkeypatch.setenv("STYLECAP_HOME", str(directory))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    monkeypatch.chdir(extract_archive("data", tmp_path / "data"))
    return directory


@pytest.mark.parametrize("name", sorted(CHECKPOINTS.keys() - {"small"}))
def test_interrupted_run_resumes_and_reaches_the_released_weights(
    name, empty_home, run_cli, tmp_path
):
    checkpoint = CHECKPOINTS[name]
    restore_interrupted_run(name, empty_home)
    restored_stages = set(empty_home.glob("stages/*"))

    result = run_cli(*split_command(checkpoint["command"]), "--out", tmp_path / "model")

    assert result.returncode == 0, result.stderr
    assert f"resuming from step {checkpoint['step']}" in result.stderr
    assert len(list(empty_home.glob("stages/*"))) == len(restored_stages)
    weights, expected = (
        read_weight_samples(tmp_path / "model"),
        migrate_weight_samples(read_tensors("final_weights", name)),
    )
    torch.testing.assert_close(weights, expected, atol=WEIGHT_TOLERANCE, rtol=0)


@pytest.mark.parametrize("name", sorted(CURVES.keys() - {"fluent"}))
def test_seeded_run_reproduces_the_released_losses(name, empty_home, run_cli, tmp_path):
    # The sentence encoder runs in bf16 on some CPUs, whatever `precision` is.
    extract_archive("sentence_cache", empty_home)

    result = run_cli(*split_command(CURVES[name]["command"]), "--out", tmp_path / "model")

    assert result.returncode == 0, result.stderr
    losses, expected = read_loss_curves(empty_home), CURVES[name]["losses"]
    if name == "small":  # its decoder's prompts for styles have changed
        losses, expected = (
            {key: loss for key, loss in curves.items() if key.startswith("tagger/")}
            for curves in (losses, expected)
        )
    assert expected and losses == pytest.approx(expected, rel=RELATIVE_LOSS_TOLERANCE)


@pytest.fixture
def tiny_base_model_flags(tmp_path):
    base_model, matcher = save_vlm(tmp_path / "vlm", "idefics3"), save_matcher(tmp_path / "matcher")
    return ["--base-model", base_model, "--set", f"base.matcher={matcher}", "--set", "base.steps=1"]


def test_interrupted_small_run_with_styles_is_kept_and_names_the_release(
    empty_home, run_cli, tmp_path
):
    restore_interrupted_run("small", empty_home)
    restored_files = set(empty_home.glob("stages/decoder-*/**/*"))

    result = run_cli(*split_command(CHECKPOINTS["small"]["command"]), "--out", tmp_path / "model")

    assert result.returncode == 2 and "commit b95d8d4" in result.stderr
    assert set(empty_home.glob("stages/decoder-*/**/*")) == restored_files


def test_fluent_keeps_an_interrupted_run_with_a_tagger_and_names_the_release(
    tiny_base_model_flags, empty_home, run_cli, tmp_path
):
    name = next(name for name in CHECKPOINTS if "--preset small" in CHECKPOINTS[name]["command"])
    restore_interrupted_run(name, empty_home)
    (state_path,) = empty_home.glob("stages/tagger-*/state.json")
    state_path.write_text(json.dumps(json.loads(state_path.read_text()) | {"finished": False}))
    restored_files = set(empty_home.glob("stages/*/**/*"))
    arguments = ["train", "dln", "--images", "images", "--captions", "train.en.txt"]

    result = run_cli(
        *arguments, *tiny_base_model_flags, "--workers", 0, "--out", tmp_path / "model"
    )

    assert result.returncode == 2 and "commit b95d8d4" in result.stderr
    assert set(empty_home.glob("stages/*/**/*")) == restored_files
