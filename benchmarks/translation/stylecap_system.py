"""Train and translate through the `stylecap` command, on one Ray Train worker with DeepSpeed."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import harmonic_mean

import torch
from mlflow import MlflowClient
from mlflow.entities import Metric
from runs import (
    BEAM_SIZE,
    TrainingResult,
    TranslationResult,
    Workload,
    load_or_measure,
    time_command,
)

import stylecap
from stylecap.artifacts.mlflow_store import get_tracking_uri
from stylecap.config import NmtSettings, parse_settings
from stylecap.inference.translator import Translator
from stylecap.recipes.translation import build_translation_task
from stylecap.recipes.translation.corpus import ParallelCorpus, prepare_corpus
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

STYLECAP_EXECUTABLE = str(Path(sys.executable).with_name("stylecap"))


def get_workload_overrides(workload: Workload) -> dict[str, object]:
    """Return the input files and the preset of `workload`, by settings key."""
    directory = workload.data_directory
    return {
        "source": str(directory / "train.zh"),
        "target": str(directory / "train.en"),
        "valid_source": str(directory / "valid.zh"),
        "valid_target": str(directory / "valid.en"),
        "preset": workload.preset,
    }


def build_default_settings(workload: Workload) -> NmtSettings:
    """Return the settings of the preset of `workload`, without overrides."""
    overrides = get_workload_overrides(workload)
    return parse_settings(NmtSettings, overrides, {"out": workload.work_directory})


def build_train_command(overrides: Mapping[str, object]) -> list[str]:
    """Return the `stylecap train nmt` command line that sets `overrides`."""
    command = [STYLECAP_EXECUTABLE, "train", "nmt"]
    for key, value in overrides.items():
        command += ["--set", f"{key}={value}"]
    return command


def load_corpus(workload: Workload) -> ParallelCorpus:
    """Return the tokenized corpus of `workload`, from the cache that the command also uses."""
    return prepare_corpus(build_default_settings(workload), CheckpointingRunner(LocalExecutor()))


def fetch_metric_histories(model_directory: Path, *names: str) -> list[list[Metric]]:
    """Return the MLflow history of each of the metrics `names`, for the run that wrote a model."""
    client = MlflowClient(get_tracking_uri())
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    run, *_ = client.search_runs(experiment_ids, f"attributes.run_name = '{model_directory.name}'")
    return [client.get_metric_history(run.info.run_id, f"translator/{name}") for name in names]


@dataclass(frozen=True)
class StylecapSystem:
    """The configuration `name` of stylecap: the preset of `workload`, with `overrides`."""

    workload: Workload
    name: str
    overrides: Mapping[str, object] = field(default_factory=dict)

    def train(self, learning_rate: float, steps: int) -> TrainingResult:
        """Return the cached result of training for `steps` at the peak `learning_rate`."""
        return self._train({"translator.learning_rate": learning_rate, "steps": steps})

    def train_for_minutes(self, minutes: int, core: int) -> TrainingResult:
        """Return the cached result of training for `minutes`, pinned to the CPU `core`."""
        return self._train({"minutes": minutes}, core)

    def translate(self, training_result: TrainingResult) -> TranslationResult:
        """Return the cached result of translating with the model of `training_result`."""
        model_directory = training_result.model_directory
        input_path = model_directory.with_name("in.txt")
        output_path = model_directory.with_name("out.txt")

        def measure() -> TranslationResult:
            sources = self.workload.read_sources()
            input_path.write_text("\n".join(sources))
            command = [STYLECAP_EXECUTABLE, "translate", input_path, "--model", model_directory]
            command_seconds = time_command(command, output_path)
            translator = stylecap.load(model_directory)
            assert isinstance(translator, Translator)
            start_time = time.monotonic()
            translator.translate(sources)
            sentences_per_second = len(sources) / (time.monotonic() - start_time)
            bleu_scores = self.workload.compute_bleu_scores(output_path.read_text().splitlines())
            return TranslationResult(*bleu_scores, sentences_per_second, command_seconds)

        cache_path = model_directory.with_name("translation.json")
        return load_or_measure(cache_path, TranslationResult, measure)

    def _train(self, run_overrides: dict[str, float], core: int | None = None) -> TrainingResult:
        run_name = "-".join(["stylecap", self.name, *map(str, run_overrides.values())])
        run_directory = self.workload.work_directory / run_name
        model_directory = run_directory / run_name  # its name becomes that of the MLflow run
        overrides = {
            **get_workload_overrides(self.workload),
            **self.overrides,
            **run_overrides,
            "search.beam": BEAM_SIZE,
            "out": model_directory,
        }

        def measure() -> TrainingResult:
            settings = parse_settings(NmtSettings, overrides)
            initialization_seconds = self._time_embedding_initialization(settings)
            command = build_train_command(overrides)
            command_seconds = time_command(command, run_directory / "train.txt", core)
            elapsed_times, throughputs, perplexities = fetch_metric_histories(
                model_directory, "seconds", "tokens_per_second", "valid/perplexity"
            )
            first, last = elapsed_times[0], elapsed_times[-1]
            seconds_per_step = (last.value - first.value) / (last.step - first.step)
            loop_seconds = seconds_per_step * last.step
            return TrainingResult(
                model_directory,
                settings.translator.learning_rate,
                steps=last.step,
                training_seconds=loop_seconds + initialization_seconds,
                overhead_seconds=command_seconds - loop_seconds,
                tokens_per_second=harmonic_mean([metric.value for metric in throughputs[1:]]),
                perplexity=min(metric.value for metric in perplexities),
            )

        return load_or_measure(run_directory / "training.json", TrainingResult, measure)

    def _time_embedding_initialization(self, settings: NmtSettings) -> float:
        """Return the seconds of the PMI-SVD initialization, which count as training time."""
        if not settings.translator.embedding_init_pairs:
            return 0
        task = build_translation_task(settings, load_corpus(self.workload))
        task.build_model(torch.float32)  # caches the embeddings, which the command then loads
        start_time = time.monotonic()
        task.compute_initial_embeddings()
        return time.monotonic() - start_time
