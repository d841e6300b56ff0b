"""Launching workers with Ray Train, which also restarts them after a failure.

Ray Train's controller process imports this module. It must not import torch, which would delay
the start of every task.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig

from stylecap.distributed import compat
from stylecap.distributed.cluster import get_allocator_environment
from stylecap.distributed.resources import WorkerResources

MAX_RESTARTS = 10
STARTED_FILE = "started"
"""The file in the storage directory that the controller creates once the workers are placed."""


class _WorkerBackend(Backend):
    share_cuda_visible_devices = True  # enables NCCL's peer-to-peer transfers between GPUs

    def on_start(self, worker_group: Any, backend_config: "_WorkerBackendConfig") -> None:
        backend_config.started_path.touch()


@dataclass
class _WorkerBackendConfig(BackendConfig):
    started_path: Path
    backend_cls = _WorkerBackend


def launch_workers(
    worker_function: Callable[[], None],
    storage_directory: Path,
    min_workers: int,
    max_workers: int,
    resources: WorkerResources,
) -> None:
    """Run `worker_function` on `min_workers` to `max_workers` workers, and wait until it returns.

    Each worker gets `resources`. Ray Train keeps its own files in `storage_directory`.
    """
    worker_environment = {} if resources.gpus else get_allocator_environment()
    trainer = compat.get_data_parallel_trainer_class()(
        lambda: worker_function(),  # Ray Train reads `__name__`, which a `partial` lacks
        backend_config=_WorkerBackendConfig(storage_directory / STARTED_FILE),
        scaling_config=ray.train.ScalingConfig(
            num_workers=(min_workers, max_workers) if min_workers < max_workers else max_workers,
            use_gpu=bool(resources.gpus),
            resources_per_worker={"CPU": resources.cpus},
        ),
        run_config=ray.train.RunConfig(
            # Ray Train resumes any run whose name it has seen, but `TrainerState` decides that.
            name=uuid.uuid4().hex,
            storage_path=str(storage_directory),
            failure_config=ray.train.FailureConfig(max_failures=MAX_RESTARTS),
            worker_runtime_env={"env_vars": worker_environment},
        ),
    )
    trainer.fit()
