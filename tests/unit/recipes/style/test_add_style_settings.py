"""The settings that `add-style` derives from a model, and the models that it rejects."""

from dataclasses import replace

import pytest

from stylecap.artifacts.serialization import load_captioner, save_model
from stylecap.errors import ConfigError
from stylecap.recipes import style
from stylecap.training.runner import CheckpointingRunner, LocalExecutor


def test_short_run_model_gets_the_settings_of_a_small_model(extract_tiny_model, tmp_path):
    small_directory, short_run_directory = extract_tiny_model("small"), tmp_path / "model"
    save_model(replace(load_captioner(small_directory), preset="short-run"), short_run_directory)

    settings = style.build_settings(short_run_directory, {})

    assert (
        settings.to_portable_dict() == style.build_settings(small_directory, {}).to_portable_dict()
    )


@pytest.mark.parametrize("overrides", [{"preset": "paper"}, {"language": "de"}])
def test_changing_the_model_type_or_language_is_rejected(extract_tiny_model, overrides):
    settings = style.build_settings(extract_tiny_model("small"), overrides)
    with pytest.raises(ConfigError, match="which a new style cannot change"):
        style.prepare(settings, CheckpointingRunner(LocalExecutor()))
