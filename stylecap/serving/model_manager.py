"""The models that a replica serves, and their replacement by new versions without downtime."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from fastapi import HTTPException

from stylecap.artifacts.resolver import is_model_uri, resolve_model_directory
from stylecap.artifacts.serialization import compute_model_version
from stylecap.inference.captioner import Captioner
from stylecap.inference.loading import load_model_for_inference
from stylecap.inference.style_adapter import PLAIN
from stylecap.inference.translator import Translator
from stylecap.io.hashing import get_file_signatures

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ServedModel[Model]:
    """A loaded `model`, with the `name` by which clients select it."""

    name: str
    version: str
    """The model's versioned URI, or a digest of its files."""
    model: Model


class ModelManager:
    """Holds the current version of each model, which serves requests while the next one loads."""

    def __init__(self) -> None:
        self.models: dict[str, ServedModel[Captioner | Translator]] = {}
        """The models by name. An update replaces the dictionary, since another thread reads it."""
        self._attempted_signatures: dict[str, object] = {}

    def update_models(self, sources: Mapping[str, str]) -> None:
        """Load each of `sources`, a directory or versioned URI by name, that is new or changed.

        If a model fails to load, its previous version is kept; with none, the error is raised.
        """
        for name, source in sources.items():
            signature = _get_source_signature(source)
            if signature == self._attempted_signatures.get(name):
                continue
            try:
                self.models = self.models | {name: _load_served_model(name, source)}
            except Exception:
                if name not in self.models:
                    raise
                log.exception(
                    "Cannot load %s; keeping version %s.", name, self.models[name].version
                )
                if is_model_uri(source):  # retry, since the registry may be down only briefly
                    signature = None
            self._attempted_signatures[name] = signature

    def get_captioner(self, name: str | None) -> ServedModel[Captioner]:
        """Return the captioner `name`, by default the first one, or raise HTTP 404."""
        return self._get_model(name, Captioner)  # type: ignore[type-abstract]

    def get_translator(self, name: str | None) -> ServedModel[Translator]:
        """Return the translator `name`, by default the first one, or raise HTTP 404."""
        return self._get_model(name, Translator)

    def _get_model[Model](self, name: str | None, model_class: type[Model]) -> ServedModel[Model]:
        names = []
        for served in self.models.values():
            if isinstance(served.model, model_class):
                if not name or served.name == name:
                    return ServedModel(served.name, served.version, served.model)
                names.append(served.name)
        kind, available = model_class.__name__.lower(), ", ".join(names) or "none"
        raise HTTPException(404, f"no such {kind}; the available {kind}s are: {available}.")


def _get_source_signature(source: str) -> object:
    """Return a value that changes whenever the model at `source` does."""
    if is_model_uri(source):
        return source
    return get_file_signatures([resolve_model_directory(source)])


def _load_served_model(name: str, source: str) -> ServedModel[Captioner | Translator]:
    directory = resolve_model_directory(source)
    version = source if is_model_uri(source) else compute_model_version(directory)
    model = load_model_for_inference(directory)
    _warm_up(model)
    return ServedModel(name, version, model)


def _warm_up(model: Captioner | Translator) -> None:
    """Make the slow first call, so that lazy imports finish before another thread uses `model`."""
    if isinstance(model, Translator):
        model.translate("a")
    else:
        pixels = np.zeros((model.image_size, model.image_size, 3), np.uint8)
        model.caption_features(model.encode_images([pixels]), [PLAIN, *model.styles[:1]])
