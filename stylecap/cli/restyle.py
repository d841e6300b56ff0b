"""`stylecap restyle`."""

import json
import logging
import sys
from itertools import batched
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.cli.input_lines import open_input_lines
from stylecap.cli.read_flags import Encoding
from stylecap.data.readers.options import ReadOptions
from stylecap.errors import ConfigError, DataError

log = logging.getLogger(__name__)

BATCH_SIZE = 16


def restyle(
    file: Path | None = None,
    /,
    *,
    style: str,
    model: str | None = None,
    candidates: int | None = None,
    max_words: int | None = None,
    seed: int | None = None,
    output_format: Annotated[Literal["text", "jsonl"], Parameter(name="--format")] = "text",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    encoding: Encoding = None,
    text_column: str | None = None,
) -> None:
    """Rewrite plain captions in a style, printing one output line for each input line.

    A line that cannot be restyled is printed unchanged, and reported on standard error.

    Args:
        file: A text file with one caption on each line. Defaults to standard input.
        style: A style's NAME, NAME:0.5 for half its default strength, or A:0.5+B:0.5 for a blend.
        model: A fluent model's directory, or its MLflow or S3 URI. Defaults to the starter model.
        candidates: The number of distinct rewrites of each line, up to 10. Requires --format jsonl.
        max_words: The maximum number of words in a caption.
        seed: The seed of sampling. Another seed gives other captions.
        output_format: Text, in which a slash separates the lines of a verse, or JSON Lines.
        precision: The floating-point precision. auto selects bf16 if the hardware supports it.
        encoding: The character encoding of the input, such as cp1250. By default, it is detected
            for a file, and UTF-8 for standard input.
        text_column: Read the input as a table, and restyle this column, given by name or number.
    """
    from stylecap.artifacts.serialization import load_captioner
    from stylecap.config.caption_options import MAX_RESTYLE_CHARACTERS
    from stylecap.inference.loading import build_captioner

    captioner = build_captioner(load_captioner(resolve_model_directory(model)), precision)
    options = {"candidates": candidates, "max_words": max_words, "seed": seed}
    captioner.restyle([], style, **options)  # validates the arguments before any input is read
    if len(captioner.parse_style_specs(style)) > 1:
        raise ConfigError("--style must select one style, since each line has one output line.")
    if (candidates or 1) > 1 and output_format == "text":
        raise ConfigError("--candidates requires --format jsonl.")
    batch_size = 1 if not file and sys.stdin.isatty() else BATCH_SIZE
    with open_input_lines(file, ReadOptions(encoding, text_column), captioner.language) as lines:
        for batch in batched(enumerate(lines, 1), batch_size):
            for line_number, line in batch:
                if len(line) > MAX_RESTYLE_CHARACTERS:
                    raise DataError(
                        f"line {line_number} has {len(line):,} characters; the limit is "
                        f"{MAX_RESTYLE_CHARACTERS}. Give one caption on each line."
                    )
            captions = captioner.restyle([line for _, line in batch], style, **options)
            for (line_number, line), caption in zip(batch, captions, strict=True):
                for warning in caption.warnings:
                    log.warning("line %d: %s", line_number, warning)
                if output_format == "text":
                    print(caption.replace("\n", " / "), flush=True)
                    continue
                entry: dict[str, object] = {"text": line, "style": style, "caption": caption}
                entry |= {"candidates": caption.candidates} if candidates else {}
                entry |= {"warnings": caption.warnings} if caption.warnings else {}
                print(json.dumps(entry, ensure_ascii=False), flush=True)
