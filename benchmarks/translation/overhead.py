"""Measure the per-step and start-up overhead of Ray and DeepSpeed on the `small` translator."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from statistics import median

import torch
from runs import SINGLE_CORE_ENVIRONMENT, Workload
from stylecap_system import (
    build_default_settings,
    build_train_command,
    get_workload_overrides,
    load_corpus,
)

from stylecap.config import TrainingConfig
from stylecap.io.paths import get_home_directory
from stylecap.models.precision import enable_autocast, resolve_dtype
from stylecap.recipes.translation import build_translation_task
from stylecap.training.checkpoint import CheckpointManager

WARMUP_STEPS = TrainingConfig.REPORT_INTERVAL_STEPS  # these first steps are not timed
TIMED_STEPS = 2 * WARMUP_STEPS
ROUND_COUNT = 3


def measure_overhead(workload: Workload) -> None:
    """Print the step times of a bare loop and of the command, alternating to offset speed drift."""
    rounds = [
        (_time_bare_loop(workload), *_time_train_command(workload, 1)) for _ in range(ROUND_COUNT)
    ]
    bare_seconds, startup_seconds, ray_seconds = map(median, zip(*rounds, strict=True))
    print(f"Step time: {bare_seconds:.2f} s in a bare loop, {ray_seconds:.2f} s in the command")
    print(f"From the command to the end of the first step: {startup_seconds:.1f} s", flush=True)
    _, one_core_seconds = _time_train_command(workload, 1, SINGLE_CORE_ENVIRONMENT)
    _, two_worker_seconds = _time_train_command(workload, 2)
    print(
        f"Step time: {one_core_seconds:.2f} s on one core, "
        f"{two_worker_seconds:.2f} s on two single-core workers"
    )


def _time_bare_loop(workload: Workload) -> float:
    """Return the mean step time of a plain PyTorch loop, on the batches that the command uses."""
    device = torch.device("cpu")
    dtype = resolve_dtype("auto", device)
    task = build_translation_task(build_default_settings(workload), load_corpus(workload))
    model, batches_per_step = task.build_model(dtype), task.config.micro_batches_per_step
    optimizer = task.build_optimizer(model)
    start_times = []
    for step in range(WARMUP_STEPS + TIMED_STEPS):
        start_times.append(time.monotonic())
        for batch_index in range(step * batches_per_step, (step + 1) * batches_per_step):
            inputs, token_counts = task.get_batch(batch_index)
            with enable_autocast(device, dtype):
                loss = model(*inputs) / token_counts
            loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), task.config.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
    return (time.monotonic() - start_times[WARMUP_STEPS]) / TIMED_STEPS


def _time_train_command(
    workload: Workload, workers: int, extra_environment: Mapping[str, str] | None = None
) -> tuple[float, float]:
    """Return the seconds from launch to the end of the first step, and the mean step time."""
    overrides = get_workload_overrides(workload) | {
        "workers": workers,
        "steps": WARMUP_STEPS + TIMED_STEPS,
        "out": workload.work_directory / "overhead",
    }
    stages_directory = get_home_directory() / "stages"
    existing_directories, launch_time = set(stages_directory.glob("*")), time.time()
    environment = {**os.environ, **(extra_environment or {})}
    subprocess.run([*build_train_command(overrides), "--overwrite"], env=environment, check=True)

    (directory,) = set(stages_directory.glob("*")) - existing_directories
    checkpoints = CheckpointManager(directory)
    report_seconds = [record.metrics["seconds"] for record in next(checkpoints.tail_metrics())]
    end_time = (directory / "state.json").stat().st_mtime
    stage_start_time = end_time - checkpoints.load_state().seconds
    shutil.rmtree(directory)  # otherwise the next run would reuse the finished stage

    seconds_per_step = (report_seconds[-1] - report_seconds[0]) / TIMED_STEPS
    first_report_seconds = stage_start_time - launch_time + report_seconds[0]
    return first_report_seconds - (WARMUP_STEPS - 1) * seconds_per_step, seconds_per_step
