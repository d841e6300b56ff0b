"""`stylecap translate`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.cli.input_lines import open_input_lines
from stylecap.cli.read_flags import Encoding
from stylecap.data.readers.options import ReadOptions


def translate(
    file: Path | None = None,
    /,
    *,
    model: str,
    beam: Annotated[int | None, Parameter(validator=Number(gte=1, lte=64))] = None,
    shortlist: Annotated[int | None, Parameter(validator=Number(gte=0))] = None,
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    encoding: Encoding = None,
    text_column: str | None = None,
) -> None:
    """Translate text, printing one output line for each input line.

    Args:
        file: Plain text, SGM or WMT XML, optionally gzipped. Defaults to standard input.
        model: A translator's directory, or its MLflow or S3 URI.
        beam: The beam size, from 1 to 64. Defaults to the model's.
        shortlist: For a model of the preset paper, restrict decoding to this many frequent words
            and the likely translations of the source words. 2000 is fast; 0 uses all words.
        precision: The floating-point precision. auto selects bf16 if the hardware supports it.
        encoding: The character encoding of the input, such as cp1250. By default, it is detected
            for a file, and UTF-8 for standard input.
        text_column: Read the input as a table, and translate this column, given by name or number.
    """
    from stylecap.artifacts.serialization import load_translator
    from stylecap.inference.translator import WINDOW_SIZE, Translator

    generation_flags = {"beam_size": beam, "shortlist_size": shortlist}
    overrides = {key: value for key, value in generation_flags.items() if value is not None}
    artifact = load_translator(resolve_model_directory(model))
    translator = Translator(artifact.with_generation_config(**overrides), precision)
    window_size = 1 if not file and sys.stdin.isatty() else WINDOW_SIZE
    options = ReadOptions(encoding, text_column)
    with open_input_lines(file, options, translator.languages[0]) as lines:
        for translation in translator.stream(lines, window_size):
            print(translation, flush=True)
