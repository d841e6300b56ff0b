"""Contract tests for `distributed.compat`: each fails if Ray or DeepSpeed changes what it uses.

`test_processes.py` also checks the effects of the loopback, cloud-detection and job functions in
whole commands.
"""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from stylecap.distributed import compat
from stylecap.distributed.cluster import get_allocator_environment

DEEPSPEED_PROGRAM = """
import json, pathlib, sys, types
import torch
from stylecap.config import TrainingConfig
from stylecap.distributed.deepspeed_engine import DeepSpeedEngine
from deepspeed.comm.torch import build_shm_op

class SquareLoss(torch.nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).square().sum()[None]

task = types.SimpleNamespace(
    seed=0,
    precision="fp32",
    config=TrainingConfig(learning_rate=1, batch=1, micro_batches=1),
    build_model=lambda dtype: SquareLoss(100, 100),
    build_optimizer=lambda model: torch.optim.Adam(model.parameters()),
)
directory, results = pathlib.Path(sys.argv[1]), {}
store = torch.distributed.FileStore(str(directory / "store"), 1)
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)

def count_all_reduces(engine):
    calls = []
    engine._engine.allreduce_gradients = lambda *_: calls.append(None)
    engine.backward((torch.ones(1, 100),), torch.ones(1))
    engine.step(0.1)
    return len(calls)

engine = DeepSpeedEngine(task, 0, torch.device("cpu"))
results["has_shared_memory_op"] = build_shm_op() is not None
results["all_reduce_counts"] = [count_all_reduces(engine)]
engine._engine.enable_backward_allreduce = True
results["all_reduce_counts"].append(count_all_reduces(engine))

engine.save(directory / "checkpoint")
(path,) = directory.glob("checkpoint/*/*.pt")
path.unlink()
path.symlink_to("/dev/full")
try:
    engine.save(directory / "checkpoint")
except Exception as error:
    results["save_errno"] = getattr(error, "errno", None)

engine = DeepSpeedEngine(task, 3, torch.device("cpu"))
results["parameter_sizes"] = [tensor.numel() for tensor in engine._objective.parameters()]
results["partition_sizes"] = [tensor.numel() for tensor in engine.list_local_parameters()]
(directory / "results.json").write_text(json.dumps(results))
"""


@pytest.fixture(scope="module")
def deepspeed_results(tmp_path_factory):
    """Observations of DeepSpeed, from a subprocess because it changes global state on import."""
    if not Path("/dev/full").exists():
        pytest.skip("requires /dev/full")
    directory = tmp_path_factory.mktemp("deepspeed")
    environment = os.environ | {
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo",
        "RANK": "0",
        "LOCAL_RANK": "0",
        "WORLD_SIZE": "1",
    }
    subprocess.run(
        [sys.executable, "-c", DEEPSPEED_PROGRAM, directory], env=environment, check=True
    )
    return json.loads((directory / "results.json").read_text())


def test_shared_memory_op_is_not_compiled(deepspeed_results):
    assert not deepspeed_results["has_shared_memory_op"]


def test_single_worker_skips_the_gradient_all_reduce(deepspeed_results):
    assert deepspeed_results["all_reduce_counts"] == [0, 1]


def test_full_disk_at_a_checkpoint_raises_enospc(deepspeed_results):
    assert deepspeed_results["save_errno"] == errno.ENOSPC


def test_local_partitions_hold_the_zero_3_parameters(deepspeed_results):
    assert deepspeed_results["parameter_sizes"] == [0, 0]
    assert deepspeed_results["partition_sizes"] == [100 * 100, 100]


def test_ray_train_controller_does_not_import_torch():
    program = (
        "import sys; from stylecap.distributed import compat, ray_train; "
        "assert compat.get_data_parallel_trainer_class().fit; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_private_ray_reloads_its_settings_and_uses_its_directory(isolated_network_prefix):
    program = """
import os, pathlib
import ray
from ray._private import ray_constants
from stylecap.distributed import compat
from stylecap.distributed.cluster import connect_to_ray

token_loader = ray._raylet.AuthenticationTokenLoader.instance()
assert ray_constants.ENABLE_RAY_CLUSTER and token_loader.get_raw_token() == "previous"
with connect_to_ray():
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    assert token_loader.get_raw_token() == os.environ["RAY_AUTH_TOKEN"] != "previous"
    assert list(pathlib.Path.home().glob("r/session_*"))
    assert compat.list_autoscaler_node_groups() == []
"""
    environment = {name: value for name, value in os.environ.items() if "RAY_" not in name}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "previous"}
    command = [*isolated_network_prefix, sys.executable, "-c", program]
    subprocess.run(command, env=environment, check=True)


def test_autoscaler_node_groups_are_read_from_the_cluster_config(monkeypatch):
    from ray._private.state import state
    from ray.core.generated.autoscaler_pb2 import ClusterConfig

    node_groups = [
        {"resources": {"CPU": 8, "GPU": 1}, "max_count": 3},
        {"resources": {"CPU": 4}, "max_count": -1},
    ]
    config = ClusterConfig(node_group_configs=node_groups)
    monkeypatch.setattr(state, "get_cluster_config", lambda: config)
    expected = [({"CPU": 8, "GPU": 1}, 3), ({"CPU": 4}, None)]
    assert compat.list_autoscaler_node_groups() == expected


def test_cloud_detection_is_skipped_with_the_bootstrap_config(tmp_path, monkeypatch):
    from ray._common.usage import usage_lib

    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: "queried")
    compat.disable_cloud_detection(tmp_path)
    config = usage_lib.get_cluster_config_to_report(str(tmp_path / "ray_bootstrap_config.yaml"))
    assert config.cloud_provider == "local"


def test_ray_job_is_detected_by_its_config_variable(monkeypatch):
    from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR

    assert not compat.is_in_ray_job()
    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, "{}")
    assert compat.is_in_ray_job()


def test_uploaded_working_directory_is_detected(tmp_path):
    from ray._private.runtime_env.working_dir import WorkingDirPlugin

    WorkingDirPlugin(str(tmp_path), None)
    (directory,) = tmp_path.iterdir()
    assert compat.is_uploaded_working_directory(directory / "package")
    assert not compat.is_uploaded_working_directory(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Ray ships jemalloc only for Linux")
def test_jemalloc_loads_with_the_allocator_options():
    environment = os.environ | get_allocator_environment()
    result = subprocess.run(["cat", "/proc/self/maps"], env=environment, capture_output=True)
    assert b"libjemalloc" in result.stdout
    assert not result.stderr
