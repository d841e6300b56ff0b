"""The `stylecap evaluate` command."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import stylecap
from stylecap.cli.flags import Paths
from stylecap.cli.printing import format_table
from stylecap.cli.read_flags import Encoding


def evaluate(
    *,
    captions: Path | None = None,
    source: Path | None = None,
    target: Path | None = None,
    model: str | None = None,
    images: Path | None = None,
    results: Path | None = None,
    styles: Paths = None,
    style: list[str] | None = None,
    against: str | None = None,
    plain: Path | None = None,
    split: Path | None = None,
    caption_columns: str | None = None,
    encoding: Encoding = None,
    text_column: str | None = None,
    language: str | None = None,
    java: Annotated[bool, Parameter(negative=["--no-java", "--no-meteor"])] = True,
    per_photo: Path | None = None,
    report: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Score captions, or a translator, against references.

    Args:
        captions: The file of reference captions.
        source: For a translator, the file of sentences to translate.
        target: The reference translations. One WMT XML file can be both --source and --target.
        model: A translator, or a captioner whose captions of --images are scored. Without it or
            --results, the starter model is scored.
        images: The directory of images.
        results: Captions to score: a COCO or AI Challenger results file, or JSON Lines.
        styles: The style corpora, which transfer accuracy (T) and the copy rates require.
        style: A style of the model to score. Repeatable. The default is all of its styles.
        against: A baseline model or results file, for score differences on the same images.
        plain: Plain captions for the negative class of T, if the references are styled.
        split: The images to score: the name of a split, or a file that lists them.
        caption_columns: The image column and the caption column, by name or number: 1,3.
        encoding: The character encoding of the files, such as cp1250. The default detects it.
        text_column: The column that holds the text in a table, by name or number.
        language: The language of --results. The default detects it from the references.
        java: Compute METEOR and SPICE, which require Java and are slow.
        per_photo: The output file for the scores of each caption, as JSON Lines.
        report: The output file for an HTML report with scores, curves and example images.
        as_json: Print JSON: one object for each style, on pycocoevalcap's scale.
    """
    options = dict(locals())  # every other flag is the `EvaluationConfig` field of the same name
    del options["as_json"]
    scores = stylecap.evaluate(**options)
    if as_json:
        print(json.dumps(scores, indent=2, ensure_ascii=False))
    elif source:
        for name, value in scores.items():
            print(f"{name:26}{value:.3f}" if isinstance(value, float) else f"{name:26}{value}")
    else:
        # Imported here because NumPy and SciPy would slow down `stylecap --help`.
        from stylecap.evaluation.score_table import format_score_table

        print(format_table(format_score_table(scores)))
