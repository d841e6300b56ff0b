"""The configuration of Ray Tune: search algorithm, pruning scheduler and trial resources."""

import logging
import tempfile
from typing import Any, NamedTuple

import optuna
import ray.tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import sample
from ray.tune.search.optuna import OptunaSearch

from stylecap.config import flatten_settings
from stylecap.config.sweep import Domain, SweepSettings, TrialParameters
from stylecap.distributed.resources import get_max_capacity
from stylecap.io.environment import override_environment
from stylecap.sweeps.callbacks import TrialLoggerCallback
from stylecap.sweeps.trainable import GRID_POINT_KEY, RecipeTrainable
from stylecap.sweeps.trial_store import QUARTERS_PER_TRIAL, TrialStore
from stylecap.tracking.mlflow_logger import MlflowLogger

MAX_CPUS_PER_PROCESS = 8  # for one trial, or for one of its workers
TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
"""Disables Tune's own progress output, log files and Ctrl-C handler."""


class _TrialResources(NamedTuple):
    bundle: dict[str, float]
    """The resources that the trial's own actor reserves."""
    cpus_per_process: int
    """The CPUs of that actor, or of each of its Ray Train workers."""
    max_concurrent_trials: int


def run_trials(sweep: SweepSettings, store: TrialStore, parent_logger: MlflowLogger) -> None:
    """Run the trials of `sweep`, save them in `store`, and log them under `parent_logger`.

    Trials that `store` already holds report their stored scores without training again.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    resources = _allocate_trial_resources(sweep)
    trainable = ray.tune.with_parameters(
        RecipeTrainable, sweep=sweep, store=store, cpu_count=resources.cpus_per_process
    )
    tune_config = ray.tune.TuneConfig(
        metric="score",
        mode="max",
        search_alg=_build_search_algorithm(sweep, store) if sweep.trial_count else None,
        scheduler=_build_scheduler() if sweep.trial_count and sweep.prune else None,
        num_samples=sweep.trial_count or 1,
        max_concurrent_trials=resources.max_concurrent_trials,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    store.directory.mkdir(parents=True, exist_ok=True)
    callback = TrialLoggerCallback(sweep, store, parent_logger)
    with (
        tempfile.TemporaryDirectory(dir=store.directory) as storage_path,
        override_environment(**TUNE_ENVIRONMENT),
    ):
        placement_group = ray.tune.PlacementGroupFactory([resources.bundle])
        try:
            ray.tune.Tuner(
                ray.tune.with_resources(trainable, placement_group),
                param_space=_build_param_space(sweep),
                tune_config=tune_config,
                run_config=ray.tune.RunConfig(
                    storage_path=storage_path,
                    callbacks=[callback],
                    verbose=0,
                    checkpoint_config=ray.tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
        finally:
            callback.close()


def _allocate_trial_resources(sweep: SweepSettings) -> _TrialResources:
    capacity, worker_count = get_max_capacity(), sweep.base_settings.workers
    processes_per_trial = max(1, worker_count)
    trial_count = sweep.trial_count or len(sweep.list_grid_points())
    concurrency = min(trial_count, capacity.count_workers() // processes_per_trial)
    cpus = capacity.get_cpus_per_worker(concurrency * processes_per_trial, MAX_CPUS_PER_PROCESS)
    if worker_count:  # reserve no CPU, or the trial could deadlock waiting for its own workers
        bundle = {"memory": 2.0**20}
    else:
        bundle = {"CPU": float(cpus)} | ({"GPU": 1.0} if capacity.resource_name == "GPU" else {})
    return _TrialResources(bundle, cpus, max(1, concurrency))


def _build_param_space(sweep: SweepSettings) -> dict[str, Any]:
    if not sweep.trial_count:
        return {GRID_POINT_KEY: ray.tune.grid_search(sweep.list_grid_points())}
    return {key: _to_tune_domain(domain) for key, domain in sweep.space.items()}


def _to_tune_domain(domain: Domain) -> sample.Domain:
    if isinstance(domain, list):
        return ray.tune.choice(domain)
    if isinstance(domain.low, int):
        sample_integer = ray.tune.lograndint if domain.log else ray.tune.randint
        return sample_integer(domain.low, domain.high + 1)
    sample_float = ray.tune.loguniform if domain.log else ray.tune.uniform
    return sample_float(domain.low, domain.high)


def _build_search_algorithm(sweep: SweepSettings, store: TrialStore) -> OptunaSearch:
    """Return a TPE search that starts with the stored trials, or else with the base settings."""
    stored_points = [record.parameters for record in store.list_records()]
    initial_points = stored_points or _list_base_points(sweep)
    seed = sweep.base_settings.seed + len(initial_points)
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
    return OptunaSearch(points_to_evaluate=initial_points, sampler=sampler)


def _build_scheduler() -> ASHAScheduler:
    return ASHAScheduler("quarters", max_t=QUARTERS_PER_TRIAL, reduction_factor=QUARTERS_PER_TRIAL)


def _list_base_points(sweep: SweepSettings) -> list[TrialParameters]:
    """Return the point of the base settings, if it is inside the search space."""
    base_values = flatten_settings(sweep.base_settings.to_dict())
    point = {key: base_values[key] for key in sweep.space}
    is_inside = all(_is_in_domain(point[key], domain) for key, domain in sweep.space.items())
    return [point] if is_inside else []


def _is_in_domain(value: Any, domain: Domain) -> bool:
    if isinstance(domain, list):
        return value in domain
    return value is not None and domain.low <= value <= domain.high
