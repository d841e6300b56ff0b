"""`stylecap inspect`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from stylecap.artifacts.resolver import is_model_uri, resolve_model_directory
from stylecap.cli.printing import format_cell
from stylecap.cli.read_flags import Encoding
from stylecap.data.readers.options import ReadOptions
from stylecap.io.paths import MANIFEST_FILE

if TYPE_CHECKING:
    from stylecap.data.inspection import Inspection


def inspect_path(
    path: str,
    /,
    *,
    languages: str | None = None,
    columns: Annotated[str | None, Parameter(alias="--caption-columns")] = None,
    encoding: Encoding = None,
    text_column: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Show how stylecap reads a data file, a style corpus or a model.

    Prints the detected format, the number of records read and dropped, and the first 20 records.

    Args:
        path: A file, a directory, or a model's MLflow or S3 URI.
        languages: The ISO 639 code of a style corpus, or the two codes of sentence pairs, such as
            zh-en.
        columns: The two columns to read, by name or number, such as 2,1.
        encoding: The character encoding, such as cp1250. Detected by default.
        text_column: The text column in a table, by name or number.
        as_json: Print the result as one JSON object.
    """
    from stylecap.data.inspection import inspect_path

    if is_model_uri(path) or (resolve_model_directory(path or ".") / MANIFEST_FILE).exists():
        inspection = _inspect_model(resolve_model_directory(path))
    else:
        language_pair = languages.partition("-")[::2] if languages else None
        inspection = inspect_path(
            Path(path), language_pair, ReadOptions(encoding, text_column, columns)
        )
    if as_json:
        print(json.dumps(asdict(inspection), indent=2, ensure_ascii=False))
    else:
        _print_inspection(inspection)


def _print_inspection(inspection: Inspection) -> None:
    print(f"{inspection.kind}: {inspection.count:,}")
    print(f"layout: {inspection.layout}")
    for name, value in inspection.details.items():
        print(f"{name}: {value}")
    dropped = [f"{count:,} {reason}" for reason, count in inspection.dropped.items() if count]
    print(f"dropped: {', '.join(dropped) or 'nothing'}\n")
    for record in inspection.records:
        print("  ".join(map(format_cell, record.values())))


def _inspect_model(directory: Path) -> Inspection:
    from stylecap.artifacts.manifest import load_manifest
    from stylecap.artifacts.model import CaptionerArtifact
    from stylecap.artifacts.serialization import load_model
    from stylecap.data.inspection import Inspection

    model = load_model(directory)
    layout = f"format {load_manifest(directory).format}"
    if not isinstance(model, CaptionerArtifact):
        languages = f"{model.source_tokenizer.language}-{model.target_tokenizer.language}"
        details = {"preset": model.preset, "languages": languages}
        return Inspection("translator", layout, count=1, records=[], details=details)
    output_tokenizer = model.pivot.translator.target_tokenizer if model.pivot else model.tokenizer
    return Inspection(
        "captioner",
        layout,
        count=1,
        records=[{"style": style.name, "strength": style.strength} for style in model.styles],
        details={
            "preset": model.preset,
            "language": output_tokenizer.language,
            "backbone": model.backbone.model.name,
            "concepts": len(model.keywords.words) if model.keywords else 0,
            "training photos": len(model.image_fingerprints),
        },
    )
