"""The settings that `train` and `sweep` build from their flags. No model is trained."""

import sys
from types import SimpleNamespace

import pytest

from stylecap.config.presets import list_preset_names

PRESET_FILES = {"dln": "captioner", "nmt": "translator", "pivot": "pivot"}
RECIPES_AND_PRESETS = [
    (recipe, preset) for recipe, file in PRESET_FILES.items() for preset in list_preset_names(file)
]


@pytest.fixture
def submitted_settings(monkeypatch):
    """The list of the settings that commands pass to `stylecap.train` or to `run_sweep`."""
    submitted = []

    def record_sweep(settings):
        submitted.append(settings)
        return [["trial"]]

    monkeypatch.setattr("stylecap.train", submitted.append)
    driver = SimpleNamespace(run_sweep=record_sweep)  # the real module imports Ray
    monkeypatch.setitem(sys.modules, "stylecap.sweeps.driver", driver)
    return submitted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "serch.beam=3"], "closest is 'search.beam'"),
        (["--set", "lambda=2"], "invalid value '2' for `lambda`"),
        (["--set", "lambda"], "--set requires KEY=VALUE, got 'lambda'"),
        (["--set", "preset=tiny"], "--preset must be one of"),
        (["--steps", "5", "--minutes", "1"], "--minutes and --steps are mutually exclusive"),
        (["--language", "zh", "--preset", "fluent"], "English only"),
        (["--styles", "tales"], "--styles requires --images and --captions"),
        (["--config", "none.yaml"], "cannot read none.yaml"),
        (["--wokers", "2"], "--wokers"),
    ],
)
def test_invalid_flags_are_reported_before_training(run_cli, submitted_settings, flags, message):
    result = run_cli("train", "dln", "--out", "model", *flags)
    assert (result.returncode, result.stdout, submitted_settings) == (2, "", [])
    assert message in result.stderr


def test_precedence_is_set_then_flag_then_file_then_preset(run_cli, submitted_settings, tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text("preset: paper\nseed: 1\nsteps: 1\ndecoder: {learning_rate: 4e-4}")
    run_cli("train", "dln", "--config", config, "--seed", 2, "--steps", 2, "--set", "steps=3")
    (settings,) = submitted_settings
    decoder = settings.captioning.decoder
    assert (settings.seed, settings.steps) == (2, 3)
    assert (decoder.learning_rate, decoder.dropout) == (4e-4, 0.3)


@pytest.mark.parametrize(("recipe", "preset"), RECIPES_AND_PRESETS)
def test_synthetic_defaults_are_valid_for_every_preset(run_cli, submitted_settings, recipe, preset):
    for verb in ("train", "sweep"):
        result = run_cli(verb, recipe, "--preset", preset)
        assert result.returncode == 0, result.stderr
    settings, _ = submitted_settings
    input_paths = settings.list_input_paths()
    assert settings.preset == preset and input_paths and all(path.exists() for path in input_paths)


@pytest.mark.parametrize(("preset", "hidden_size"), [("small", 64), ("base", 512)])
def test_synthetic_dataset_narrows_only_the_default_translator(
    run_cli, submitted_settings, preset, hidden_size
):
    run_cli("train", "nmt", "--preset", preset)
    assert submitted_settings[0].to_dict()["translator"]["width"] == hidden_size


def test_sweep_merges_a_space_file_with_inline_values(run_cli, submitted_settings, tmp_path):
    (space_file := tmp_path / "space.yaml").write_text("decoder: {dropout: {low: 0.1, high: 0.3}}")
    run_cli("sweep", "dln", "--space", space_file, "lambda=0.1,0.5")
    (sweep,) = submitted_settings
    assert sweep.space["lambda"] == [0.1, 0.5] and sweep.space["decoder.dropout"].high == 0.3
