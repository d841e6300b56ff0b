"""Parsing style specs, such as `humor`, `humor:0.5` or `romance:0.5+humor:0.5`, into weights."""

from collections.abc import Sequence

from stylecap.artifacts.style import StyleAdapter
from stylecap.errors import ConfigError, find_closest_match

PLAIN, ALL = "plain", "all"
MAX_STRENGTH = 4


def expand_style_specs(specs: str | Sequence[str], styles: Sequence[StyleAdapter]) -> list[str]:
    """Return `specs` without duplicates, with `all` replaced by `plain` and each of `styles`."""
    expanded: list[str] = []
    for spec in [specs] if isinstance(specs, str) else specs:
        expanded += [PLAIN, *(style.name for style in styles)] if spec == ALL else [spec]
    return list(dict.fromkeys(expanded))


def get_style_names_in_spec(spec: str) -> set[str]:
    """Return the names of the styles that `spec` blends."""
    return {term.partition(":")[0].strip() for term in spec.split("+")}


def parse_style_weights(spec: str, styles: Sequence[StyleAdapter]) -> list[float]:
    """Return the weight of each of `styles`: its strength in `spec` times its default strength."""
    strengths = dict.fromkeys([PLAIN, *(style.name for style in styles)], 0.0)
    for term in spec.split("+"):
        name, colon, strength_text = (part.strip() for part in term.partition(":"))
        if name not in strengths:
            raise ConfigError(
                f"this model has no style {name!r}; the closest is "
                f"{find_closest_match(name, strengths)!r}.\nIts styles are: {', '.join(strengths)}."
            )
        try:
            strength = float(strength_text) if colon else 1.0
        except ValueError:
            strength = float("nan")
        strengths[name] += strength
        if not 0 <= strength <= strengths[name] <= MAX_STRENGTH:
            raise ConfigError(
                f"a style's strength must be a number from 0 to {MAX_STRENGTH}, as in {name}:0.5; "
                f"got {spec!r}."
            )
    return [strengths[style.name] * style.strength for style in styles]
