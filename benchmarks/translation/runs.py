"""The workload, result records and command timing that both translation systems share."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter
from sacrebleu import BLEU

from stylecap.distributed.cluster import WORKER_ENVIRONMENT, get_allocator_environment

BEAM_SIZE = 5

# The allocator settings matter here: over an hour, a glibc heap that is never trimmed exhausts the
# memory of a machine that two runs share.
SINGLE_CORE_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "RAY_OVERRIDE_RESOURCES": '{"CPU":1}',
    **get_allocator_environment(),
}


@dataclass(frozen=True)
class Workload:
    """A parallel corpus, and the preset whose model size both systems train on it."""

    data_directory: Path
    """Holds {train,valid,test}.{zh,en}."""
    work_directory: Path
    preset: str

    def read_lines(self, file_name: str) -> list[str]:
        """Return the lines of `file_name` in `data_directory`, split only at line feeds."""
        text = (self.data_directory / file_name).read_bytes().decode()
        return text.removesuffix("\n").split("\n")

    def read_sources(self) -> list[str]:
        """Return the sentences that each system translates: `valid`, then `test`."""
        return self.read_lines("valid.zh") + self.read_lines("test.zh")

    def compute_bleu_scores(self, translations: Sequence[str]) -> tuple[float, float]:
        """Return lower-cased BLEU on `valid` and on `test`, for `translations` of the sources."""
        valid_references, test_references = self.read_lines("valid.en"), self.read_lines("test.en")
        metric, valid_count = BLEU(lowercase=True, force=True), len(valid_references)
        return (
            metric.corpus_score(translations[:valid_count], [valid_references]).score,
            metric.corpus_score(translations[valid_count:], [test_references]).score,
        )


@dataclass(frozen=True)
class TrainingResult:
    """The measurements of one training run."""

    model_directory: Path
    learning_rate: float
    steps: int
    training_seconds: float
    """`steps` times the mean step time after the first ten, plus any embedding initialization."""
    overhead_seconds: float
    """The rest of the command: start-up, validation and saving."""
    tokens_per_second: float
    perplexity: float


@dataclass(frozen=True)
class TranslationResult:
    """The measurements of translating `valid` and `test` with one model."""

    valid_bleu: float
    test_bleu: float
    sentences_per_second: float
    """The throughput with the model already loaded."""
    command_seconds: float


def time_command(command: Sequence[object], stdout_path: Path, core: int | None = None) -> float:
    """Return the wall-clock seconds of `command`, pinned to the CPU `core` if that is given.

    Both systems get the same allocator settings. Stderr goes to a `.log` file beside `stdout_path`.
    """
    environment = os.environ | WORKER_ENVIRONMENT
    if core is not None:
        command = ["taskset", "--cpu-list", core, *command]
        environment |= SINGLE_CORE_ENVIRONMENT
    arguments = [*map(str, command)]
    stdout_path.parent.mkdir(parents=True, exist_ok=True)
    with stdout_path.open("w") as stdout, stdout_path.with_suffix(".log").open("w") as stderr:
        start_time = time.monotonic()
        subprocess.run(arguments, stdout=stdout, stderr=stderr, env=environment, check=True)
    return time.monotonic() - start_time


def load_or_measure[Result](
    cache_path: Path, result_class: type[Result], measure: Callable[[], Result]
) -> Result:
    """Return the result in `cache_path`, first storing that of `measure` if it is absent."""
    adapter = TypeAdapter(result_class)
    if not cache_path.exists():
        result = measure()
        print(f"  {cache_path.parent.name}/{cache_path.stem}: {result}", flush=True)
        cache_path.write_bytes(adapter.dump_json(result))
    return adapter.validate_json(cache_path.read_bytes())
