"""Join formatted text that a JSON export stores as a list or tree of pieces."""

from typing import Any

import regex

# In order of precedence: a piece may have several, with the same text.
_PAYLOAD_KEYS = (
    "plain_text", "text", "insert", "content", "children", "ops", "runs", "parts", "segments",
    "elements", "blocks", "rich_text", "rendered", "value", "data", "html",
)  # fmt: skip
_BLOCK_TYPES = {"paragraph", "p", "block", "heading", "blockquote", "listitem", "unstyled"}
_LINE_BREAK_TYPES = {"hardbreak", "linebreak", "br"}
_STOP, _CAPITAL = regex.compile(r"(?r)[.!?]$"), regex.compile(r"\p{Lu}")


def join_rich_text(value: Any) -> str:
    """Return the text of `value`: a string, an object with text, or a list of those."""
    if isinstance(value, dict):
        node_type = value.get("type") or value.get("_type") or value.get("nodeType")
        node_type = str(node_type).casefold().replace("_", "")
        if node_type in _LINE_BREAK_TYPES:
            return "\n"
        text = next(filter(None, (join_rich_text(value.get(key)) for key in _PAYLOAD_KEYS)), "")
        return f"{text}\n\n" if node_type in _BLOCK_TYPES else text
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    if all(isinstance(item, str) and item == item.strip() for item in value):
        return "\n\n".join(value)  # paragraphs, since pieces would include the spaces between them
    pieces: list[str] = []
    for piece in filter(None, map(join_rich_text, value)):
        if pieces and _STOP.match(pieces[-1]) and _CAPITAL.match(piece):
            pieces.append("\n\n")
        pieces.append(piece)
    return "".join(pieces)
