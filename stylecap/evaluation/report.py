"""The HTML report: example images, the score table and content-style trade-off curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stylecap.data.images import UnreadableImageError, locate_images
from stylecap.evaluation.evaluator import CaptionEvaluator, Summary
from stylecap.evaluation.predictions import Predictions
from stylecap.evaluation.rendering import Series, encode_data_uri, render_chart, render_template
from stylecap.evaluation.score_table import format_score_table
from stylecap.evaluation.tradeoff_curves import compute_tradeoff_curve

if TYPE_CHECKING:
    from stylecap.inference.captioner import Captioner

MAX_EXAMPLE_COUNT = 48
MAX_CURVE_IMAGE_COUNT = 128
CURVE_STRENGTHS = 0, 0.25, 0.5, 0.75, 1, 1.5


class _Example(NamedTuple):
    """One image in the report, with its first reference and its caption for each style spec."""

    name: str
    thumbnail_uri: str
    """Empty if the image is missing or unreadable."""
    reference: str
    captions: dict[str, str]


def render_report(
    title: str,
    predictions: Predictions,
    summaries: Mapping[str, Summary],
    evaluator: CaptionEvaluator,
    image_directory: Path | None,
    captioner: "Captioner | None",
) -> str:
    """Return a self-contained HTML page for `predictions` and their `summaries` by style spec.

    Thumbnails are read from `image_directory`. With a `captioner`, each style's curve comes from
    new captions at `CURVE_STRENGTHS`; without one, from the strengths in `summaries`.
    """
    content_key = "cs" if evaluator.language == "en" else "cider"
    specs_with_t = [spec for spec, summary in summaries.items() if "t" in summary]
    styles = list(dict.fromkeys(map(_get_style_name, specs_with_t)))
    if captioner:
        curves = _generate_curves(captioner, predictions, evaluator, styles)
        strengths = ", ".join(map(str, CURVE_STRENGTHS))
        chart_caption = (
            f"Each style at strengths {strengths}, on up to {MAX_CURVE_IMAGE_COUNT} images."
        )
    else:
        curves = [_collect_curve(summaries, style, content_key) for style in styles]
        chart_caption = "Each style at the strengths in the results file."
    has_points = any(curve.points for curve in curves)
    return render_template(
        "report.html",
        title=title,
        language=evaluator.language,
        warnings=[predictions.train_overlap_warning] if predictions.train_overlap_count else [],
        unavailable_metrics=evaluator.unavailable_metrics,
        table=format_score_table(summaries),
        chart=render_chart(curves, "Style (T)", content_key.upper()) if has_points else None,
        chart_caption=chart_caption,
        examples=_build_examples(predictions, image_directory),
    )


def _get_style_name(spec: str) -> str:
    return spec.partition(":")[0]


def _get_strided_slice(item_count: int, max_count: int) -> slice:
    """Return a slice that selects up to `max_count` evenly spaced items of `item_count`."""
    return slice(None, None, 1 + (item_count - 1) // max_count)


def _collect_curve(summaries: Mapping[str, Summary], style: str, content_key: str) -> Series:
    """Return the (T, content) point of each spec of `style` in `summaries`, in order of T."""
    points = [
        (summary["t"], summary[content_key])
        for spec, summary in summaries.items()
        if _get_style_name(spec) == style and "t" in summary and content_key in summary
    ]
    return Series(style, sorted(points))


def _generate_curves(
    captioner: "Captioner",
    predictions: Predictions,
    evaluator: CaptionEvaluator,
    styles: Sequence[str],
) -> list[Series]:
    """Return the (T, content) points of each of `styles`, on a subset of the images."""
    if not styles:
        return []
    image_slice = _get_strided_slice(len(predictions.images), MAX_CURVE_IMAGE_COUNT)
    requests = captioner.prepare_requests_from_images(predictions.image_paths[image_slice])
    subset_evaluator = evaluator.select_subset(image_slice)
    curves = []
    for style in styles:
        points = compute_tradeoff_curve(
            captioner, requests, subset_evaluator, style, CURVE_STRENGTHS
        )
        curves.append(Series(style, [(point.t, point.content) for point in points]))
    return curves


def _build_examples(predictions: Predictions, image_directory: Path | None) -> list[_Example]:
    image_count = len(predictions.images)
    indices = range(image_count)[_get_strided_slice(image_count, MAX_EXAMPLE_COUNT)]
    names = [predictions.images[index].name for index in indices]
    paths = locate_images(names, image_directory) if image_directory else [None] * len(names)
    return [
        _Example(
            name=name,
            thumbnail_uri=_encode_thumbnail(path),
            reference=predictions.images[index].captions[0],
            captions={spec: captions[index] for spec, captions in predictions.captions.items()},
        )
        for index, name, path in zip(indices, names, paths, strict=True)
    ]


def _encode_thumbnail(path: Path | None) -> str:
    try:
        return encode_data_uri(path) if path else ""
    except UnreadableImageError:
        return ""
