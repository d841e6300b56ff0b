"""The settings of `add-style` that the base model determines."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stylecap.artifacts.manifest import load_manifest
from stylecap.artifacts.serialization import TOKENIZER_FILE
from stylecap.artifacts.specs import PretrainedDecoderSpec, StyleModelSpec
from stylecap.config import AddStyleSettings, ModelType, flatten_settings, parse_settings

# All models of a type learn a style with the same defaults, whichever preset trained them.
PRESETS_BY_MODEL_TYPE: dict[ModelType, str] = {
    "vlm": "fluent",
    "keyword_lm": "keyword-lm",
    "keyword_lstm": "small",
    "dln_lstm": "paper",
    "pivot_pipeline": "paper",
}


def build_settings(model_directory: Path, overrides: Mapping[str, Any]) -> AddStyleSettings:
    """Return the user's `overrides` over the settings that `model_directory` determines."""
    manifest = load_manifest(model_directory, "captioner")
    defaults: dict[str, Any] = {
        "out": model_directory,
        "preset": PRESETS_BY_MODEL_TYPE[manifest.model_type],
        "language": manifest.tokenizers[TOKENIZER_FILE].language,
    }
    if isinstance(manifest.decoder, PretrainedDecoderSpec | StyleModelSpec):
        defaults["decoder.language_model"] = manifest.decoder.language_model.name
    if manifest.model_type == "dln_lstm":
        for key in ("width", "sentence_encoder"):
            defaults[f"decoder.{key}"] = manifest.settings["decoder"][key]
        for key, value in flatten_settings({"search": manifest.generation.model_dump()}).items():
            if AddStyleSettings.is_key_used(key, manifest.model_type):
                defaults[key] = value
    return parse_settings(AddStyleSettings, defaults, overrides, {"model": model_directory})
