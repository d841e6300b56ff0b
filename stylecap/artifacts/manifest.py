"""`model.json`, and checksum-verified reading of the files that it lists."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field
from safetensors import SafetensorError

from stylecap.artifacts.base_model import BaseModelSpec
from stylecap.artifacts.migrations import migrate_manifest
from stylecap.artifacts.model import ModelKind
from stylecap.artifacts.specs import AnyBackboneSpec, DecoderSpec, Seq2SeqSpec, TaggerSpec
from stylecap.config import Config, GenerationConfig, ModelType
from stylecap.errors import ArtifactError
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import MANIFEST_FILE
from stylecap.text.tokenizer import TokenizerConfig

FORMAT_VERSION = 2


class Manifest(Config):
    """The description of a model of any type."""

    format: int = FORMAT_VERSION
    """The format of the other files, as stored. A format-1 manifest is migrated as it is read."""
    kind: ModelKind
    model_type: ModelType
    preset: str
    backbone: AnyBackboneSpec | None = None
    base: BaseModelSpec | None = None
    tagger: TaggerSpec | None = None
    decoder: DecoderSpec | None = None
    seq2seq: Seq2SeqSpec | None = None
    sample_captions: tuple[str, ...] = ()
    max_length: int
    generation: GenerationConfig = Field(alias="search")
    settings: dict[str, Any]
    checksums: dict[str, str]
    """The digest of each file, by name. A style file holds its own checksum instead."""
    tokenizers: dict[str, TokenizerConfig]
    """The config of each tokenizer file, by name."""


def load_manifest(directory: Path, expected_kind: ModelKind | None = None) -> Manifest:
    """Return the manifest of the model in `directory`, which must be of `expected_kind`."""
    if not (path := directory / MANIFEST_FILE).is_file():
        raise ArtifactError(
            f"{directory} is not a model: it has no {MANIFEST_FILE}. "
            "Give the output directory of a training run."
        )
    with report_corrupt_file(path):
        values = json.loads(path.read_bytes())
        if not isinstance(values, dict) or not isinstance(values.get("format"), int):
            raise ValueError("it has no format version")
        if values["format"] > FORMAT_VERSION:
            raise ArtifactError(
                f"{directory} has format {values['format']}, but this stylecap reads up to "
                f"format {FORMAT_VERSION}. Upgrade stylecap."
            )
        if values["format"] == 1:
            values = migrate_manifest(values, lambda name: _read_json(directory / name))
        manifest = Manifest.model_validate(values)
    if expected_kind not in (None, manifest.kind):
        raise ArtifactError(f"{directory} is a {manifest.kind}, but a {expected_kind} is required.")
    return manifest


@contextmanager
def open_model_file(directory: Path, manifest: Manifest, name: str) -> Iterator[bytes]:
    """Yield the content of the file `name`, verified against `manifest`, for parsing."""
    if manifest.format > 1 and name not in manifest.checksums:
        raise ArtifactError(f"{directory / MANIFEST_FILE} is corrupt (no checksum for {name}).")
    with report_corrupt_file(directory / name):
        content = (directory / name).read_bytes()
        if manifest.format > 1:
            verify_checksum(content, manifest.checksums[name])
        yield content


def verify_checksum(content: bytes, expected: str) -> None:
    """Raise `ValueError` unless the digest of `content` is `expected`."""
    if (actual := compute_digest(content)) != expected:
        raise ValueError(f"checksum mismatch: expected {expected}, got {actual}")


@contextmanager
def report_corrupt_file(path: Path) -> Iterator[None]:
    """Turn a failure to read or to parse `path` into an `ArtifactError` that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise ArtifactError(f"{path} is missing. Copy it again.") from error
    except OSError as error:
        raise ArtifactError(f"cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError, SafetensorError) as error:
        reason = str(error).splitlines()[0]
        raise ArtifactError(f"{path} is corrupt ({reason}). Copy it again.") from error


def _read_json(path: Path) -> Any:
    with report_corrupt_file(path):
        return json.loads(path.read_bytes())
