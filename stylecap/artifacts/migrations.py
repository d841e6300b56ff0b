"""The migration of models and checkpoints from format 1 (commit b95d8d4).

A model is migrated in memory as it is read, and its files stay unchanged. A checkpoint directory is
migrated on disk, once. This module knows the current classes only by the names in its tables;
`tests/compatibility/` fails if a rename is missing from them.
"""

import dataclasses
import json
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from torch import Tensor

from stylecap.io.atomic import write_atomically
from stylecap.io.hashing import compute_digest

# Each table maps format-1 names to current names.
_MODULE_NAMES = {
    "from_input": "input_projection",
    "from_hidden": "hidden_projection",
    "cells": "grid_projection",
    "colour": "color_projection",
    "place": "position_embedding",
    "whole": "pooled_projection",
    "window": "context_projection",
    "photo": "image",
    "spread": "std",
    "own_norm": "self_attention_norm",
    "own_out": "self_attention_out",
    "source_out": "cross_attention_out",
    "keys_and_values": "cross_attention_kv",
    "forwards": "forward_encoder",
    "backwards": "backward_encoder",
}
# In a pretrained language model. A translator has an `mlp_norm` too, with other parameters.
_NORM_NAMES = {
    f"{original}.{parameter}": f"{current}.{parameter}"
    for original, current in (
        ("attention_norm", "input_layernorm"),
        ("mlp_norm", "post_attention_layernorm"),
    )
    for parameter in ("plain", "offsets")
}
_PARAMETER_NAMES = _MODULE_NAMES | _NORM_NAMES
_RECORD_FIELDS = {"emphasis": "logit_bias", "outlines": "sample_keywords"}
_DECODER_FIELDS = {
    "prompt_token": "prompt_token_id",
    "vocabulary": "vocabulary_size",
    "width": "hidden_size",
    "normalised": "use_layer_norm",
    "photo_features": "image_feature_size",
    "sentence_features": "sentence_feature_size",
}
_CAPTION_TASK_FIELDS = {
    "settings": "config",
    "shape": "spec",
    "content": "inputs",
    "tokens": "targets",
    "spans": "splits",
    "initial": "initial_weights_path",
    "frozen": "frozen_pattern",
}
_CLASS_FIELDS: dict[str, dict[str, str]] = {
    "BackboneSpec": {"size": "image_size", "grid": "grid_size"},
    "TaggerSpec": {
        "places": "num_positions",
        "features": "feature_size",
        "concepts": "vocabulary_size",
        "width": "hidden_size",
        "max_concepts": "max_keywords",
    },
    "PretrainedDecoderSpec": _DECODER_FIELDS,
    "KeywordDecoderSpec": _DECODER_FIELDS,
    "DlnDecoderSpec": _DECODER_FIELDS,
    "Seq2SeqSpec": {
        "sources": "source_vocabulary_size",
        "targets": "target_vocabulary_size",
        "width": "hidden_size",
        "layers": "num_layers",
    },
    "Budget": {"is_impatient": "early_stopping"},
    "RaggedArray": {"ends": "offsets_path", "values": "values_path"},
    "RowSplit": {"first": "train_start", "held": "valid_start"},
    "BucketBatchSampler": {"order": "sorted_indices_path", "slots": "batch_table_path"},
    "TranslationDataset": {
        "plan": "sampler",
        "valid_pairs": "valid_indices_path",
        "target_counts": "target_counts_path",
    },
    "FeatureCache": {"folder": "directory"},
    "ImageFeatureInputs": {"photos": "image_digests_path", "sentences": "sentence_embeddings_path"},
    "KeywordPromptInputs": {
        "words": "word_ids",
        "percentages": "keep_percentages",
        "spellings": "word_tokens",
        "first": "prompt_token_id",
    },
    "CaptionTask": _CAPTION_TASK_FIELDS,
    "AnchoredCaptionTask": _CAPTION_TASK_FIELDS | {"words": "original_vocabulary_size"},
    "TranslationTask": {"settings": "config", "shape": "spec", "pairs": "dataset"},
    "JointTask": {
        "settings": "config",
        "initial": "initial_weights_path",
        "pivot_words": "pivot_words_path",
        "target_words": "target_words_path",
    },
}
_CORPUS_TEXT_KEYS = {"accent", "motifs", "facts", "forms"}
_REMOVED_SEARCH_KEYS = {"motifs", "accent"}
_CAPTIONER_TYPES = {"fluent": "keyword_lm", "small": "keyword_lstm", "paper": "dln_lstm"}


def migrate_manifest(manifest: dict[str, Any], read_json: Callable[[str], Any]) -> dict[str, Any]:
    """Return the format-1 `manifest` with the current keys. `read_json` reads a sibling file.

    Raises `ValueError` if a format-1 key is missing or has the wrong type.
    """
    try:
        migrated = {key: manifest[key] for key in ("format", "kind", "preset", "settings")}
        search = manifest["search"]
        migrated["search"] = {key: search[key] for key in search.keys() - _REMOVED_SEARCH_KEYS}
        if manifest["kind"] == "translator":
            return migrated | _migrate_translator_manifest(manifest, read_json) | {"checksums": {}}
        return migrated | _migrate_captioner_manifest(manifest) | {"checksums": {}}
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a valid format-1 model: {error!r}") from error


def migrate_translator_tokenizer(content: bytes) -> bytes:
    """Return the Hugging Face tokenizer JSON inside a format-1 `source.json` or `target.json`."""
    return json.dumps(json.loads(content).get("tokenizer")).encode()


def migrate_record(content: bytes) -> bytes:
    """Return a format-1 `concepts.json` or `usage.json` with the current keys."""
    if not isinstance(record := json.loads(content), dict):
        raise ValueError("it is not a JSON object")
    return json.dumps(_rename_keys(record, _RECORD_FIELDS)).encode()


def migrate_style_header(header: dict[str, Any]) -> dict[str, Any]:
    """Return a style file's `header` without the words and phrases that format 1 stored."""
    if "motifs" not in header:
        return header
    migrated = {key: header[key] for key in header.keys() - _CORPUS_TEXT_KEYS}
    return migrated | {"lacks_phrases": bool(list_format_1_phrases(header))}


def list_format_1_phrases(header: dict[str, Any]) -> list[str]:
    """Return the opening and closing phrases in a style file's `header`, if it has any."""
    try:
        lists = header.get("motifs", {}).values()
        return [str(text) for phrases in lists for text, *_ in phrases["motifs"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a valid format-1 style: {error!r}") from error


def migrate_parameter_names[Value](weights: Mapping[str, Value]) -> dict[str, Value]:
    """Return the format-1 state dict `weights` with the current parameter names."""
    return {_rename_components(name, _PARAMETER_NAMES): value for name, value in weights.items()}


def compute_weights_digests(weights: Mapping[str, Tensor]) -> set[str]:
    """Return the digest of a file of `weights` in each format. A style may be bound to either."""
    return {
        compute_digest(safetensors.torch.save(dict(weights))),
        _compute_format_1_digest(weights),
    }


def compute_format_1_config_digest(*parts: object) -> str:
    """Return the digest that format 1 computed for `parts`, which are tasks, specs or budgets."""
    return compute_digest(*map(_to_format_1, parts))


def get_format_1_checkpoint_name(task: Any, budget: object) -> str:
    """Return the name of the directory in which format 1 checkpointed `task` under `budget`."""
    task_digest = compute_format_1_config_digest(task)
    return f"{task.name}-{compute_format_1_config_digest(task_digest, budget)}"


def migrate_checkpoint_directory(source: Path, destination: Path) -> None:
    """Move the format-1 checkpoint directory `source` to `destination`, in the current format."""
    with write_atomically(destination) as temporary_path:
        shutil.copytree(source, temporary_path)
        state_path = temporary_path / "state.json"
        state_path.write_text(json.dumps(_migrate_state(json.loads(state_path.read_bytes()))))
        for path in temporary_path.glob("best-*.safetensors"):
            weights = safetensors.torch.load(path.read_bytes())
            safetensors.torch.save_file(migrate_parameter_names(weights), path)
        for pattern in ("checkpoint-*/state.pt", "checkpoint-*/engine/*model_states.pt"):
            for path in temporary_path.glob(pattern):
                # DeepSpeed's files hold its own classes, so they are loaded as DeepSpeed does.
                state = torch.load(path, "cpu", weights_only=path.name == "state.pt")
                _migrate_nested_parameter_names(state)
                with path.open("wb") as file:
                    torch.save(state, file)
    shutil.rmtree(source)


def _migrate_captioner_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    is_pivot, tagger = manifest.get("is_translated"), manifest["tagger"]
    tokenizer = {
        "language": manifest["language"],
        "start_id": manifest["start_token"],
        "end_id": manifest["end_token"],
    }
    return {
        "model_type": "pivot_pipeline" if is_pivot else _CAPTIONER_TYPES[manifest["preset"]],
        "backbone": _rename_keys(manifest["backbone"], _CLASS_FIELDS["BackboneSpec"]),
        "tagger": tagger and _rename_keys(tagger, _CLASS_FIELDS["TaggerSpec"]),
        "decoder": _rename_keys(manifest["decoder"], _DECODER_FIELDS),
        "max_length": manifest["max_tokens"],
        "tokenizers": {"tokenizer.json": tokenizer},
    }


def _migrate_translator_manifest(
    manifest: dict[str, Any], read_json: Callable[[str], Any]
) -> dict[str, Any]:
    vocabularies = {name: read_json(name) for name in ("source.json", "target.json")}
    is_transformer = manifest["shape"]["network"] == "transformer"
    return {
        "model_type": "transformer" if is_transformer else "lstm_seq2seq",
        "seq2seq": _rename_keys(manifest["shape"], _CLASS_FIELDS["Seq2SeqSpec"]),
        "max_length": manifest["max_length"],
        "tokenizers": {
            name: {
                "language": vocabulary["language"],
                "use_word_segmentation": vocabulary["whole_words"],
                "normalization": "collapse_spacing",
                "truecase_forms": vocabulary["capitals"],
            }
            for name, vocabulary in vocabularies.items()
        },
    }


def _migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 described the engine by the flags that could resume it."""
    if sharded := re.fullmatch(r"--workers (\d+) --set zero=(\d)", state["layout"]):
        layout = {
            "engine": "deepspeed",
            "world_size": int(sharded[1]),
            "zero_stage": int(sharded[2]),
        }
    else:
        layout = {"engine": "torch" if state["layout"] == "--workers 0" else "deepspeed"}
    return _rename_keys(state, {"misses": "non_improving_validation_count"}) | {"layout": layout}


def _migrate_nested_parameter_names(value: Any) -> None:
    """Rename, in place and in order, the dotted keys of every dictionary inside `value`."""
    if isinstance(value, dict):
        for key in list(value):
            is_parameter_name = isinstance(key, str) and "." in key
            item = value.pop(key)
            value[_rename_components(key, _PARAMETER_NAMES) if is_parameter_name else key] = item
            _migrate_nested_parameter_names(item)
    elif isinstance(value, list | tuple):
        for item in value:
            _migrate_nested_parameter_names(item)


def _to_format_1(value: Any) -> Any:
    """Return the JSON-compatible value that format 1 hashed for `value`."""
    names = _invert_table(_CLASS_FIELDS.get(type(value).__name__, {}))
    if isinstance(value, BaseModel):
        return _rename_keys(to_jsonable_python(value), names)
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value))
        return {names.get(name, name): _to_format_1(getattr(value, name)) for name in fields}
    if isinstance(value, dict):
        return {key: _to_format_1(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_format_1(item) for item in value]
    if isinstance(value, Path) and value.suffix == ".safetensors":  # named by its content
        return str(value.with_stem(_compute_format_1_digest(safetensors.torch.load_file(value))))
    return to_jsonable_python(value)


def _compute_format_1_digest(weights: Mapping[str, Tensor]) -> str:
    names = _invert_table(_PARAMETER_NAMES)
    renamed = {_rename_components(name, names): tensor for name, tensor in weights.items()}
    return compute_digest(safetensors.torch.save(renamed))


def _rename_components(parameter_name: str, names: Mapping[str, str]) -> str:
    """Rename each component of `parameter_name`, and its last two as a pair, by `names`."""
    components = parameter_name.split(".")
    if (suffix := ".".join(components[-2:])) in names:
        return ".".join([*components[:-2], names[suffix]])
    return ".".join(names.get(component, component) for component in components)


def _rename_keys(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in values.items()}


def _invert_table(names: Mapping[str, str]) -> dict[str, str]:
    return {current: original for original, current in names.items()}
