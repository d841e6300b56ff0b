"""The flags that all training commands share, and their conversion to settings overrides."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from stylecap.cli.read_flags import Encoding
from stylecap.data.readers.text import read_text
from stylecap.errors import ConfigError

Paths = Annotated[list[Path] | None, Parameter(consume_multiple=True)]
"""A flag that takes several paths, as in `--styles a.txt b.txt`."""

DATA_GROUP = Group("Data and model", sort_key=1)
SWEEP_GROUP = Group("Sweep", sort_key=2)
RUN_GROUP = Group("Run", sort_key=3)


@Parameter(name="*", group=RUN_GROUP)
@dataclass(frozen=True)
class RunFlags:
    """The output, budget and workers of a run. A flag that was not given is None.

    Args:
        out: The output directory, local or s3://BUCKET/PREFIX.
        overwrite: Replace the stylecap model in --out.
        register: Add the model to the MLflow model registry, as NAME or NAME@ALIAS.
        workers: The number of Ray Train workers; 0 trains in this process, without Ray. Defaults
            to 1 for train, and to 0 otherwise. MIN:MAX, such as 1:4, enables elastic training,
            which continues with fewer workers if nodes are lost.
        minutes: The time budget for training. With fluent, it includes encoding the images.
        steps: The number of optimizer steps in each stage. Without --steps or --minutes, training
            uses early stopping.
        seed: The random seed. Defaults to 0.
        encoding: The character encoding of the input text files, such as cp1250. Detected by
            default.
        text_column: The text column in a table of captions or style text, by name or number.
        config: A YAML file of settings. Flags override it.
        assignments: Any setting as KEY=VALUE, such as search.beam=5. Overrides flags and --config.
            Repeatable.
    """

    out: Path | None = None
    overwrite: bool | None = None
    register: str | None = None
    workers: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int | None = None
    encoding: Encoding = None
    text_column: str | None = None
    config: Path | None = None
    assignments: Annotated[list[str] | None, Parameter(name="--set")] = None


def collect_overrides(run_flags: RunFlags | None, **command_flags: Any) -> dict[str, Any]:
    """Return the settings that the user gave: `--set` over the flags, and those over `--config`."""
    from stylecap.config import merge_settings

    flags = command_flags | asdict(run_flags or RunFlags())
    config_path, assignments = flags.pop("config"), flags.pop("assignments")
    return merge_settings(
        read_settings_file(config_path) if config_path else {},
        {name: value for name, value in flags.items() if value is not None},
        _parse_assignments(assignments or []),
    )


def read_settings_file(path: Path) -> dict[str, Any]:
    """Return the settings in the YAML file at `path`."""
    from stylecap.config.yaml_parser import parse_yaml_settings

    return parse_yaml_settings(read_text(path), path)


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise ConfigError(f"--set requires KEY=VALUE, got {assignment!r}.")
    return dict(assignment.split("=", 1) for assignment in assignments)
