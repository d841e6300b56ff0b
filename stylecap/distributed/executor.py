"""The `Executor` that maps shards with Ray tasks, and trains with Ray Train workers.

Ray is imported inside methods, after `connect_to_ray` has set the variables that it reads.
"""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from stylecap.config import RunSettings
from stylecap.distributed.cluster import connect_to_ray
from stylecap.distributed.resources import (
    WorkerResources,
    allocate_worker_resources,
    check_shared_paths,
    get_task_memory,
)
from stylecap.errors import UserError
from stylecap.training.checkpoint import CheckpointLayout
from stylecap.training.task import TrainingTask
from stylecap.training.trainer import WorkerConfig

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5


class RayExecutor:
    """Runs work on Ray, with the workers that `settings` specify, until `exit_stack` is closed.

    It connects only in `start`, so that errors in the input are reported without that delay.
    `max_cpus` limits the CPUs per worker. `shared_paths` lists paths that every node must be able
    to read, in addition to the image directories in `settings`.
    """

    def __init__(
        self,
        settings: RunSettings,
        exit_stack: ExitStack,
        max_cpus: int | None = None,
        shared_paths: Sequence[Path] = (),
    ) -> None:
        self._settings, self._exit_stack, self._max_cpus = settings, exit_stack, max_cpus
        paths_by_key = settings.get_input_paths_by_key()
        image_paths = [*paths_by_key.get("images", ()), *paths_by_key.get("valid_images", ())]
        self._shared_paths = [*shared_paths, *image_paths]
        self._worker_resources: WorkerResources | None = None
        self.layout = CheckpointLayout.from_workers(settings.workers, settings.zero_stage)

    def start(self) -> None:
        """Connect to Ray, and check its resources and shared paths. Later calls do nothing."""
        if self._worker_resources is None:
            self._exit_stack.enter_context(connect_to_ray())
            self._worker_resources = allocate_worker_resources(
                self._settings.required_workers, self._settings.workers, self._max_cpus
            )
            check_shared_paths(self._shared_paths)

    def map_shards[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        """Yield `function(shard)` for each of `shards`, in order, from one Ray task per shard."""
        import ray

        assert self._worker_resources is not None
        remote_function = ray.remote(
            num_cpus=1,
            num_gpus=self._worker_resources.gpus,
            memory=get_task_memory(self._settings.model_type),
            max_calls=0,  # otherwise each GPU task gets a new process, and loads its model again
            scheduling_strategy="DEFAULT",  # outside the placement group of a Tune trial
        )(_call_single_threaded)
        try:
            yield from map(ray.get, [remote_function.remote(function, shard) for shard in shards])
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError):
                raise error.cause from None  # without the remote traceback in its message
            raise

    def train(self, config: WorkerConfig, poll: Callable[[], None]) -> None:
        """Run the trainer on Ray Train workers, calling `poll` periodically on this thread."""
        from stylecap.distributed.ray_train import STARTED_FILE, launch_workers
        from stylecap.distributed.worker import run_worker

        settings, resources = self._settings, self._worker_resources
        assert resources is not None
        _warn_if_workers_idle(config.task, settings.workers)
        storage_directory = config.checkpoints.directory / "ray"
        shutil.rmtree(storage_directory, ignore_errors=True)  # left by an earlier attempt
        with ThreadPoolExecutor(1) as thread_pool:
            future = thread_pool.submit(
                launch_workers,
                partial(run_worker, config, settings.zero_stage, resources.cpus),
                storage_directory,
                settings.required_workers,
                settings.workers,
                resources,
            )
            while wait([future], POLL_INTERVAL_SECONDS).not_done:
                # Ray Train imports modules on its thread until it has placed the workers. `poll`
                # imports MLflow, and either thread could see the other's partial imports.
                if (storage_directory / STARTED_FILE).exists():
                    poll()
        shutil.rmtree(storage_directory, ignore_errors=True)
        future.result()


def _warn_if_workers_idle(task: TrainingTask, worker_count: int) -> None:
    batch_count = task.config.micro_batches_per_step
    if batch_count % worker_count:
        log.warning(
            "%s.micro_batches=%d is not a multiple of the %d workers, so some will be idle. "
            "Set it to %d.",
            *(task.name, batch_count, worker_count, worker_count),
        )


def _call_single_threaded(function: Callable[[Any], Any], shard: Any) -> Any:
    torch.set_num_threads(1)
    return function(shard)
