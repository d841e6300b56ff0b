"""Prepare, train on and resume ten million sentence pairs, as Ray jobs on a running cluster."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from runs import Workload
from stylecap_system import fetch_metric_histories

from stylecap.distributed.cluster import build_private_environment
from stylecap.io.paths import get_home_directory

PAIR_COUNT, STEPS = 10_000_000, 60
POLL_INTERVAL_SECONDS, WORKER_EXIT_SECONDS = 0.25, 5
RAY_EXECUTABLE = str(Path(sys.executable).with_name("ray"))
JOB_SCRIPT = Path(__file__).resolve().parents[2] / "jobs" / "train_nmt.py"


def measure_ten_million_pairs(workload: Workload) -> None:
    """Print time, memory and throughput for `workload`, and for `PAIR_COUNT` pairs."""
    corpora = {"190K": workload.data_directory, "10M": _write_large_corpus(workload)}
    with _start_cluster() as (head, environment):
        for label, directory in corpora.items():
            model_directory = workload.work_directory / f"job-{label}"
            command = [
                *(RAY_EXECUTABLE, "job", "submit", "--working-dir", JOB_SCRIPT.parent, "--"),
                *(sys.executable, JOB_SCRIPT.name, "--out", model_directory),
                *("--source", directory / "train.zh", "--target", directory / "train.en"),
                *("--steps", STEPS, "--overwrite", "--set", "checkpoint_seconds=10"),
            ]
            _run_interrupted_job(label, [*map(str, command)], head, environment)
            (throughputs,) = fetch_metric_histories(model_directory, "tokens_per_second")
            print(f"{label}: {median(metric.value for metric in throughputs):.0f} tokens/s")


def _run_interrupted_job(
    label: str, command: Sequence[str], head: psutil.Process, environment: dict[str, str]
) -> None:
    """Submit the job `command`, kill its driver at the first checkpoint, and submit it again."""
    stages_directory = get_home_directory() / "stages"
    existing_directories = set(stages_directory.glob("*"))
    peak_bytes_by_name: Counter[str] = Counter()
    log_path = get_home_directory().parent / f"job-{label}.log"

    def find_stage_files(pattern: str) -> list[Path]:
        paths = stages_directory.glob(f"*/{pattern}")
        return [path for path in paths if path.parent not in existing_directories]

    def submit_job() -> tuple[subprocess.Popen, float]:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log), time.monotonic()

    def wait_until(condition: Callable[[], object]) -> float:
        """Sample memory until `condition` holds, and return the seconds since the submission."""
        while not condition():
            if job.poll() is not None:
                raise SystemExit(f"The job ended early. See {log_path}.")
            for process in head.children(recursive=True):
                with suppress(psutil.Error):
                    name, resident_bytes = process.name(), process.memory_info().rss
                    peak_bytes_by_name[name] = max(peak_bytes_by_name[name], resident_bytes)
            time.sleep(POLL_INTERVAL_SECONDS)
        return time.monotonic() - submit_time

    def format_peak_memory() -> str:
        largest = peak_bytes_by_name.most_common(3)
        return ", ".join(f"{name} {peak_bytes / 1e9:.2f} GB" for name, peak_bytes in largest)

    with log_path.open("w") as log:
        job, submit_time = submit_job()
        seconds = wait_until(lambda: set(stages_directory.glob("*")) - existing_directories)
        print(f"{label}: prepared in {seconds:.0f} s. {format_peak_memory()}")
        wait_until(lambda: find_stage_files("state.json"))
        print(f"{label}: training. {format_peak_memory()}")
        for process in head.children(recursive=True):
            with suppress(psutil.Error):
                if JOB_SCRIPT.name in process.cmdline():
                    process.kill()
        job.wait()

        job, submit_time = submit_job()
        (metrics_path,) = find_stage_files("*.jsonl")
        time.sleep(WORKER_EXIT_SECONDS)  # the first job's workers may still append metrics
        previous_size = metrics_path.stat().st_size
        seconds = wait_until(lambda: metrics_path.stat().st_size > previous_size)
        print(f"{label}: reported progress {seconds:.0f} s after resubmission")
        if job.wait():
            raise SystemExit(f"The job failed. See {log_path}.")


def _write_large_corpus(workload: Workload) -> Path:
    """Write `PAIR_COUNT` pairs. Each copy of the corpus has a number before every sentence."""
    directory = workload.work_directory / "ten-million"
    directory.mkdir(parents=True, exist_ok=True)
    for file_name in ("train.zh", "train.en"):
        lines = workload.read_lines(file_name)
        with (directory / file_name).open("w", encoding="utf-8") as file:
            for pair_index in range(PAIR_COUNT):
                copy_index, line_index = divmod(pair_index, len(lines))
                file.write(f"{10 + copy_index} {lines[line_index]}\n")
    return directory


@contextmanager
def _start_cluster() -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    """Yield a head node's process, and the environment in which to submit jobs to it.

    The node listens on loopback, and makes no outbound requests.
    """
    with tempfile.TemporaryDirectory(prefix="sc-", ignore_cleanup_errors=True) as directory:
        dashboard_port = _find_free_port()
        environment = os.environ | build_private_environment(Path(directory))
        command = [
            *(RAY_EXECUTABLE, "start", "--head", "--block", "--port", _find_free_port()),
            *("--dashboard-port", dashboard_port),
            *("--dashboard-agent-listen-port", _find_free_port()),
            *("--temp-dir", f"{directory}/r", "--object-store-memory", 2**29),
        ]
        head = subprocess.Popen([*map(str, command)], env=environment, stdout=subprocess.DEVNULL)
        environment["RAY_ADDRESS"] = f"http://127.0.0.1:{dashboard_port}"
        try:
            list_command = [RAY_EXECUTABLE, "job", "list"]
            while subprocess.run(list_command, env=environment, capture_output=True).returncode:
                if head.poll() is not None:
                    raise SystemExit(f"`ray start` exited with status {head.returncode}.")
            yield psutil.Process(head.pid), environment
        finally:
            head.send_signal(signal.SIGTERM)
            head.wait()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
