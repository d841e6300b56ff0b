"""The trainer's determinism, resumption and fault tolerance, in this process and on Ray."""

import os
import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from stylecap.config import DlnSettings
from stylecap.distributed.executor import RayExecutor
from stylecap.errors import ClusterError, ConfigError, TrainingError
from stylecap.recipes.translation import build_translation_task, prepare_corpus
from stylecap.training.checkpoint import CheckpointManager
from stylecap.training.runner import CheckpointingRunner, LocalExecutor
from stylecap.training.task import Budget

BUDGET = Budget(steps=20)


@pytest.fixture(scope="module")
def task(build_dln_settings, prepare_captioning):
    """A decoder with dropout, on plain captions and two styles, of unequal lengths."""
    decoder = {
        "dropout": 0.2,
        "batch": 10,
        "micro_batches": 4,
        "validate_every": 5,
        "width": 32,
        "learning_rate": 2e-3,
    }
    return prepare_captioning(
        build_dln_settings({"precision": "fp32", "decoder": decoder})
    ).decoder_task


@pytest.fixture(scope="module")
def local_result(task):
    return train_task(task, "uninterrupted")


@pytest.fixture(scope="module")
def two_worker_result(task, ray_cluster):
    return train_task(task, "two-workers", workers=2)


def train_task(task, name, budget=BUDGET, workers=0, zero_stage=0):
    """Train with a checkpoint at every step. Equal tasks with one `name` share checkpoints."""
    settings = DlnSettings(out=Path(), workers=workers, zero=zero_stage, checkpoint_seconds=0)
    executor = RayExecutor(settings, ExitStack()) if workers else LocalExecutor()
    return CheckpointingRunner(executor, settings).train(replace(task, name=name), budget)


def read_weights(result):
    return result.weights_path.read_bytes()


def read_validation_losses(result):
    records = next(CheckpointManager(result.weights_path.parent).tail_metrics())
    return {
        record.step: record.metrics["valid/loss"]
        for record in records
        if "valid/loss" in record.metrics
    }


def add_batch_hook(task, on_batch):
    """Return a copy of `task` that calls `on_batch(index)` before it loads a batch."""

    @dataclass(frozen=True)
    class HookedTask(type(task)):
        def get_batch(self, index):
            on_batch(index)
            return super().get_batch(index)

    return HookedTask(**{field.name: getattr(task, field.name) for field in fields(task)})


def inject_failure(task, batch_index, marker_path, fail):
    """Return a copy of `task` that calls `fail` the first time that it loads `batch_index`."""

    def fail_once(index):
        if index == batch_index and not marker_path.exists():
            marker_path.touch()
            fail()

    return add_batch_hook(task, fail_once)


def raise_error():
    raise RuntimeError("injected failure")


def update_config(task, **changes):
    return replace(task, config=task.config.model_copy(update=changes))


def test_resumed_run_is_bit_identical_and_requires_the_same_layout(task, local_result, tmp_path):
    failing_task = inject_failure(task, 50, tmp_path / "failed", raise_error)
    with pytest.raises(RuntimeError, match="injected failure"):
        train_task(failing_task, "interrupted")
    with pytest.raises(ConfigError, match="step 11 with `workers` 0"):
        train_task(failing_task, "interrupted", workers=2, zero_stage=1)
    assert read_weights(train_task(failing_task, "interrupted")) == read_weights(local_result)


def test_resume_restores_early_stopping_state_and_best_weights(task, tmp_path):
    plateau_task = update_config(
        task, learning_rate=0.5, validation_interval=3, early_stopping_patience=3, max_grad_norm=0
    )
    expected = train_task(plateau_task, "plateau", Budget())
    losses = read_validation_losses(expected)
    assert expected.weights_path.name == f"best-{min(losses, key=losses.get)}.safetensors"

    failing_task = inject_failure(plateau_task, 4 * (max(losses) - 2), tmp_path / "x", raise_error)
    with pytest.raises(RuntimeError, match="injected failure"):
        train_task(failing_task, "plateau-resumed", Budget())
    resumed = train_task(failing_task, "plateau-resumed", Budget())
    assert read_validation_losses(resumed) == losses
    assert read_weights(resumed) == read_weights(expected)


def test_resumed_run_spends_only_the_remaining_time(task, monkeypatch):
    current_time = 0.0

    def advance_clock(index):
        nonlocal current_time
        current_time += 1
        if current_time == 61:
            raise_error()

    monkeypatch.setattr(time, "time", lambda: current_time)
    timed_task, budget = add_batch_hook(task, advance_clock), Budget(seconds=100)
    with pytest.raises(RuntimeError, match="injected failure"):
        train_task(timed_task, "timed", budget)
    current_time = 5000
    assert train_task(timed_task, "timed", budget).seconds == pytest.approx(100, abs=4)
    assert current_time - 5000 == pytest.approx(40, abs=4)


def test_finished_task_is_reused_only_with_equal_settings(task, local_result):
    assert train_task(task, "uninterrupted") == local_result
    for changed_task in (replace(task, seed=1), replace(task, lambda_=0.7)):
        assert read_weights(train_task(changed_task, "uninterrupted")) != read_weights(local_result)


def test_loss_weights_plain_captions_by_lambda_and_styles_by_its_complement(task):
    model = task.build_model(torch.float32).requires_grad_(False)
    scores = replace(task, lambda_=0.3).compute_validation_scores(model)
    style_loss = (scores["loss/fairy_tales"] + scores["loss/lyrics"]) / 2
    assert scores["loss"] == pytest.approx(0.3 * scores["loss/plain"] + 0.7 * style_loss)


def test_divergence_error_names_the_learning_rate(task):
    with pytest.raises(TrainingError, match=r"diverging\.learning_rate"):
        train_task(update_config(task, learning_rate=1e30), "diverging")


@pytest.mark.parametrize(
    ("workers", "zero_stage"),
    [
        pytest.param(2, 0, marks=pytest.mark.extended),
        pytest.param(1, 1, marks=pytest.mark.extended),
        pytest.param(2, 2, marks=pytest.mark.extended),
        (2, 3),
    ],
)
def test_deepspeed_matches_local_training(task, local_result, ray_cluster, workers, zero_stage):
    # This name shares its result with `two_worker_result`.
    name = "two-workers" if (workers, zero_stage) == (2, 0) else f"{workers}-zero-{zero_stage}"
    result = train_task(task, name, workers=workers, zero_stage=zero_stage)
    weights, expected_weights = load_file(result.weights_path), load_file(local_result.weights_path)
    torch.testing.assert_close(weights, expected_weights, atol=1e-5, rtol=0)
    expected_losses = read_validation_losses(local_result)
    assert read_validation_losses(result) == pytest.approx(expected_losses, abs=1e-5)


def test_run_is_bit_identical_after_a_worker_is_killed(task, two_worker_result, tmp_path):
    marker_path = tmp_path / "killed"
    failing_task = inject_failure(
        task, 51, marker_path, lambda: os.kill(os.getpid(), signal.SIGKILL)
    )
    result = train_task(failing_task, "killed", workers=2)
    assert marker_path.exists()
    assert read_weights(result) == read_weights(two_worker_result)


@pytest.mark.parametrize(
    "overrides",
    [
        {"translator.dropout": 0.1},
        pytest.param(
            {"preset": "paper", "translator": {"sampled_softmax": 8, "optimizer": "row_adam"}},
            marks=pytest.mark.extended,
        ),
    ],
    ids=["transformer", "lstm"],
)
def test_translator_weights_match_after_resume_and_on_two_workers(
    build_nmt_settings, ray_cluster, tmp_path, overrides
):
    settings = build_nmt_settings(
        overrides | {"precision": "fp32", "translator.learning_rate": 4e-4}
    )
    corpus = prepare_corpus(settings, CheckpointingRunner(LocalExecutor()))
    task = build_translation_task(settings, corpus)
    expected = train_task(task, "translator")

    failing_task = inject_failure(task, 21, tmp_path / "failed", raise_error)
    with pytest.raises(RuntimeError, match="injected failure"):
        train_task(failing_task, "interrupted")
    assert read_weights(train_task(failing_task, "interrupted")) == read_weights(expected)

    weights = load_file(train_task(task, "two-workers", workers=2).weights_path)
    torch.testing.assert_close(weights, load_file(expected.weights_path), atol=1e-5, rtol=0)


def test_more_workers_than_cluster_capacity_is_an_error(task, ray_cluster):
    with pytest.raises(ClusterError, match="`workers` 5000 requires"):
        train_task(task, "oversubscribed", workers=5000)
