"""Every access to a private or undocumented part of Ray or DeepSpeed.

Each function has a contract test in test_compat.py, which fails when a new version changes what it
relies on. Imports are inside the functions: Ray reads environment variables on import, and the Ray
Train controller imports this module but must not import torch.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


def is_in_ray_job() -> bool:
    """Return whether this process was started by `ray job submit`."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def is_uploaded_working_directory(directory: Path) -> bool:
    """Return whether `directory` is in the temporary copy that Ray makes of a `working_dir`."""
    return "working_dir_files" in directory.parts


def disable_cloud_detection(home_directory: Path) -> None:
    """Keep a Ray whose HOME is `home_directory` from querying three clouds' metadata addresses."""
    (home_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")


def find_jemalloc_library() -> Path | None:
    """Return the jemalloc library that Ray ships, or None on a platform where it ships none."""
    import ray

    path = Path(ray.__file__).with_name("core") / "libjemalloc.so"
    return path if path.exists() else None


def reload_ray_settings() -> None:
    """Restrict Ray to loopback, and make it read its config and token from the environment again.

    Ray caches all three in a process that has imported or used it before.
    """
    import ray
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def init_local_ray(temporary_directory: Path, **options: Any) -> None:
    """Start a new Ray with `ray.init(**options)`, with its files in `temporary_directory`."""
    import ray

    ray.init("local", _temp_dir=str(temporary_directory), **options)


def list_autoscaler_node_groups() -> list[tuple[dict[str, float], int | None]]:
    """Return each autoscaler node type's resources and maximum count (None if unlimited)."""
    from ray._private.state import state

    cluster_config = state.get_cluster_config()
    if cluster_config is None:
        return []
    return [
        (dict(group.resources), group.max_count if group.max_count >= 0 else None)
        for group in cluster_config.node_group_configs
    ]


def get_data_parallel_trainer_class() -> Any:
    """Return the base class of `TorchTrainer`, whose controller process does not import torch."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer


def disable_shared_memory_op() -> None:
    """Keep DeepSpeed from compiling its shared-memory all-reduce at the first start on a CPU.

    The compilation takes longer than all the rest of the start-up, and needs a C++ compiler.
    """
    import deepspeed

    deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}


def disable_gradient_all_reduce(engine: Any) -> None:
    """Keep the DeepSpeed `engine` from all-reducing gradients after a backward pass."""
    engine.enable_backward_allreduce = False


def set_checkpoint_writer(engine: Any, write_state: Callable[[object, str], None]) -> None:
    """Make the DeepSpeed `engine` write each checkpoint file with `write_state(state, path)`."""
    engine.checkpoint_engine.save = lambda state_dict, path: write_state(state_dict, path)


def get_local_partition(parameter: "Tensor") -> "Tensor":
    """Return this worker's partition of `parameter` under ZeRO-3, and otherwise `parameter`."""
    return getattr(parameter, "ds_tensor", parameter)
