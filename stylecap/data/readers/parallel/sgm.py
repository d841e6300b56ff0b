"""Read NIST SGM test sets, which are not XML: they contain bare ampersands."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from stylecap.errors import DataError

_TAG = re.compile(r"<(/?seg|(?:src|ref|tst)set)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_SEGMENT_LINE = re.compile(r"<seg\s[^<>/]*>([^<]*)</seg>\s*")
_ENTITY = re.compile(r"&(?:\w+|#\w+);")


def parse_sgm(lines: Iterable[str], path: Path) -> Iterator[str]:
    """Yield the text of each `<seg>` in `lines`. `path` names the file in error messages."""
    pieces: list[str] | None = None  # the open segment's text, one piece per line
    set_count = 0
    for line_number, line in enumerate(lines, 1):
        if pieces is None and (segment := _SEGMENT_LINE.fullmatch(line)):  # the fast, common case
            yield _unescape_entities(segment[1].strip())
            continue
        start = 0
        for tag in _TAG.finditer(line):
            name = tag[1].lower()
            if (name == "/seg") != (pieces is not None):
                raise DataError(f"{path}, line {line_number}: unbalanced <seg> tags. Correct them.")
            if pieces is not None:
                yield _unescape_entities(
                    " ".join([*pieces, line[start : tag.start()].strip()]).strip()
                )
                pieces = None
            elif name != "seg":
                set_count += 1
            elif tag[0].endswith("/>"):
                yield ""
            else:
                pieces, start = [], tag.end()
            if set_count > 1:
                raise DataError(
                    f"{path}, line {line_number}: a second <{name}> would be mixed with the first "
                    "set's segments. Save each set in its own file."
                )
        if pieces is not None:
            pieces.append(line[start:].strip())
    if pieces is not None:
        raise DataError(f"{path} ends inside a <seg>. It may be truncated.")


def _unescape_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text
