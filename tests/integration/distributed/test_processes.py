"""Whole commands, each with its own Ray and without a network."""

import ipaddress
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pytest

import stylecap
from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.mlflow_store import create_client, get_experiment_id
from stylecap.distributed.cluster import build_private_environment
from stylecap.recipes.translation import prepare_corpus
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

REPOSITORY_ROOT = Path(__file__).parents[3]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not shutil.which("strace"), reason="requires strace")
def test_training_binds_and_connects_only_to_loopback(
    isolated_network_prefix, build_dln_settings, tmp_path, monkeypatch
):
    backbone_name = "facebook/dinov2-small"
    sentence_encoder_name = build_dln_settings(
        {"preset": "paper"}
    ).captioning.decoder.sentence_encoder
    for name in (backbone_name, sentence_encoder_name):
        HubModel.from_name(name)  # downloads it while there is a network
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "home"))
    config_path, trace_path = tmp_path / "tiny.yaml", tmp_path / "trace"
    config_path.write_text(
        f"{{backbone: {{name: {backbone_name}, size: 42}}, decoder.width: 32,"
        " writing.sentences: 50, calibration.photos: 0}"
    )
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", trace_path]
    # The preset `paper` has only one stage to start, and also encodes sentences.
    options = ["--preset", "paper", "--workers", "2", "--steps", "10", "--config", config_path]
    command = [*isolated_network_prefix, *strace, "stylecap", "train", "dln", *options]
    subprocess.run(command, check=True)

    pattern = r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"'
    matches = re.findall(pattern, trace_path.read_text())
    addresses = {ipaddress.ip_address(v4 or v6.removeprefix("::ffff:")) for v4, v6 in matches}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []


@pytest.mark.extended
def test_sigint_saves_a_resumable_checkpoint_and_sigkill_ends_ray(
    isolated_network_prefix, build_nmt_settings, wait_until, tmp_path, monkeypatch
):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    prepare_corpus(build_nmt_settings(), CheckpointingRunner(LocalExecutor()))
    options = ["--steps", "99999", "--out", tmp_path / "out"]
    command = [*isolated_network_prefix, "stylecap", "train", "nmt", *options]

    def read_last_step():
        records = "".join(path.read_text() for path in tmp_path.glob("stages/*/curves.jsonl"))
        return max(map(int, re.findall(r'"step":(\d+)', records)), default=0)

    def run_until_signal(signal_number):
        initial_step = read_last_step()
        # A shell's background job, as CI may be, ignores SIGINT, and its children inherit that.
        reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=reset_sigint
        ) as process:
            try:
                wait_until(
                    lambda: read_last_step() > initial_step + 20 or process.poll() is not None
                )
                children = psutil.Process(process.pid).children(recursive=True)
                raylet = next(child for child in children if child.name() == "raylet")
                ray_environment = raylet.environ()
                assert Path(ray_environment["HOME"]).stat().st_mode & 0o077 == 0
                assert ray_environment["RAY_AUTH_MODE"] == "token"
                process.send_signal(signal_number)
                process.wait(120)
                wait_until(lambda: not any(map(is_alive, children)))
            finally:
                process.kill()
            return process.returncode, process.stderr.read(), ray_environment["RAY_AUTH_TOKEN"]

    exit_status, stderr, first_token = run_until_signal(signal.SIGINT)
    assert exit_status == 130 and "Traceback" not in stderr
    interrupted_step = read_last_step()
    _, stderr, second_token = run_until_signal(signal.SIGKILL)
    assert int(re.search(r"resuming from step (\d+)", stderr)[1]) >= interrupted_step
    assert second_token != first_token
    assert not (tmp_path / "out").exists()

    client = create_client()
    (run,) = client.search_runs([get_experiment_id(client)])
    history = client.get_metric_history(run.info.run_id, "translator/train/loss")
    logged_steps = [metric.step for metric in history]
    assert len(logged_steps) == len(set(logged_steps))
    assert max(logged_steps) >= interrupted_step
    assert run.info.status == "KILLED"


@pytest.mark.extended
def test_full_disk_is_reported_and_the_run_resumes(isolated_network_prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    script = """
        train() { stylecap train nmt --workers 0 --steps 60 --set checkpoint_seconds=0 --out $1; }
        mkdir stages && mount -t tmpfs -o size=30m none stages
        train interrupted &
        until ls stages/*/state.json; do sleep 0.1; done >/dev/null 2>&1
        while kill -0 $!; do cat /dev/zero >>stages/filler; done 2>/dev/null
        rm stages/filler && train interrupted && rm -r stages/* && train uninterrupted
    """
    command = [*isolated_network_prefix, "unshare", "--mount", "bash", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert re.search(r"disk is full.*resuming from step", result.stderr, re.DOTALL)
    weights_paths = tmp_path.glob("*interrupted/weights.safetensors")
    assert len({path.read_bytes() for path in weights_paths}) == 1


@pytest.mark.extended
def test_concurrent_runs_share_stages_but_not_an_output_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "home"))
    command = ["stylecap", "train", "nmt", "--workers", "0", "--steps", "20", "--out"]
    processes = [
        subprocess.Popen([*command, tmp_path / name], stderr=subprocess.PIPE, text=True)
        for name in ("a", "a", "b")
    ]
    stderr = "".join(process.communicate()[1] for process in processes)
    assert sorted(process.returncode for process in processes) == [0, 0, 2], stderr
    assert "another run is writing to" in stderr and "reused from an earlier run" in stderr
    assert len({path.read_bytes() for path in tmp_path.glob("?/weights.safetensors")}) == 1


@pytest.mark.extended
def test_submitted_jobs_save_models_outside_their_working_directory(
    isolated_network_prefix,
    home_directory,
    small_model_directory,
    test_images,
    tmp_path,
    monkeypatch,
):
    for name, value in build_private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:8265")
    script = """
        ray start --head --block --temp-dir "$0" --object-store-memory 200000000 &
        trap "kill $!; wait" EXIT
        for _ in $(seq 30); do sleep 3; ray job list >/dev/null 2>&1 && break; done
        ray job submit -- python jobs/train_nmt.py &&
        ray job submit --working-dir jobs -- python train_dln.py --workers 2 --out runs/job
    """
    with tempfile.TemporaryDirectory() as ray_directory:  # Ray's sockets need a short path
        command = [*isolated_network_prefix, "bash", "-c", script, ray_directory]
        result = subprocess.run(
            command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, timeout=500
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "built-in synthetic dataset" in result.stdout and "private Ray" not in result.stdout
    assert "translator: training from scratch" in result.stdout
    captioner = stylecap.load(home_directory / "models/runs/job")
    assert "\n" in captioner.caption(test_images[0], "lyrics")[0]
    translator = stylecap.load(re.search(r"The model is in (.*)", result.stdout)[1])
    assert translator.translate("雪地上有一个红色的正方形和一个蓝色的圆形。") == [
        "A red square beside a blue circle on the snow."
    ]


@pytest.mark.extended
def test_private_ray_starts_repeatedly_in_one_process(isolated_network_prefix):
    program = """
import ray
from stylecap.distributed.cluster import connect_to_ray

for _ in range(2):
    with connect_to_ray():
        print(ray.get(ray.remote(lambda: ray.util.get_node_ip_address()).remote()))
"""
    command = [*isolated_network_prefix, sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True).split() == ["127.0.0.1"] * 2
