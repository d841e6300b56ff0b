"""Check each recipe on a GPU against the CPU, and time it. docs/gpu.md has the method.

Usage: python benchmarks/gpu.py [--compile] [PART_OF_A_TASK_NAME ...]

`--compile` compares our CUDA graphs with torch.compile(mode="reduce-overhead") instead.
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from gpu_baselines import (
    StepFunction,
    TransformersLlama,
    build_compiled_step,
    build_eager_step,
    run_textbook_beam_search,
)
from gpu_tasks import iterate_tasks, sample_lengths
from safetensors.torch import load_file
from torch import Tensor, nn

from stylecap.artifacts.specs import PretrainedDecoderSpec
from stylecap.data.collate import collate_sources
from stylecap.generation.beam_search import beam_search
from stylecap.generation.translation_decoders import FullVocabularyDecoder
from stylecap.inference.captioner import GPU_BATCH_SIZE
from stylecap.io.environment import override_environment
from stylecap.io.paths import get_home_directory
from stylecap.models.precision import enable_autocast
from stylecap.text.special_tokens import END_ID, START_ID
from stylecap.training.checkpoint import CheckpointManager
from stylecap.training.engines import TorchEngine
from stylecap.training.losses import TranslationLoss
from stylecap.training.objective import Objective
from stylecap.training.task import Budget, TrainingTask, move_to_device
from stylecap.training.trainer import Trainer, WorkerConfig

CPU, GPU = torch.device("cpu"), torch.device("cuda")
NUM_STEPS, NUM_BASELINE_STEPS = 200, 20
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 5e-2}
BEAM_SIZES = {"tagger": 8, "dln small": 1, "dln keyword-lm": 1, "dln paper": 2}
BEAM_SIZES |= {"nmt small": 5, "nmt base": 5, "nmt paper": 10}
NUM_SEARCH_SENTENCES = 512


def main(arguments: list[str]) -> None:
    name_filters = [argument for argument in arguments if argument != "--compile"]
    failures = []
    for task in iterate_tasks():
        if name_filters and not any(text in task.name for text in name_filters):
            continue
        if "--compile" in arguments:
            compare_with_torch_compile(task)
        else:
            failures += check_and_time_task(task)
        gc.collect()
        torch.cuda.empty_cache()
    if failures:
        raise SystemExit(f"Errors over the tolerance: {'; '.join(failures)}")


def check_and_time_task(task: TrainingTask) -> list[str]:
    """Print the errors and the speeds of `task`, and return the names of the failed checks."""
    checks = {}
    if task.config.micro_batch_size < 10_000:  # or the CPU would take minutes
        checks |= compute_step_errors(task)
    checks["resume"] = compute_resume_error(task), 0
    eager_rate = measure_baseline_rate(task, build_eager_step(task))
    print_rates(f"{task.name}, step", "tokens", measure_training_rate(task), eager_rate)
    if task.name in BEAM_SIZES:
        checks["search"] = compute_search_error(task), TOLERANCES[torch.float32]
        print_rates(f"{task.name}, search", "sentences", *measure_search_rates(task))
    print("    errors:", ", ".join(f"{name} {error:.1e}" for name, (error, _) in checks.items()))
    return [f"{task.name}: {name}" for name, (error, limit) in checks.items() if not error <= limit]


def compare_with_torch_compile(task: TrainingTask) -> None:
    """Print the training rate of `task` under each kind of CUDA graph, and its total time."""
    start_time = time.perf_counter()
    our_rate = measure_training_rate(task)
    compile_start_time = time.perf_counter()
    print(
        f"{task.name}: {NUM_STEPS} steps with capture took {compile_start_time - start_time:.0f} s"
    )
    compiled_rate = measure_baseline_rate(task, build_compiled_step(task))
    print(f"    compiling and timing took {time.perf_counter() - compile_start_time:.0f} s")
    print_rates("    step", "tokens", our_rate, compiled_rate)


def print_rates(label: str, unit: str, rate: float, baseline_rate: float) -> None:
    print(
        f"{label}: {rate:,.0f} {unit}/s, baseline {baseline_rate:,.0f}: {rate / baseline_rate:.1f}x"
    )


def compute_step_errors(task: TrainingTask) -> dict[str, tuple[float, float]]:
    """Return, by dtype, the relative error of two batches' loss or gradient, and its tolerance."""

    def compute_gradients(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        objective, losses = Objective(task, device, dtype), []
        for module in objective.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        for batch_index in range(2):
            inputs, token_counts = move_to_device(task.get_batch(batch_index), device)
            total_loss, loss_terms = objective(1 / token_counts.clamp(min=1), inputs)
            total_loss.backward()
            losses.append(loss_terms.cpu())
        gradients = [
            weight.grad.flatten() for weight in objective.parameters() if weight.grad is not None
        ]
        return torch.cat(losses), torch.cat(gradients).cpu()

    expected, errors = compute_gradients(CPU, torch.float32), {}
    for dtype, tolerance in TOLERANCES.items():
        error = max(map(compute_relative_error, compute_gradients(GPU, dtype), expected))
        errors[str(dtype).removeprefix("torch.")] = error, tolerance
    return errors


def compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    return float(((actual - expected).norm() / expected.norm()).nan_to_num(torch.inf))


def train_task(task: TrainingTask, num_steps: int, *, interrupt: bool = False) -> CheckpointManager:
    """Train `task` for `num_steps`; with `interrupt`, stop and resume after the first."""
    checkpoints = CheckpointManager(Path(tempfile.mkdtemp(dir=get_home_directory())))
    config = WorkerConfig(task, Budget(num_steps), checkpoints, 3600, time.time())
    if interrupt:
        checkpoints.stop_path.touch()
        Trainer(config, TorchEngine(task)).run()
        checkpoints.stop_path.unlink()
    Trainer(config, TorchEngine(task)).run()
    return checkpoints


def compute_resume_error(task: TrainingTask) -> float:
    expected, actual = (
        load_file(train_task(task, 4, interrupt=interrupt).get_best_weights_path(4))
        for interrupt in (False, True)
    )
    return max(float((actual[name] - expected[name]).abs().sum()) for name in expected)


def measure_training_rate(task: TrainingTask) -> float:
    """Return the trainer's tokens per second, which include loading its batches."""
    records = next(train_task(task, NUM_STEPS).tail_metrics())
    return median(record.metrics["tokens_per_second"] for record in records[len(records) // 2 :])


def measure_baseline_rate(task: TrainingTask, take_step: StepFunction) -> float:
    """Return the tokens per second of `take_step`, whose batches are already on the GPU."""
    count = task.config.micro_batches_per_step
    batches = [
        move_to_device(task.get_batch(index), GPU) for index in range(NUM_BASELINE_STEPS * count)
    ]

    def run_epoch() -> None:
        for start in range(0, len(batches), count):
            take_step([inputs for inputs, _ in batches[start : start + count]])

    return float(sum(token_counts.sum() for _, token_counts in batches)) / measure_seconds(
        run_epoch
    )


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the faster of two calls of `function`, after one warmup call."""
    durations = []
    for _ in range(3):
        torch.cuda.synchronize()
        start_time = time.perf_counter()
        function()
        torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations[1:])


class SearchBenchmark:
    """Random weights never end a sentence, so each row is forced to end at one of `lengths`."""

    def __init__(
        self, task: TrainingTask, lengths: np.ndarray, device: torch.device, dtype: torch.dtype
    ) -> None:
        model, row_indices = Objective(task, device, dtype).model.eval(), list(range(len(lengths)))
        self.device, self.dtype = device, dtype
        self.beam_size, self.num_steps = BEAM_SIZES[task.name], int(lengths.max())
        self.lengths = torch.from_numpy(lengths).to(device)
        if isinstance(model, TranslationLoss):
            self.decoder = FullVocabularyDecoder(model.network, use_int8=False)
            inputs = (collate_sources(task.dataset.train.read_pairs(np.array(row_indices))[0]),)
        else:
            self.decoder = model.decoder
            style_weights = torch.full((len(lengths), len(task.splits) - 1), 0.5)
            inputs = task.inputs.read_batch(row_indices, np.random.default_rng(0)), style_weights
        self.inputs = move_to_device(inputs, device)

    def force_length(self, scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
        is_finished = self.lengths[batch_indices, None] <= generated_ids.shape[-1]
        scores[..., END_ID] = torch.where(is_finished, 0, -torch.inf)

    @torch.inference_mode()
    def run_ours(self) -> list:
        with enable_autocast(self.device, self.dtype):
            return beam_search(
                self.decoder,
                self.decoder.init_state(*self.inputs),
                torch.full_like(self.lengths, self.num_steps),
                start_id=START_ID,
                end_id=END_ID,
                beam_size=self.beam_size,
                length_penalty=0,
                logits_processor=self.force_length,
                num_return_sequences=1,
            )

    @torch.inference_mode()
    def run_baseline(self) -> list:
        with enable_autocast(self.device, self.dtype):
            state = self.decoder.init_state(*self.inputs)
            return run_textbook_beam_search(
                self.decoder,
                state,
                len(self.lengths),
                self.beam_size,
                self.num_steps,
                self.force_length,
            )


def compute_search_error(task: TrainingTask) -> float:
    """Compare the best hypotheses' scores, since their tokens may differ at a tie."""
    lengths = sample_lengths(12, 12)
    results = (
        SearchBenchmark(task, lengths, device, torch.float32).run_ours() for device in (GPU, CPU)
    )
    return compute_relative_error(
        *(torch.tensor([best.score for best, *_ in rows]) for rows in results)
    )


def measure_search_rates(task: TrainingTask) -> tuple[float, float]:
    """Return our sentences per second, and the baseline's."""
    count = NUM_SEARCH_SENTENCES if task.name.startswith("nmt") else GPU_BATCH_SIZE
    search = SearchBenchmark(task, sample_lengths(count, 12).clip(max=30), GPU, torch.bfloat16)
    run_baseline = search.run_baseline
    if isinstance(task.spec, PretrainedDecoderSpec):
        run_baseline = partial(
            TransformersLlama(task.spec).cuda().generate, search.inputs[0], search.num_steps
        )
    return count / measure_seconds(search.run_ours), count / measure_seconds(run_baseline)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark requires a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as directory, override_environment(STYLECAP_HOME=directory):
        main(sys.argv[1:])
