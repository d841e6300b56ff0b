"""Worker allocation on fixed and autoscaling clusters."""

import pytest

from stylecap.distributed import compat, resources
from stylecap.distributed.resources import WorkerResources, allocate_worker_resources
from stylecap.errors import ClusterError

GPU_NODE = {"CPU": 16, "GPU": 2}


@pytest.fixture
def set_cluster(monkeypatch):
    def patch_cluster(nodes, node_groups=()):
        monkeypatch.setattr(resources, "list_node_resources", lambda: nodes)
        monkeypatch.setattr(compat, "list_autoscaler_node_groups", lambda: node_groups)

    return patch_cluster


def test_cpu_workers_divide_the_cores(set_cluster):
    set_cluster([{"CPU": 8}])
    assert allocate_worker_resources(3, 3, None) == WorkerResources(cpus=2, gpus=0)
    assert allocate_worker_resources(1, 1, 4) == WorkerResources(cpus=4, gpus=0)


def test_workers_are_sized_for_nodes_that_the_autoscaler_can_add(set_cluster):
    set_cluster([{"CPU": 2}], [(GPU_NODE, None)])
    assert allocate_worker_resources(6, 6, None) == WorkerResources(cpus=4, gpus=1)


def test_more_workers_than_the_autoscaler_allows_is_an_error(set_cluster):
    set_cluster([{"CPU": 64}], [(GPU_NODE, 2)])
    with pytest.raises(ClusterError, match=r"requires 5 GPUs.*capacity for 4 workers"):
        allocate_worker_resources(5, 5, None)
