"""`stylecap train nmt`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

import stylecap
from stylecap.cli.flags import DATA_GROUP, RunFlags, collect_overrides
from stylecap.cli.synthetic_defaults import (
    get_preset_name,
    get_run_defaults,
    log_synthetic_fallback,
)
from stylecap.errors import ConfigError

DATA_KEYS = "source", "target", "pairs"


@Parameter(name="*", group=DATA_GROUP)
@dataclass(frozen=True)
class NmtFlags:
    """The data and the preset of a translator.

    Args:
        source: The source sentences: one on each line, SGM or WMT XML, optionally gzipped.
        target: The translations of --source, in the same order.
        pairs: One file of sentence pairs, instead of --source and --target: TSV, CSV, JSON Lines,
            Parquet or WMT XML.
        columns: The source column and the target column of --pairs, by name or number, such as 2,1.
        languages: The ISO 639 codes of the source and target languages. Defaults to zh-en.
        preset: The architecture and its default hyperparameters. small, the default, is a
            Transformer. base is a larger one, for GPUs. paper is the pivot paper's LSTM.
        valid_source: The validation source sentences. By default, some pairs are held out.
        valid_target: The translations of --valid-source.
    """

    source: Path | None = None
    target: Path | None = None
    pairs: Path | None = None
    columns: str | None = None
    languages: str | None = None
    preset: Literal["small", "base", "paper"] | None = None
    valid_source: Path | None = None
    valid_target: Path | None = None


def train_nmt(*, flags: NmtFlags | None = None, run_flags: RunFlags | None = None) -> None:
    """Train a neural machine translation model on sentence pairs.

    Prints the model directory. Without data, trains a narrow network on the built-in synthetic
    dataset. After a crash or Ctrl-C, the same command resumes from the last checkpoint.
    """
    from stylecap.config import NmtSettings, parse_settings

    print(stylecap.train(parse_settings(NmtSettings, build_overrides(flags, run_flags))))


def build_overrides(flags: NmtFlags | None, run_flags: RunFlags | None) -> dict[str, Any]:
    """Return the user's settings, with the synthetic dataset's defaults if they name no data."""
    overrides = collect_overrides(run_flags, **asdict(flags or NmtFlags()))
    reads_only_pairs = overrides.get("pairs") and not overrides.get("valid_source")
    if reads_only_pairs and overrides.get("text_column"):
        raise ConfigError("--pairs has two text columns; use --columns instead of --text-column.")
    if any(overrides.get(key) for key in DATA_KEYS):
        return overrides
    log_synthetic_fallback()
    return apply_synthetic_defaults(overrides)


def apply_synthetic_defaults(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `overrides` over the synthetic dataset's files and hyperparameters."""
    from stylecap.config import merge_settings
    from stylecap.data.synthetic import TRANSLATOR_OVERRIDES, load_synthetic_dataset

    source_language, _, target_language = str(overrides.get("languages", "zh-en")).partition("-")
    dataset = load_synthetic_dataset()
    inputs = {
        "source": dataset.get_pairs_path(source_language),
        "target": dataset.get_pairs_path(target_language),
    }
    hyperparameters = TRANSLATOR_OVERRIDES.get(get_preset_name(overrides), {})
    return merge_settings(inputs, hyperparameters, get_run_defaults(overrides), overrides)
