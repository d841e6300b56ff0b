"""`stylecap sweep dln`, `nmt` and `pivot`: the flags of `train`, and a search space."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from stylecap.cli import train_dln, train_nmt, train_pivot
from stylecap.cli.flags import SWEEP_GROUP, RunFlags, read_settings_file
from stylecap.cli.printing import format_table

DEFAULT_TRIAL_COUNT = 12


@Parameter(name="*", group=SWEEP_GROUP)
@dataclass(frozen=True)
class SweepFlags:
    """The search space, and how trials are scored.

    Args:
        space: The search space: KEY=1,2,3 for a grid, KEY=LOW:HIGH or KEY=LOW:HIGH:log for a
            range, or a YAML file of these. Repeatable. Defaults to the preset's most influential
            hyperparameters.
        trials: The number of trials to sample. Defaults to 12, or to the whole of a grid.
        transfer_accuracy: The transfer accuracy (T) at which styled captions are compared by their
            content similarity.
        prune: Stop most sampled trials early, after a quarter of their steps.
        max_scored_examples: The maximum number of validation images or sentences on which a trial
            is scored.
        score_captions: For sweep pivot, target-language captions of the validation images.
    """

    space: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    trials: int | None = None
    transfer_accuracy: Annotated[float, Parameter(name=["--at-t", "--t"])] = 0.9
    prune: Annotated[bool, Parameter(negative="--no-prune")] = True
    max_scored_examples: Annotated[int, Parameter(name="--score-photos")] = 200
    score_captions: Path | None = None


def sweep_dln(
    *,
    flags: train_dln.DlnFlags | None = None,
    sweep_flags: SweepFlags | None = None,
    run_flags: RunFlags | None = None,
) -> None:
    """Tune the hyperparameters of `train dln`, and keep the best model.

    Each trial's budget is --steps; --minutes is not supported. Without data, runs on the built-in
    synthetic dataset.
    """
    _run_sweep("dln", train_dln.build_overrides(flags, run_flags), sweep_flags or SweepFlags())


def sweep_nmt(
    *,
    flags: train_nmt.NmtFlags | None = None,
    sweep_flags: SweepFlags | None = None,
    run_flags: RunFlags | None = None,
) -> None:
    """Tune the hyperparameters of `train nmt`, and keep the best model.

    Each trial's budget is --steps; --minutes is not supported. Without data, runs on the built-in
    synthetic dataset.
    """
    _run_sweep("nmt", train_nmt.build_overrides(flags, run_flags), sweep_flags or SweepFlags())


def sweep_pivot(
    *,
    flags: train_pivot.PivotFlags | None = None,
    sweep_flags: SweepFlags | None = None,
    run_flags: RunFlags | None = None,
) -> None:
    """Tune the hyperparameters of `train pivot`, and keep the best model.

    Each trial's budget is --steps; --minutes is not supported. Without data, runs on the built-in
    synthetic dataset.
    """
    _run_sweep("pivot", train_pivot.build_overrides(flags, run_flags), sweep_flags or SweepFlags())


def _run_sweep(recipe_name: str, overrides: dict[str, Any], flags: SweepFlags) -> None:
    from stylecap.config.sweep import SweepSettings

    entries = flags.space or []
    # A file's space is sampled unless it is a small grid; a grid given inline runs in full.
    has_space_file = any("=" not in entry for entry in entries)
    settings = SweepSettings.parse_arguments(
        recipe_name,
        overrides,
        _parse_search_space(entries),
        flags.trials or (DEFAULT_TRIAL_COUNT if has_space_file else None),
        t=flags.transfer_accuracy,
        prune=flags.prune,
        photos=flags.max_scored_examples,
        score_captions=flags.score_captions and flags.score_captions.resolve(),
    )
    # Imported after validation, so that an invalid setting is reported before torch loads.
    from stylecap.sweeps.driver import run_sweep

    print(format_table(run_sweep(settings)))


def _parse_search_space(entries: list[str]) -> dict[str, Any]:
    """Return the values to try for each dotted key. An entry is `KEY=VALUES` or a YAML file."""
    space: dict[str, Any] = {}
    for entry in entries:
        if "=" not in entry or Path(entry).is_file():
            space |= _flatten_search_space(read_settings_file(Path(entry)))
        else:
            key, values = entry.split("=", 1)
            space[key] = values
    return space


def _flatten_search_space(space: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `space` with dotted keys. A mapping that has the key `low` is a range, and is kept."""
    flat_space: dict[str, Any] = {}
    for key, value in space.items():
        if isinstance(value, dict) and "low" not in value:
            flat_space |= _flatten_search_space(value, f"{prefix}{key}.")
        else:
            flat_space[f"{prefix}{key}"] = value
    return flat_space
