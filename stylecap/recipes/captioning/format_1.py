"""Detecting an interrupted run of format 1 whose recipe has changed, so that it cannot resume."""

import json
from collections.abc import Callable
from pathlib import Path

from stylecap.errors import ConfigError
from stylecap.io.paths import get_home_directory
from stylecap.training.checkpoint import STATE_FILE

FORMAT_1_COMMIT = "b95d8d4"


def check_no_fluent_checkpoint() -> None:
    """Raise `ConfigError` if format 1 left a tagger or a pretrained decoder unfinished."""
    _check_no_checkpoint(
        lambda stage: stage.name.startswith("tagger-") or _has_parameter(stage, b"attention_norm"),
        "the preset fluent was another model",
    )


def check_no_keyword_decoder_checkpoint() -> None:
    """Raise `ConfigError` if format 1 left a decoder unfinished that is not the DLN paper's."""
    _check_no_checkpoint(
        lambda stage: stage.name.startswith("decoder-") and not _has_parameter(stage, b".photo."),
        "styles were trained differently",
    )


def _check_no_checkpoint(is_incompatible: Callable[[Path], bool], reason: str) -> None:
    """A checkpoint records neither its preset nor its data, so the user must decide."""
    for path in sorted(get_home_directory().glob(f"stages/*/{STATE_FILE}")):
        state = json.loads(path.read_bytes())
        is_format_1 = "misses" in state
        if is_format_1 and not state["finished"] and is_incompatible(path.parent):
            raise ConfigError(
                f"{path.parent} is an interrupted run of stylecap 0.1.0, in which {reason}. Finish "
                f"it with commit {FORMAT_1_COMMIT}, or move that directory away to train the "
                "current model from scratch."
            )


def _has_parameter(stage: Path, name_part: bytes) -> bool:
    return any(name_part in path.read_bytes() for path in stage.glob("checkpoint-*/**/*.pt"))
