"""Errors and log lines show the flags of the running command in place of parameter names."""

import logging

import pytest

from stylecap.cli import app
from stylecap.cli.flag_names import get_flags_by_name, replace_names_with_flags
from stylecap.errors import ConfigError


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("train dln", "`valid_images` or `out`", "--valid-images or --out"),
        ("sweep dln --steps 3", "`valid_images`, `t`", "--valid-images, --at-t"),
        ("sweep nmt", "`photos`", "--score-photos"),
        ("train nmt", "`valid_images`", "`valid_images`"),
        ("train dln", "`decoder.steps`, `lambda`, 'steps'", "`decoder.steps`, `lambda`, 'steps'"),
        ("train dln", "`columns`", "--caption-columns"),
        ("evaluate", "`columns`", "--caption-columns"),
        ("train nmt", "`caption_columns`", "--columns"),
        ("inspect x", "`caption_columns`", "--columns"),
        ("train pivot", "`columns` `caption_columns`", "--columns --caption-columns"),
        ("translate", "`file`", "`file`"),
        ("train dln --help", "`out`", "`out`"),
        ("unknown", "`out`", "`out`"),
    ],
)
def test_only_flags_of_the_running_command_are_substituted(command, message, expected):
    assert replace_names_with_flags(message, get_flags_by_name(app, command.split())) == expected


def test_flags_are_substituted_in_errors_and_log_lines(run_cli, monkeypatch):
    def log_and_raise(model, **settings):
        logging.getLogger("stylecap.recipes").warning("Set `%s`.", "text_column")
        raise ConfigError("give `out`.")

    monkeypatch.setattr("stylecap.add_style", log_and_raise)
    result = run_cli("add-style", "model")
    assert (result.returncode, result.stderr) == (2, "Set --text-column.\nerror: give --out.\n")
