"""`stylecap caption`."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.cli.caption_formats import (
    ImageCaptions,
    format_coco_results,
    format_json_lines,
    format_text,
)
from stylecap.cli.read_flags import Encoding
from stylecap.data.readers.skipped import log_skip_counts
from stylecap.errors import ConfigError, DataError, UserError

if TYPE_CHECKING:
    from stylecap.inference.batch_inference import CaptionJob, ImageCaptioningFunction, ImageResult

log = logging.getLogger(__name__)

# A job of at most this many images has no progress bar and no partial output file.
MAX_SMALL_JOB_SIZE = 8


def caption(
    images: list[Path],
    /,
    *,
    model: str | None = None,
    style: list[str] | None = None,
    candidates: int | None = None,
    max_words: int | None = None,
    context: str | None = None,
    keywords: Path | None = None,
    seed: int | None = None,
    encoding: Encoding = None,
    text_column: str | None = None,
    output_format: Annotated[Literal["text", "jsonl", "coco"], Parameter(name="--format")] = "text",
    output: Path | None = None,
    show_pivot: bool = False,
    on_ray: bool = False,
    precision: Literal["auto", "fp32", "bf16"] = "auto",
) -> None:
    """Caption images, in one or more styles.

    An unreadable image is reported on standard error, the others are captioned, and the exit
    status is 2.

    Args:
        images: Image files, or directories to search recursively.
        model: A model directory, or an MLflow or S3 URI. Defaults to the starter model.
        style: plain (the default), all, a style's NAME, NAME:0.5 for half its default strength, or
            A:0.5+B:0.5 for a blend. Repeatable.
        candidates: The number of distinct captions to print for each image and style, up to 10.
        max_words: The maximum number of words in a caption.
        context: Text that captions may use, such as an album's title or a product's name.
        keywords: A file of your own nouns, one on each line. Each is used only for an image that
            it matches.
        seed: The seed from which styled captions are sampled. Another seed gives other captions.
        encoding: The character encoding of --keywords, such as cp1250. Detected by default.
        text_column: The column of --keywords, by name or number, if it is a table.
        output_format: Readable text, JSON Lines, or a COCO results file.
        output: The file to write, instead of standard output. After an interruption, the same
            command resumes it.
        show_pivot: Also print the source-language caption that was translated. Requires a model
            from `train pivot --preset paper`.
        on_ray: Distribute the images over a Ray cluster.
        precision: The floating-point precision. auto selects bf16 if the hardware supports it.
    """
    from stylecap.config.caption_options import parse_caption_options
    from stylecap.data.readers.keywords import read_keywords
    from stylecap.data.readers.options import ReadOptions
    from stylecap.inference.batch_inference import CaptionJob, iterate_results, open_partial_output
    from stylecap.io.outputs import check_output_path, is_stream, open_output, record_output

    paths = _list_image_paths(images)
    if output:
        check_output_path(output, [*paths, *filter(None, [keywords])], "captions")
    model_directory = resolve_model_directory(model).absolute()
    options = parse_caption_options(
        candidates=candidates,
        max_words=max_words,
        context=context,
        seed=seed,
        keywords=keywords and read_keywords(keywords, ReadOptions(encoding, text_column)),
    )
    if output_format == "coco" and options.candidates > 1:
        raise ConfigError("--format coco holds one caption for each image. Remove --candidates.")
    job = CaptionJob(model_directory, precision, tuple(style or ["plain"]), options)
    captioner = job.load_captioner()
    captioner.check_options(options)
    style_count = len(captioner.parse_style_specs(job.style_specs))
    if output_format == "coco" and style_count > 1:
        raise ConfigError(
            f"--format coco holds one caption for each image, but --style selects {style_count}. "
            "Select one style, or use --format jsonl."
        )
    if show_pivot and (output_format == "coco" or not captioner.artifact.pivot):
        raise ConfigError(
            "--show-pivot requires --format text or jsonl, and a model from "
            "'train pivot --preset paper'."
        )

    is_large_job = len(paths) > MAX_SMALL_JOB_SIZE
    has_progress_bar = is_large_job and bool(output or not sys.stdout.isatty())
    unreadable_paths: list[Path] = []
    with ExitStack() as stack:
        partial_output = None
        if output and is_large_job and not is_stream(output):
            partial_output = stack.enter_context(open_partial_output(output, job))
        file = stack.enter_context(open_output(output)) if output else sys.stdout
        results = iterate_results(_select_backend(job, on_ray=on_ray), paths, partial_output)
        captioned_images = _skip_unreadable(
            paths, results, unreadable_paths, has_progress_bar=has_progress_bar
        )
        if output_format == "coco":
            lines = format_coco_results(captioned_images)
        elif output_format == "jsonl":
            lines = format_json_lines(
                captioned_images,
                captioner.warnings,
                show_pivot=show_pivot,
                show_candidates=candidates is not None,
            )
        else:
            is_single_caption = style_count == 1 and paths == images[:1]
            lines = format_text(
                captioned_images, show_labels=not is_single_caption, show_pivot=show_pivot
            )
        for line in lines:
            print(line, file=file)
    if output:
        record_output(output)
    if unreadable_paths:
        raise DataError(
            f"{len(unreadable_paths)} of {len(paths)} images were unreadable, as listed above."
        )


def _list_image_paths(files_and_directories: list[Path]) -> list[Path]:
    from stylecap.data.images import list_images

    paths: list[Path] = []
    for location in files_and_directories:
        skip_counts: Counter[str] = Counter()
        paths += list_images([location], skip_counts)
        log_skip_counts(location, skip_counts)
    return paths


def _select_backend(job: CaptionJob, *, on_ray: bool) -> ImageCaptioningFunction:
    if not on_ray:
        return job.caption_images
    from stylecap.distributed.batch_captioning import caption_images_on_ray

    return partial(caption_images_on_ray, job)


def _skip_unreadable(
    paths: list[Path],
    results: Iterator[ImageResult],
    unreadable_paths: list[Path],
    *,
    has_progress_bar: bool,
) -> Iterator[ImageCaptions]:
    """Yield each readable image with its captions. Log the others, and add to `unreadable_paths`.

    If no image is readable, this raises while the output is still open, so that an earlier output
    file is not replaced.
    """
    from stylecap.io.progress import show_progress

    with show_progress("captions") if has_progress_bar else nullcontext() as update_progress:
        for image_count, (path, result) in enumerate(zip(paths, results, strict=True), 1):
            if update_progress:
                update_progress(image_count / len(paths), f"{image_count:,} images")
            if not isinstance(result, UserError):
                for record in result:
                    for warning in record.warnings:
                        log.warning("%s, %s: %s", path, record.style, warning)
                yield path, result
            elif len(paths) == 1:
                raise result
            else:
                log.warning("%s", result)
                unreadable_paths.append(path)
    if len(unreadable_paths) == len(paths):
        raise DataError(
            f"all {len(paths)} images were unreadable, as listed above. Nothing was written."
        )
