"""The previously trained models that replace stages of the joint route."""

from pathlib import Path
from typing import NamedTuple

from stylecap.artifacts.model import CaptionerArtifact, TranslatorArtifact
from stylecap.artifacts.serialization import load_captioner, load_translator
from stylecap.artifacts.specs import DlnDecoderSpec
from stylecap.config import PivotSettings
from stylecap.errors import ArtifactError


class PretrainedModels(NamedTuple):
    """For each of the three models: the user's, or None if it is to be trained."""

    captioner: CaptionerArtifact | None
    translator: TranslatorArtifact | None
    autoencoder: TranslatorArtifact | None


def load_pretrained_models(settings: PivotSettings) -> PretrainedModels:
    """Load the models that `settings` names. Raises `ArtifactError` if any is incompatible."""
    source_language, target_language = settings.parallel_data.language_pair
    hidden_size = settings.captioning.decoder.hidden_size

    def load_seq2seq(
        path: Path | None, key: str, network: str, languages: tuple[str, str]
    ) -> TranslatorArtifact | None:
        """`path` may also be a pivot model, which has this one in the subdirectory `key`."""
        if not path:
            return None
        model = load_translator(path / key if (path / key).is_dir() else path)
        actual = model.spec.network, model.spec.hidden_size, model.languages
        if actual != (network, hidden_size, languages):
            raise _create_incompatibility_error(path, key, settings)
        return model

    captioner = None
    if settings.captioner:
        captioner = load_captioner(settings.captioner)
        if not (
            isinstance(captioner.decoder, DlnDecoderSpec)
            and captioner.decoder.hidden_size == hidden_size
            and captioner.language == source_language
            and not captioner.styles
        ):
            raise _create_incompatibility_error(settings.captioner, "captioner", settings)
    return PretrainedModels(
        captioner,
        load_seq2seq(settings.translator, "translator", "lstm", (source_language, target_language)),
        load_seq2seq(
            settings.autoencoder, "autoencoder", "autoencoder", (target_language, target_language)
        ),
    )


def _create_incompatibility_error(path: Path, key: str, settings: PivotSettings) -> ArtifactError:
    return ArtifactError(
        f"{path} cannot be used as `{key}`, which must be a model of the preset paper with a "
        f"hidden size of {settings.captioning.decoder.hidden_size}, without styles, and for "
        f"`languages` {settings.parallel_data.languages}"
    )
