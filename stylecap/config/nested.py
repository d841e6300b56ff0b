"""Conversion between nested settings and dotted keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from stylecap.errors import ConfigError

MAX_NESTING_DEPTH = 32


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `layers` into one nested dictionary, in which later layers take precedence.

    Keys may be dotted: `{"search.beam": 5}` equals `{"search": {"beam": 5}}`.
    """
    return _merge_layers(layers, ())


def _merge_layers(layers: Sequence[Mapping[str, Any]], parents: tuple[str, ...]) -> dict[str, Any]:
    if len(parents) > MAX_NESTING_DEPTH:
        raise ConfigError(
            f"the setting '{'.'.join(parents)[:60]}...' nests too deeply. "
            f"The limit is {MAX_NESTING_DEPTH} levels."
        )
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted_key, value in layer.items():
            key, _, subkey = str(dotted_key).partition(".")
            value = {subkey: value} if subkey else value
            if isinstance(value, Mapping):
                previous = merged.get(key)
                base = previous if isinstance(previous, Mapping) else {}
                value = _merge_layers([base, value], (*parents, key))
            merged[key] = value
    return merged


def flatten_settings(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `nested` as one level of dotted keys, each starting with `prefix`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping)
        flat |= (
            flatten_settings(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
        )
    return flat
