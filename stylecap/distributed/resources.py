"""The capacity of a Ray cluster, the resources of each worker, and the shared file system check.

Ray is imported inside functions, after `connect_to_ray` has set the variables that it reads.
"""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stylecap.config import ModelType
from stylecap.distributed import compat
from stylecap.errors import ClusterError
from stylecap.io.paths import get_home_directory

log = logging.getLogger(__name__)

NodeResources = Mapping[str, float]

UNLIMITED_NODE_COUNT = 10_000
"""The number of nodes assumed for an autoscaler node type that has no maximum."""
VLM_TASK_BYTES = 2.5e9
DEFAULT_MAX_CPUS = {"GPU": 4, "CPU": 16}
"""The default limit on the CPUs of one worker, by the resource that it trains on."""


class WorkerResources(NamedTuple):
    """The resources that one worker reserves."""

    cpus: int
    gpus: int


class ClusterCapacity:
    """The number of workers that fit on `nodes`.

    Each worker needs some CPUs and one unit of the resource `resource_name`, which by default is
    "GPU" if any node has a GPU, and otherwise "CPU".
    """

    def __init__(self, nodes: Sequence[NodeResources], resource_name: str | None = None) -> None:
        self.resource_name = resource_name or (
            "GPU" if any(node.get("GPU") for node in nodes) else "CPU"
        )
        self._nodes = nodes

    def count_workers(self, cpus: int = 1) -> int:
        """Return the number of workers that fit if each reserves `cpus` CPUs."""
        counts = (
            min(node.get(self.resource_name, 0), node.get("CPU", 0) // cpus) for node in self._nodes
        )
        return int(sum(counts))

    def get_cpus_per_worker(self, worker_count: int, max_cpus: int) -> int:
        """Return the largest CPU count up to `max_cpus` at which `worker_count` workers fit."""
        cpu_counts = range(1, max_cpus + 1)
        return max((n for n in cpu_counts if self.count_workers(n) >= worker_count), default=1)


def list_node_resources() -> list[NodeResources]:
    """Return the total resources of each live node."""
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def get_task_memory(model_type: ModelType) -> int | None:
    """Return the bytes to reserve for a task that runs a `model_type`, or None for a small one.

    Without a reservation, a node would load one copy of the model for each of its cores.
    """
    if model_type != "vlm":
        return None
    return int(min(VLM_TASK_BYTES, max(node.get("memory", 0) for node in list_node_resources())))


def get_max_capacity() -> ClusterCapacity:
    """Return the cluster's capacity, including all the nodes that an autoscaler may add."""
    autoscaled_nodes = [
        resources
        for resources, max_count in compat.list_autoscaler_node_groups()
        for _ in range(UNLIMITED_NODE_COUNT if max_count is None else max_count)
    ]
    capacities = ClusterCapacity(list_node_resources()), ClusterCapacity(autoscaled_nodes)
    return max(
        capacities, key=lambda capacity: (capacity.resource_name == "GPU", capacity.count_workers())
    )


def allocate_worker_resources(
    min_workers: int, max_workers: int, max_cpus: int | None
) -> WorkerResources:
    """Return the resources for each of up to `max_workers` workers, with at most `max_cpus` CPUs.

    Raises `ClusterError` if the cluster can never fit `min_workers`, since Ray Train would wait
    for them indefinitely.
    """
    max_capacity = get_max_capacity()
    resource_name = max_capacity.resource_name
    if max_capacity.count_workers() < min_workers:
        raise ClusterError(
            f"`workers` {min_workers} requires {min_workers} {resource_name}s, but the Ray "
            f"cluster has capacity for {max_capacity.count_workers()} workers. "
            "Lower `workers`, or add nodes."
        )
    capacity = ClusterCapacity(list_node_resources(), resource_name)
    if (ready_count := capacity.count_workers()) < min_workers:
        log.info(
            "Waiting for the autoscaler: %d of %d %ss are up.",
            ready_count,
            min_workers,
            resource_name,
        )
        capacity = max_capacity
    worker_count = min(max_workers, capacity.count_workers())
    cpus = capacity.get_cpus_per_worker(worker_count, max_cpus or DEFAULT_MAX_CPUS[resource_name])
    return WorkerResources(cpus, gpus=int(resource_name == "GPU"))


def check_shared_paths(paths: Sequence[Path]) -> None:
    """Raise `ClusterError` if a node with CPUs lacks one of `paths`, or this STYLECAP_HOME."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    local_node_id = ray.get_runtime_context().get_node_id()
    nodes = [
        node
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != local_node_id and node["Resources"].get("CPU")
    ]
    if not nodes:
        return
    remote_function = ray.remote(num_cpus=0)(_find_missing_path)
    home_directory = get_home_directory()
    # A new directory tells a shared home from another node's own directory at the same path.
    with tempfile.TemporaryDirectory(prefix="seen-", dir=home_directory) as probe_directory:
        probe_path = Path(probe_directory)
        futures = [
            remote_function.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote([probe_path, *paths])
            for node in nodes
        ]
        missing_paths = ray.get(futures)
    for node, path in zip(nodes, missing_paths, strict=True):
        if path:
            description = f"this STYLECAP_HOME, {home_directory}" if path == probe_path else path
            raise ClusterError(
                f"the node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}) cannot "
                f"access {description}. Use a directory that every node mounts at the same path."
            )


def _find_missing_path(paths: Sequence[Path]) -> Path | None:
    return next((path for path in paths if not path.exists()), None)
