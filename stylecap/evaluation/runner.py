"""Run one evaluation: read the inputs, compute the scores and write the output files.

Modules that only a model, a style corpus or the report needs are imported inside functions, so
that scoring a results file starts quickly and never loads torch.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.config.evaluation import EvaluationConfig
from stylecap.data.readers.captions import CaptionedImage, read_captions
from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.results import read_results
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.text import get_codec_name
from stylecap.errors import ConfigError, DataError
from stylecap.evaluation.evaluator import CaptionEvaluator, Scores, Summary
from stylecap.evaluation.metrics.segmentation import remove_word_spacing
from stylecap.evaluation.predictions import Predictions, generate_predictions
from stylecap.io.outputs import check_output_path, is_stream, open_output
from stylecap.text.words import detect_caption_language

if TYPE_CHECKING:
    from stylecap.data.readers.style_text import StyleCorpus
    from stylecap.inference.captioner import Captioner

log = logging.getLogger(__name__)


def run_evaluation(config: EvaluationConfig) -> dict[str, Any]:
    """Return the scores that `config` selects, and write its `per_photo` and `report` files.

    For captions, the result maps each style spec to its scores by metric name. For a translator,
    it maps each metric name to its value. docs/scores.md lists the keys.
    """
    if config.encoding is not None:
        get_codec_name(config.encoding)  # rejects an unknown encoding before a model is loaded
    options = ReadOptions(config.encoding, config.text_column)
    if config.is_translation:
        return _evaluate_translator(config, options)
    return _evaluate_captions(config, options)


def _evaluate_translator(config: EvaluationConfig, options: ReadOptions) -> dict[str, float | str]:
    from stylecap.artifacts.serialization import load_translator
    from stylecap.data.readers.parallel import read_aligned
    from stylecap.evaluation.metrics.translation import compute_translation_scores
    from stylecap.inference.translator import Translator
    from stylecap.text.language_check import SAMPLE_PAIR_COUNT, check_pair_languages

    source_path, target_path = config.source, config.target
    assert source_path and target_path
    translator = Translator(load_translator(resolve_model_directory(config.model)))
    skipped = SkipCounts()
    all_pairs = list(read_aligned(source_path, target_path, options, skipped, translator.languages))
    pairs = [(source, target) for source, target in all_pairs if target.strip()]
    skipped["empty reference"] += len(all_pairs) - len(pairs)
    location = " and ".join(map(str, dict.fromkeys([source_path, target_path])))
    log_skip_counts(location, skipped)
    if not pairs:
        raise DataError(
            f"`target` is {str(target_path)!r}, which has no sentences. Give a file with one "
            "reference translation per line."
        )
    hint = "Swap `source` and `target`, or use a model for the other direction."
    check_pair_languages(pairs[:SAMPLE_PAIR_COUNT], translator.languages, location, hint)
    return compute_translation_scores(translator, pairs)


def _evaluate_captions(config: EvaluationConfig, options: ReadOptions) -> dict[str, Summary]:
    assert config.captions
    _check_output_paths(config)
    reference_options = replace(options, columns=config.caption_columns)
    images = read_captions(
        config.captions, config.split, get_file_options(config.captions, reference_options)
    )
    captioner = None if config.results else _load_captioner(config.model)
    language = captioner.language if captioner else config.language or _detect_language(images)
    corpora = _read_style_corpora(config.styles, language, options)
    plain_captions = _read_caption_texts(config.plain, options) if config.plain else []

    if config.results:
        predictions = Predictions(images, read_results(config.results, images, options))
    else:
        assert captioner and config.images
        specs = config.style or ["all"]
        predictions = generate_predictions(captioner, images, config.images, specs)
    baseline_captions = _load_baseline_captions(config, predictions, options)

    references = [image.captions for image in predictions.images]
    evaluator = CaptionEvaluator(references, language, corpora, plain_captions)
    scores_by_spec, summaries = {}, {}
    for spec, captions in predictions.captions.items():
        scores = scores_by_spec[spec] = evaluator.compute_scores(spec, captions, java=config.java)
        baseline_scores = None
        if spec in baseline_captions:
            baseline_scores = evaluator.compute_scores(
                spec, baseline_captions[spec], java=config.java
            )
        summaries[spec] = evaluator.summarize_scores(spec, captions, scores, baseline_scores)
        if captioner:
            summaries[spec]["trained_on"] = predictions.train_overlap_count

    for name, reason in evaluator.unavailable_metrics.items():
        log.warning("%s is omitted: %s.", name.upper(), reason)
    if not corpora and set(summaries) != {"plain"}:
        log.warning(
            "Content scores alone favor plain captions. To measure transfer accuracy (T), give "
            "the style corpora as `styles`."
        )
    if config.per_photo:
        _write_per_image_scores(config.per_photo, predictions, scores_by_spec)
    if config.report:
        from stylecap.evaluation.report import render_report

        title = Path(config.model or config.results or "Starter model").name
        with open_output(config.report) as file:
            file.write(
                render_report(title, predictions, summaries, evaluator, config.images, captioner)
            )
    if predictions.train_overlap_count:
        log.warning("WARNING: %s", predictions.train_overlap_warning)
    return summaries


def _check_output_paths(config: EvaluationConfig) -> None:
    """Raise if `per_photo` or `report` would replace an input, or each other."""
    scores_path, report_path = config.per_photo, config.report
    if (
        scores_path
        and report_path
        and scores_path.resolve() == report_path.resolve()
        and not is_stream(report_path)
    ):
        raise ConfigError(
            f"`per_photo` and `report` are both {str(report_path)!r}. Give two different files."
        )
    input_paths = config.list_caption_inputs()
    if scores_path:
        check_output_path(scores_path, [*input_paths, report_path], "scores")
    if report_path:
        check_output_path(report_path, [*input_paths, scores_path], "report")


def _load_captioner(model: str | Path | None) -> "Captioner":
    from stylecap.artifacts.serialization import load_captioner
    from stylecap.inference.loading import build_captioner

    return build_captioner(load_captioner(resolve_model_directory(model)))


def _detect_language(images: list[CaptionedImage]) -> str:
    return detect_caption_language([remove_word_spacing(image.captions[0]) for image in images])


def _read_style_corpora(
    paths: Sequence[Path], language: str, options: ReadOptions
) -> "list[StyleCorpus]":
    if not paths:
        return []
    from stylecap.data.readers.style_corpora import load_style_corpora

    return load_style_corpora(paths, language, options)


def _read_caption_texts(path: Path, options: ReadOptions) -> list[str]:
    images = read_captions(path, None, get_file_options(path, options))
    return [caption for image in images for caption in image.captions]


def _load_baseline_captions(
    config: EvaluationConfig, predictions: Predictions, options: ReadOptions
) -> dict[str, list[str]]:
    """Return the captions of `config.against` for the images of `predictions`, by style spec."""
    if not config.against:
        return {}
    baseline = str(config.against)
    if Path(baseline).is_file():
        captions = read_results(Path(baseline), predictions.images, options)
    elif config.images:
        captions = _generate_baseline_captions(baseline, predictions, config.images)
    else:
        raise ConfigError(
            f"`against` is {baseline!r}, which is not a file. Give a results file, or add `images` "
            "to compare with a model."
        )
    if captions.keys().isdisjoint(predictions.captions):
        raise DataError(
            f"`against` is {baseline!r}, which has none of the scored styles "
            f"({', '.join(predictions.captions)}). Give a baseline that has one of them."
        )
    return captions


def _generate_baseline_captions(
    model: str, predictions: Predictions, image_directory: Path
) -> dict[str, list[str]]:
    """Caption the images of `predictions` with `model`, in the style specs that it supports."""
    from stylecap.inference.style_adapter import get_style_names_in_spec

    captioner = _load_captioner(model)
    style_names = {"plain", *captioner.styles}
    specs = [spec for spec in predictions.captions if get_style_names_in_spec(spec) <= style_names]
    baseline = generate_predictions(
        captioner, predictions.images, image_directory, specs or ["plain"]
    )
    if baseline.images != predictions.images:
        raise DataError(
            f"`against` requires every scored image to be readable in {str(image_directory)!r}. "
            "Add the missing images, or exclude them with `split`."
        )
    if baseline.train_overlap_count:
        log.warning("WARNING for the baseline %s: %s", model, baseline.train_overlap_warning)
    return baseline.captions


def _write_per_image_scores(
    path: Path, predictions: Predictions, scores_by_spec: Mapping[str, Scores]
) -> None:
    """Write one JSON line for each caption. `io.outputs` recognizes the file by its first keys."""
    with open_output(path) as file:
        for spec, scores in scores_by_spec.items():
            values_by_metric = {
                name: score.get_per_image_values() for name, score in scores.items()
            }
            for index, image in enumerate(predictions.images):
                record = {
                    "image": image.name,
                    "image_id": image.id,
                    "style": spec,
                    "caption": predictions.captions[spec][index],
                    **{name: values[index] for name, values in values_by_metric.items()},
                }
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
