"""Ray jobs on two simulated hosts, each with its own namespaces and with no external route."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

import stylecap
from stylecap.artifacts.mlflow_store import create_client, get_experiment_id
from stylecap.distributed.cluster import build_private_environment
from stylecap.training.checkpoint import CheckpointManager

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="requires root and iproute2"),
]

REPOSITORY_ROOT = Path(__file__).parents[3]
STEPS = 400
SETTINGS = {"precision": "fp32", "checkpoint_seconds": 0.5, "translator.validate_every": STEPS}


class Host:
    """Network, mount, hostname and PID namespaces, with a private tmpfs at `local_directory`."""

    def __init__(self, number, local_directory, environment, wait_until):
        self.address, self.local_directory = f"10.77.0.{number}", local_directory
        self._environment = environment
        script = (
            f"mount -t tmpfs none {local_directory}; hostname host-{number}; "
            "ip link set lo up; sleep 1d & wait"
        )
        options = "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"
        self._root_process = subprocess.Popen(["unshare", *options, "sh", "-c", script])

        def find_sleep_process():
            children = psutil.Process(self._root_process.pid).children(recursive=True)
            return next((child for child in children if child.name() == "sleep"), None)

        self.pid = wait_until(find_sleep_process).pid

    def start_command(self, command):
        nsenter = ["nsenter", "-t", str(self.pid), "-n", "-m", "-u", "-p"]
        return subprocess.Popen(
            [*nsenter, f"--wd={REPOSITORY_ROOT}", "sh", "-c", command],
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_command(self, command):
        process = self.start_command(command)
        output, _ = process.communicate(timeout=300)
        assert process.returncode == 0, output

    def enable_interface(self, name):
        self.run_command(f"ip address add {self.address}/24 dev {name}; ip link set {name} up")

    def start_ray(self, options):
        self.run_command(
            f"ray start --node-ip-address {self.address} --num-cpus 1 "
            f"--object-store-memory 100000000 {options} >{self.local_directory}/ray.log 2>&1"
        )

    def kill_processes(self):
        """Kill every process on this host, and wait until they have exited."""
        if self._root_process.poll() is None:
            processes = psutil.Process(self._root_process.pid).children(recursive=True)
            self._root_process.kill()
            self._root_process.wait()
            psutil.wait_procs(processes, timeout=5)


class Cluster:
    """A head and a worker `Host`, connected by a bridge on the head."""

    def __init__(self, local_directory, user_directory, wait_until):
        environment = os.environ | build_private_environment(user_directory)
        environment["RAY_API_SERVER_ADDRESS"] = "http://127.0.0.1:8265"
        # Drop the variables that restrict a private Ray to loopback.
        self._environment = {
            name: value for name, value in environment.items() if not re.search("IFNAME|OSX", name)
        }
        self._local_directory, self._wait_until, self._hosts = local_directory, wait_until, []

    def start(self):
        self.head = self._create_host()
        self.head.run_command("ip link add hub type bridge")
        self.head.enable_interface("hub")
        self.head.start_ray(f"--head --temp-dir {self._local_directory}")
        self.add_worker()

    def add_worker(self):
        self.worker = worker = self._create_host()
        port = f"port{len(self._hosts)}"
        command = f"ip link add {port} netns {self.head.pid} type veth peer eth0 netns {worker.pid}"
        subprocess.run(command.split(), check=True)
        self.head.run_command(f"ip link set {port} master hub up")
        worker.enable_interface("eth0")
        worker.start_ray(f"--address {self.head.address}:6379")

    def stop(self):
        for host in self._hosts:
            host.kill_processes()

    def _create_host(self):
        number = len(self._hosts) + 1
        self._hosts.append(Host(number, self._local_directory, self._environment, self._wait_until))
        return self._hosts[-1]


@pytest.fixture(scope="module")
def cluster(home_directory, tmp_path_factory, wait_until):
    with tempfile.TemporaryDirectory() as local_directory:
        cluster = Cluster(local_directory, tmp_path_factory.mktemp("user"), wait_until)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def run_job_with_failure(cluster, build_nmt_settings, home_directory, tmp_path, wait_until):
    """A function that runs a job through a failure, checks its result, and returns its output.

    It calls `fail()` after the job's first checkpoint, checks that training is incomplete, and
    then calls `recover(submit_job)`.
    """
    output_directory = tmp_path / "out"

    def run_job(seed, workers, fail, recover=lambda submit_job: None):
        overrides = SETTINGS | {"seed": seed, "steps": STEPS}
        flags = " ".join(f"--set {key}={value}" for key, value in overrides.items())
        command = f"python jobs/train_nmt.py {flags} --workers {workers} --out {output_directory}"
        jobs, previous_paths = [], set(home_directory.glob("stages/*/state.json"))

        def submit_job():
            jobs.append(cluster.head.start_command(f"ray job submit -- {command}"))

        def find_state_paths():
            assert jobs[0].poll() is None, jobs[0].stdout.read()
            return set(home_directory.glob("stages/*/state.json")) - previous_paths

        submit_job()
        (state_path,) = wait_until(find_state_paths)
        fail()
        state = CheckpointManager(state_path.parent).load_state()
        assert 0 < state.step < STEPS, "the failure must occur during training"
        recover(submit_job)
        output, _ = jobs[-1].communicate(timeout=400)
        assert jobs[-1].returncode == 0, output

        shutil.rmtree(home_directory / "stages")
        # The reference uses DeepSpeed too: over this many steps, rounding differences can grow.
        reference_directory = stylecap.train(build_nmt_settings(overrides | {"workers": 2}))
        weights = load_file(output_directory / "weights.safetensors")
        expected = load_file(reference_directory / "weights.safetensors")
        torch.testing.assert_close(weights, expected, atol=1e-5, rtol=0)

        client = create_client()
        (run,) = client.search_runs(
            [get_experiment_id(client)], f"params.out = '{output_directory}'"
        )
        history = client.get_metric_history(run.info.run_id, "translator/train/loss")
        assert sorted(metric.step for metric in history) == list(range(10, STEPS + 1, 10))
        return output

    return run_job


def test_path_missing_on_one_node_is_an_error_that_names_the_node(cluster, synthetic_dataset):
    dataset_directory, local_directory = synthetic_dataset.directory, cluster.head.local_directory
    cluster.head.run_command(f"cp -r {dataset_directory}/images {local_directory}")
    flags = f"--images {local_directory}/images --captions {dataset_directory}/train.en.txt"
    command = f"ray job submit -- python jobs/train_dln.py {flags} --out {local_directory}/out"
    output, _ = cluster.head.start_command(command).communicate()
    assert "host-2 (10.77.0.2) cannot access" in output


def test_replacing_a_killed_node_preserves_the_weights(cluster, run_job_with_failure):
    run_job_with_failure(1, "2", cluster.worker.kill_processes, lambda _: cluster.add_worker())


def test_resubmitted_job_resumes_after_the_head_is_killed(cluster, run_job_with_failure):
    def restart_cluster(submit_job):
        cluster.start()
        submit_job()

    assert "resuming from step" in run_job_with_failure(2, "2", cluster.stop, restart_cluster)


def test_elastic_training_continues_after_losing_a_node(cluster, run_job_with_failure):
    run_job_with_failure(3, "1:2", cluster.worker.kill_processes)
