"""Train and translate with Eole. Its words are stylecap's token ids, so the tokens are the same."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
import yaml
from runs import (
    BEAM_SIZE,
    TrainingResult,
    TranslationResult,
    Workload,
    load_or_measure,
    time_command,
)
from stylecap_system import load_corpus

from stylecap.config import merge_settings
from stylecap.data.arrays import load_mmap_array
from stylecap.models.precision import resolve_dtype
from stylecap.recipes.translation.corpus import ParallelCorpus

TRANSLATION_BATCH_SIZES = 64, 256  # in sentences; the faster is reported
PRECISION = "bf16" if resolve_dtype("auto", torch.device("cpu")) == torch.bfloat16 else "fp32"
CALIBRATION_STEPS = {"small": 30, "paper": 100}
FIRST_TOKEN_ID = 2  # the start and end tokens come first, and Eole adds its own

# The groups are the timestamp, the step and the number of target tokens in a batch.
STEP_PATTERN = re.compile(r"\[(\S+ \S+) INFO\] Step +(\d+)/.* bsz: +\d+/ *(\d+)/")
PERPLEXITY_PATTERN = re.compile(r"Validation perplexity: (\S+)")
TRANSLATION_SECONDS_PATTERN = re.compile(r"(?:Step 0 time|including all) \(s\): (\S+)")


@dataclass(frozen=True)
class EoleSystem:
    """Runs the `eole` command at `executable` on `workload`."""

    workload: Workload
    executable: Path

    def prepare(self) -> None:
        """Write the token files now, so that two concurrent runs do not both write them."""
        assert self._data_config

    def train(self, learning_rate: float, steps: int, core: int | None = None) -> TrainingResult:
        """Return the cached result of training for `steps`, pinned to `core` if that is given."""
        run_name = f"eole-{self.workload.preset}-{learning_rate}-{steps}"
        if core is not None:
            run_name += f"-core-{core}"
        run_directory = self.workload.work_directory / run_name

        def measure() -> TrainingResult:
            config_path = self._write_config(run_directory, learning_rate, steps)
            command = [self.executable, "train", "-config", config_path]
            command_seconds = time_command(command, run_directory / "train.txt", core)
            log = (run_directory / "train.log").read_text()
            timestamps, logged_steps, token_counts = zip(*STEP_PATTERN.findall(log), strict=True)
            elapsed = datetime.fromisoformat(timestamps[-1]) - datetime.fromisoformat(timestamps[0])
            timed_step_count = int(logged_steps[-1]) - int(logged_steps[0])
            seconds_per_step = elapsed.total_seconds() / timed_step_count
            return TrainingResult(
                run_directory / "model",
                learning_rate,
                steps,
                training_seconds=seconds_per_step * steps,
                overhead_seconds=command_seconds - seconds_per_step * steps,
                tokens_per_second=fmean(map(int, token_counts)) / seconds_per_step,
                perplexity=float(PERPLEXITY_PATTERN.findall(log)[-1]),
            )

        return load_or_measure(run_directory / "training.json", TrainingResult, measure)

    def estimate_steps(self, seconds: float, core: int | None = None) -> int:
        """Return the steps that fit in `seconds`, from a short run. Eole has no time budget."""
        result = self.train(1e-3, CALIBRATION_STEPS[self.workload.preset], core)
        return int(round(seconds * result.steps / result.training_seconds, -1))

    def translate(self, training_result: TrainingResult) -> TranslationResult:
        """Return the cached result of the faster of `TRANSLATION_BATCH_SIZES` for a model."""
        model_directory = training_result.model_directory

        def measure() -> TranslationResult:
            results = (self._translate(model_directory, size) for size in TRANSLATION_BATCH_SIZES)
            return max(results, key=lambda result: result.sentences_per_second)

        cache_path = model_directory.with_name("translation.json")
        return load_or_measure(cache_path, TranslationResult, measure)

    def _translate(self, model_directory: Path, batch_size: int) -> TranslationResult:
        """Translate the sources in order of length, which is Eole's fastest."""
        source_tokenizer, target_tokenizer = self._corpus.tokenizers
        source_ids = source_tokenizer.encode(self.workload.read_sources())
        sorted_indices = np.argsort([*map(len, source_ids)], kind="stable")
        run_directory = model_directory.parent
        input_path, output_path = run_directory / "in.txt", run_directory / "out.txt"
        _write_rows(input_path, [source_ids[index] for index in sorted_indices])
        command = [
            *(self.executable, "predict", "--model_path", model_directory),
            *("--src", input_path, "--output", output_path),
            *("--beam_size", BEAM_SIZE, "--batch_size", batch_size),
            *("--compute_dtype", PRECISION, "--max_length_ratio", 3, "--report_time"),
        ]
        command_seconds = time_command(command, run_directory / "predict.txt")
        log = (run_directory / "predict.log").read_text()
        seconds = sum(map(float, TRANSLATION_SECONDS_PATTERN.findall(log)))
        lines = output_path.read_text().splitlines()
        translations = [
            target_tokenizer.decode([int(word) for word in lines[index].split() if word.isdigit()])
            for index in sorted_indices.argsort()
        ]
        bleu_scores = self.workload.compute_bleu_scores(translations)
        return TranslationResult(*bleu_scores, len(source_ids) / seconds, command_seconds)

    def _write_config(self, run_directory: Path, learning_rate: float, steps: int) -> Path:
        sections = yaml.safe_load(Path(__file__).with_name("eole.yaml").read_text())
        training = {
            "model_path": str(run_directory / "model"),
            "learning_rate": learning_rate,
            "compute_dtype": PRECISION,
            "warmup_steps": min(200, steps // 6),
            **dict.fromkeys(["train_steps", "valid_steps", "save_checkpoint_steps"], steps),
        }
        config = merge_settings(
            sections["common"], sections[self.workload.preset], {"training": training}
        )
        run_directory.mkdir(parents=True, exist_ok=True)
        config_path = run_directory / "config.yaml"
        config_path.write_text(yaml.safe_dump(config | self._data_config))
        return config_path

    @cached_property
    def _corpus(self) -> ParallelCorpus:
        return load_corpus(self.workload)

    @cached_property
    def _data_config(self) -> dict[str, Any]:
        """The entries of Eole's config that name the vocabulary and token files, once written."""
        dataset = self._corpus.dataset
        directory = self.workload.work_directory / f"tokens-{self.workload.preset}"
        directory.mkdir(parents=True, exist_ok=True)
        train_indices = load_mmap_array(dataset.sampler.sorted_indices_path)
        shuffled_indices = np.random.default_rng(0).permutation(train_indices)
        splits = {
            "corpus_1": dataset.train.read_pairs(shuffled_indices),
            "valid": dataset.read_validation_pairs(),
        }
        config: dict[str, Any] = {"data": {split_name: {} for split_name in splits}}
        for side_index, side in enumerate(("src", "tgt")):
            token_ids = range(FIRST_TOKEN_ID, len(self._corpus.tokenizers[side_index]))
            vocabulary_path = directory / f"{side}.vocab"
            _write_rows(vocabulary_path, [(token_id, 1) for token_id in token_ids], "\t")
            config[f"{side}_vocab"] = str(vocabulary_path)
            for split_name, sides in splits.items():
                tokens_path = directory / f"{split_name}.{side}"
                _write_rows(tokens_path, sides[side_index])
                config["data"][split_name][f"path_{side}"] = str(tokens_path)
        return config


def _write_rows(path: Path, rows: Iterable[Iterable[object]], separator: str = " ") -> None:
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
