"""`CheckpointingRunner`'s threads, signal handling and logging, on a three-parameter model."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar
from unittest.mock import Mock

import pytest
import torch

from stylecap.config import NmtSettings, TrainingConfig
from stylecap.distributed.cluster import exit_on_sigterm
from stylecap.distributed.executor import RayExecutor
from stylecap.distributed.resources import WorkerResources
from stylecap.training.checkpoint import CheckpointManager
from stylecap.training.runner import CheckpointingRunner, LocalExecutor
from stylecap.training.task import Batch, Budget

BUDGET = Budget(steps=30)


class RegressionLoss(torch.nn.Linear):
    def forward(self, inputs):
        return (super().forward(inputs) - 1).square().sum()[None]


@dataclass(frozen=True)
class RegressionTask:
    name: str
    on_batch: Callable[[int], object] = lambda index: None
    fingerprint, seed, precision, validation_size = "regression", 0, "fp32", 1
    config = TrainingConfig(learning_rate=1e-3, batch=1, micro_batches=1)
    loss_weights: ClassVar = {"error": 1.0}

    def build_model(self, dtype):
        return RegressionLoss(2, 1)

    def build_optimizer(self, model):
        return torch.optim.Adam(model.parameters())

    def get_batch(self, index):
        self.on_batch(index)
        return Batch((torch.full((1, 2), index / 10),), torch.ones(1))

    def compute_validation_scores(self, model):
        return {"loss": float(model(torch.ones(1, 2)))}


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    # `RegressionTask` has no format-1 checkpoint name.
    monkeypatch.setattr(CheckpointingRunner, "_migrate_format_1_checkpoint", Mock())


@pytest.fixture
def build_ray_executor(tmp_path, monkeypatch):
    """A function that returns a `RayExecutor` in which `launch_workers` replaces Ray Train."""

    def run_worker(config, *_):
        LocalExecutor().train(config, lambda: None)

    def build_executor(launch_workers):
        modules = {
            "ray_train": Mock(launch_workers=launch_workers, STARTED_FILE="started"),
            "worker": Mock(run_worker=run_worker),
        }
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, f"stylecap.distributed.{name}", module)
        monkeypatch.setattr("stylecap.distributed.executor.POLL_INTERVAL_SECONDS", 0.005)
        executor = RayExecutor(NmtSettings(out=tmp_path, workers=1), ExitStack())
        executor._worker_resources = WorkerResources(cpus=1, gpus=0)
        return executor

    return build_executor


def train_task(task, run_logger=None, executor=None):
    return CheckpointingRunner(executor or LocalExecutor(), None, run_logger).train(task, BUDGET)


def get_saved_step(home_directory):
    (directory,) = (home_directory / "stages").iterdir()
    return CheckpointManager(directory).load_state().step


def list_logged_steps(run_logger):
    return [step for call in run_logger.log_curves.call_args_list for step, _ in call.args[1]]


def test_local_training_and_logging_share_the_calling_thread():
    """With one thread, neither can see a module that the other has partially imported."""
    threads = set()

    def record_thread(*_):
        threads.add(threading.current_thread())

    run_logger = Mock()
    run_logger.open.side_effect = run_logger.log_curves.side_effect = record_thread
    with torch.no_grad():
        train_task(RegressionTask("task", record_thread), run_logger)
    assert threads == {threading.current_thread()}
    assert list_logged_steps(run_logger) == [10, 20, 30]


@pytest.mark.parametrize(
    ("signal_number", "expected_error"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)],
)
def test_signal_saves_checkpoint_that_resumes_exactly(
    signal_number, expected_error, tmp_path, request
):
    def send_signal_twice(index):
        if index == 13:
            signal.raise_signal(signal_number)
            signal.raise_signal(signal_number)

    # A shell's background job ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    with pytest.raises(expected_error), exit_on_sigterm():
        train_task(RegressionTask("interrupted", send_signal_twice))
    assert get_saved_step(tmp_path) == 13
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    resumed = train_task(RegressionTask("interrupted"))
    expected = train_task(RegressionTask("uninterrupted"))
    assert resumed.weights_path.read_bytes() == expected.weights_path.read_bytes()


def test_run_is_opened_after_ray_train_has_placed_workers_and_before_they_train(build_ray_executor):
    """Until then Ray Train imports modules on its thread, and opening the run imports MLflow."""
    run_logger, opened = Mock(), threading.Event()
    run_logger.open.side_effect = opened.set

    def launch_workers(worker_function, storage_directory, *_):
        assert not opened.wait(0.1)
        storage_directory.mkdir()
        (storage_directory / "started").touch()
        assert opened.wait(30)
        worker_function()

    train_task(RegressionTask("task"), run_logger, build_ray_executor(launch_workers))
    assert list_logged_steps(run_logger) == [10, 20, 30]


def test_ray_run_that_fails_before_its_first_record_is_logged(build_ray_executor):
    run_logger = Mock()
    executor = build_ray_executor(Mock(side_effect=RuntimeError("no worker started")))
    with pytest.raises(RuntimeError, match="no worker started"):
        train_task(RegressionTask("task"), run_logger, executor)
    run_logger.open.assert_called()


def test_logging_error_saves_checkpoint(tmp_path):
    with pytest.raises(ConnectionError):
        train_task(RegressionTask("task"), Mock(**{"log_curves.side_effect": ConnectionError}))
    assert get_saved_step(tmp_path) == 11
