"""Finding the unfinished translator runs of format 1, which collapsed the spacing of targets.

The current target tokenizer preserves spacing, which can change token ids and so the name of the
checkpoint. Such a run must keep the format-1 tokenizer until it finishes.
"""

import json
from pathlib import Path

from stylecap.artifacts.migrations import get_format_1_checkpoint_name
from stylecap.io.paths import get_home_directory
from stylecap.recipes.translation.task import TranslationTask
from stylecap.training.task import Budget

_MARKER_SUFFIX = ".resumed"


def has_unfinished_checkpoints() -> bool:
    """Return whether STYLECAP_HOME holds an unfinished translator run that format 1 started."""
    return bool(_list_unfinished_directories())


def mark_resumable_checkpoint(task: TranslationTask, budget: Budget) -> bool:
    """Return whether format 1 started a run of `task` under `budget` that is still unfinished.

    Resuming migrates and renames the checkpoint directory. So this records its format-1 name in a
    marker file inside it, by which it is found after another interruption.
    """
    name = get_format_1_checkpoint_name(
        task, Budget(task.config.steps) if task.config.steps else budget
    )
    for directory in _list_unfinished_directories():
        marker_path = directory / (name + _MARKER_SUFFIX)
        if directory.name == name or marker_path.exists():
            marker_path.touch()
            return True
    return False


def _list_unfinished_directories() -> list[Path]:
    directories = []
    for path in get_home_directory().glob("stages/translator-*/state.json"):
        try:
            state = json.loads(path.read_bytes())
        except (OSError, ValueError):  # another run's corrupt checkpoint must not stop this one
            continue
        # Only format 1 stored `layout` as a string.
        is_format_1 = isinstance(state.get("layout"), str)
        if not state.get("finished") and (
            is_format_1 or any(path.parent.glob(f"*{_MARKER_SUFFIX}"))
        ):
            directories.append(path.parent)
    return directories
