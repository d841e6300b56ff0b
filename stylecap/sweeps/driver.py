"""A whole sweep: the shared stages, the trials, and the export of the best model to `out`."""

import logging
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from stylecap.artifacts.serialization import load_captioner, save_styles
from stylecap.config import RunSettings
from stylecap.config.sweep import SweepSettings
from stylecap.distributed.cluster import check_packages_installed
from stylecap.distributed.driver import (
    format_location,
    get_recipe,
    lock_output_directory,
    upload_output,
)
from stylecap.distributed.executor import RayExecutor
from stylecap.errors import TrainingError
from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest, get_file_signatures
from stylecap.io.locks import lock_path
from stylecap.io.model_directory import replace_model_directory
from stylecap.io.paths import get_home_directory
from stylecap.sweeps.objectives import build_objective
from stylecap.sweeps.results import build_trial_table, rank_trials, render_result_files
from stylecap.sweeps.trial_store import TrialRecord, TrialStore
from stylecap.tracking.mlflow_logger import start_mlflow_run
from stylecap.training.runner import CheckpointingRunner, Executor
from stylecap.training.task import Budget, TrainingTask, TrainResult

log = logging.getLogger(__name__)

RESULTS_DIRECTORY = "sweep"


class _FinalTaskReached(Exception):
    """Stops a recipe before its final stage."""


class _SharedTaskRunner(CheckpointingRunner):
    """Trains every stage before `final_task_name`, and then raises `_FinalTaskReached`."""

    def __init__(self, executor: Executor, settings: RunSettings, final_task_name: str) -> None:
        super().__init__(executor, settings)
        self._final_task_name = final_task_name

    @override
    def train(self, task: TrainingTask, budget: Budget) -> TrainResult:
        if task.name == self._final_task_name:
            raise _FinalTaskReached
        return super().train(task, budget)


def run_sweep(sweep: SweepSettings) -> list[list[str]]:
    """Run `sweep`, write its best model to `out`, and return the table of trials with a header."""
    check_packages_installed("ray", "deepspeed", "optuna")
    with ExitStack() as cleanup:
        settings, destination = cleanup.enter_context(lock_output_directory(sweep.base_settings))
        sweep = _with_resolved_inputs(sweep, settings)
        sweep_options = sweep.model_dump(mode="json", exclude={"overrides"})
        logger = cleanup.enter_context(start_mlflow_run(settings, sweep=sweep_options))
        executor = RayExecutor(
            settings.model_copy(update={"workers": settings.workers or 1}), cleanup
        )
        _run_shared_tasks(sweep, settings, executor)
        logger.open()
        executor.start()

        # Imported here because Ray Tune and Optuna are optional, and slow to import.
        from stylecap.sweeps.tuner import run_trials

        store = _get_trial_store(settings, sweep_options)
        with lock_path(store.directory), redirect_stdout(sys.stderr):
            run_trials(sweep, store, logger)
        records = store.list_records()
        best_record = _select_best_trial(records)
        with replace_model_directory(settings.out) as staging_directory:
            _export_model(store, best_record, staging_directory)
            for name, text in render_result_files(sweep, records).items():
                write_text_atomically(staging_directory / RESULTS_DIRECTORY / name, text)
        upload_output(settings.out, destination)

        header, *rows = build_trial_table(sweep, records)
        logger.log_scores(1, {"score": best_record.latest_metrics.score})
        logger.log_artifacts(settings.out / RESULTS_DIRECTORY)
        logger.log_table("trials", [dict(zip(header, row, strict=True)) for row in rows])
        logger.end_run(settings.out, destination=format_location(destination))
    log.info(
        "Saved the best model to %s, with its settings and plots in sweep/.",
        format_location(destination),
    )
    return [header, *rows]


def _with_resolved_inputs(sweep: SweepSettings, settings: RunSettings) -> SweepSettings:
    """Return `sweep` with the absolute input paths of `settings`, which any process can open."""
    values = settings.to_dict()
    input_paths = {key: values[key] for key in settings.get_input_paths_by_key()}
    return sweep.model_copy(update={"overrides": sweep.overrides | input_paths})


def _run_shared_tasks(sweep: SweepSettings, settings: RunSettings, executor: Executor) -> None:
    """Cache, using the whole cluster, the stages and validation data that trials share."""
    runner = _SharedTaskRunner(executor, settings, sweep.final_task_name)
    with suppress(_FinalTaskReached):
        get_recipe(settings)(settings, runner)
    build_objective(sweep, runner)


def _get_trial_store(settings: RunSettings, sweep_options: dict[str, Any]) -> TrialStore:
    """Return the store that all sweeps with these settings, input files and options share."""
    digest = compute_digest(
        settings.to_dict(exclude={"out", "overwrite", "register"}),
        get_file_signatures(settings.list_input_paths()),
        sweep_options,
    )
    return TrialStore(get_home_directory() / "sweeps" / digest)


def _select_best_trial(records: Sequence[TrialRecord]) -> TrialRecord:
    best_record = rank_trials(records)[0]
    if best_record.status != "finished":
        message = next(record.error_message for record in records if record.error_message)
        raise TrainingError(f"no trial finished. The first error was: {message}")
    return best_record


def _export_model(store: TrialStore, record: TrialRecord, output_directory: Path) -> None:
    """Copy `record`'s model, with the strengths that gave its score as the styles' defaults."""
    shutil.copytree(store.get_model_directory(record.parameters), output_directory)
    if strengths := record.latest_metrics.strengths:
        styles = load_captioner(output_directory).styles
        updated_styles = [replace(style, strength=strengths[style.name]) for style in styles]
        save_styles(updated_styles, output_directory)
