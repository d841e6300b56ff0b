"""Parse YAML settings, with limits on nesting depth and alias expansion."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stylecap.config.nested import MAX_NESTING_DEPTH
from stylecap.errors import ConfigError

MAX_EXPANDED_SIZE = 1_000_000  # nodes plus characters of scalars, after aliases are expanded


@dataclass
class _NodeExtent:
    anchor: str | None = None
    size: int = 1
    height: int = 0


def parse_yaml_settings(text: str, path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML `text`. `path` names its file in error messages."""
    try:
        _check_limits(text, path)
        settings = yaml.safe_load(text) or {}
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line_number}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML's constructors raise built-in errors for values such as `!!bool maybe`.
        raise ConfigError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} must hold 'key: value' lines.")
    return settings


def _check_limits(text: str, path: Path) -> None:
    """Measure the document from parser events, which needs no recursion and expands no alias."""
    open_nodes = [_NodeExtent()]
    anchors: dict[str | None, _NodeExtent] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        location = f"{path}, line {event.start_mark.line + 1 if event.start_mark else 1}"
        node = _NodeExtent()
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append(_NodeExtent(event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _NodeExtent(event.anchor, size=1 + len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if any(ancestor.anchor == event.anchor for ancestor in open_nodes):
                raise ConfigError(f"{location}: the alias *{event.anchor} is recursive. Remove it.")
            node = anchors.get(event.anchor, node)
        anchors[node.anchor] = node
        parent = open_nodes[-1]
        parent.size += node.size
        parent.height = max(parent.height, node.height + 1)
        if len(open_nodes) + node.height > MAX_NESTING_DEPTH:
            raise ConfigError(
                f"{location}: the YAML nests too deeply. The limit is {MAX_NESTING_DEPTH} levels."
            )
        if parent.size > MAX_EXPANDED_SIZE:
            raise ConfigError(
                f"{location}: with its aliases expanded, the YAML exceeds the limit of "
                f"{MAX_EXPANDED_SIZE:,} characters. Remove the nested aliases or long values."
            )
