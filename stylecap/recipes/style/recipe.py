"""The steps of `add-style`: validation, training, a report, and saving."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import (
    list_style_files,
    load_captioner,
    load_styles,
    save_model,
    save_styles,
)
from stylecap.artifacts.specs import DlnDecoderSpec
from stylecap.artifacts.style import StyleAdapter
from stylecap.config import AddStyleSettings
from stylecap.config.presets import load_preset
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.data.readers.style_text import StyleCorpus, get_style_names
from stylecap.errors import ArtifactError, ConfigError
from stylecap.recipes.captioning.domains import check_style_corpora
from stylecap.recipes.captioning.fluent.styles.training import GainTraining, select_style_domains
from stylecap.recipes.captioning.style_report import log_style_report
from stylecap.recipes.style.dln_multi import DlnMultiTraining, prepare_dln_multi
from stylecap.recipes.style.migration import build_corpus_from_phrases
from stylecap.recipes.style.offsets import OffsetTraining, prepare_offset_training
from stylecap.recipes.style.settings import PRESETS_BY_MODEL_TYPE
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

StyleTraining = GainTraining | OffsetTraining | DlnMultiTraining


@dataclass(frozen=True)
class PreparedStyles:
    """The validated inputs of `add-style`."""

    base_model: CaptionerArtifact
    """The captioner, without the styles that are to be replaced."""
    new_style_names: set[str]
    """In lower case, since style names are case-insensitive."""
    imported_styles: Sequence[StyleAdapter]
    """The styles given as trained `.safetensors` files."""
    corpora: Sequence[StyleCorpus]
    """The styles given as text."""
    training: StyleTraining | None
    """The training on `corpora`, if there are any."""


def prepare(settings: AddStyleSettings, runner: TaskRunner) -> PreparedStyles:
    """Read and validate the model and the styles that `settings` names, and build the task."""
    model, names = load_captioner(settings.model), get_style_names(settings.data.styles)
    _check_model(model, settings)
    _check_style_names(model, names, settings)
    adapter_paths = [path for path in settings.data.styles if path.suffix == ".safetensors"]
    text_paths = [path for path in settings.data.styles if path not in adapter_paths]
    options = ReadOptions(settings.encoding, settings.text_column)
    corpora, imported_styles = load_style_corpora(text_paths, model.language, options), []
    for path in adapter_paths:
        try:
            imported_styles += load_styles([path], settings.model)
        except ArtifactError:
            if not (corpus := build_corpus_from_phrases(path, model)):
                raise
            log.info("%s is for another model, so its voice is learned from its phrases.", path)
            corpora.append(corpus)
    if settings.captioning.description and not corpora:
        raise ConfigError("a style file keeps its own description. Remove `description`.")
    is_dln = model.model_type == "dln_lstm"
    if corpora and is_dln:
        _check_dln_multi_settings(settings, has_imported_styles=bool(imported_styles))
    sample_keywords = model.caption_statistics.sample_keywords if model.caption_statistics else []
    plain_captions = [*model.sample_captions, *map(" ".join, sample_keywords)]
    check_style_corpora(corpora, model.language, plain_captions)

    new_names = {name.lower() for name in names}
    remaining_styles = [style for style in model.styles if style.name.lower() not in new_names]
    model = replace(model, styles=remaining_styles)
    training: StyleTraining | None = None
    if corpora and is_dln:
        training = prepare_dln_multi(model, corpora, settings, runner)
    elif corpora and model.base:
        domains = select_style_domains(corpora, settings)
        training = GainTraining(settings, model, domains, settings.get_budget_seconds())
    elif corpora:
        training = prepare_offset_training(model, corpora, settings)
    return PreparedStyles(model, new_names, imported_styles, corpora, training)


def train(settings: AddStyleSettings, runner: TaskRunner) -> Path:
    """Add the styles in `settings` to its model, and return the resulting model's directory."""
    prepared = prepare(settings, runner)
    model = prepared.base_model
    if prepared.training:
        model, samples = prepared.training.train(runner)
        log_style_report(samples, prepared.corpora, model.language)
    model = model.with_styles(prepared.imported_styles)
    if settings.is_in_place:
        # A file that is imported onto itself stays as it is: format 1's has phrases to migrate.
        own_files = list_style_files(settings.out).values()
        names = prepared.new_style_names - {
            path.stem.lower() for path in own_files if any(map(path.samefile, settings.data.styles))
        }
        save_styles([style for style in model.styles if style.name.lower() in names], settings.out)
    else:
        save_model(model, settings.out)
    return settings.out


def _check_model(model: CaptionerArtifact, settings: AddStyleSettings) -> None:
    lacks_norms = isinstance(model.decoder, DlnDecoderSpec) and not model.decoder.use_layer_norm
    if model.pivot or lacks_norms:
        raise ArtifactError(
            f"{settings.model} is a model of the pivot paper, which has no layer norms for a "
            "style. Add the style to a model of the preset fluent or small."
        )
    expected_type = load_preset("captioner", PRESETS_BY_MODEL_TYPE[model.model_type]).model_type
    if (settings.model_type, settings.captioning.language) != (expected_type, model.language):
        raise ConfigError(
            f"{settings.model} has the preset {model.preset!r} and the language "
            f"{model.language!r}, which a new style cannot change. Remove `preset` and `language`."
        )


def _check_style_names(
    model: CaptionerArtifact, names: Sequence[str], settings: AddStyleSettings
) -> None:
    if not names:
        raise ConfigError("no style to add. Give the new style's text as `styles`.")
    if settings.replace or (settings.overwrite and settings.is_in_place):
        return
    existing_names = {style.name.lower() for style in model.styles}
    for name in names:
        if name.lower() in existing_names:
            raise ConfigError(
                f"{settings.model} already has a style {name!r}. "
                "Rename the new one, or use `replace`."
            )


def _check_dln_multi_settings(settings: AddStyleSettings, *, has_imported_styles: bool) -> None:
    if settings.is_in_place or not settings.data.captions or has_imported_styles:
        raise ConfigError(
            "a new style retrains all weights of a model of the preset paper (DLN, Eq. 17). "
            "Give `images` and `captions`, a new directory as `out`, and only text as `styles`."
        )
