"""Read WMT's XML test sets, in which each `<doc>` holds a source and its translations."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from stylecap.data.readers.skipped import SkipCounts
from stylecap.errors import DataError

Role = Literal["src", "ref"]


def parse_wmt_xml(
    lines: Iterable[str], path: Path, role: Role, language: str | None, skipped: SkipCounts
) -> Iterator[str]:
    """Yield one text per source segment in `lines`; an empty one if it has no translation.

    The text is from the document's first `<src>` or `<ref>` in `language`, preferring `role`.
    With `language=None`, `role` alone decides. Further translations are counted in `skipped`.
    """
    has_match, available = False, set[str]()
    for document in _parse_documents(lines, path):
        versions = [child for child in document if child.tag in ("src", "ref")]
        available.update(f"<{version.tag}> in {_get_language(version)!r}" for version in versions)
        matches = [
            version
            for version in sorted(versions, key=lambda version: version.tag != role)
            if (
                _get_language(version) == language
                if language and _get_language(version)
                else version.tag == role
            )
        ]
        has_match = has_match or bool(matches)
        texts = _index_segments(matches[:1], path)
        segment_ids = _index_segments([*document.findall("src"), *matches][:1], path)
        if role == "ref":
            skipped.update("reference without a source" for _ in texts.keys() - segment_ids.keys())
            for reason, others in (
                ("additional reference", matches[1:]),
                ("system output", document.findall("hyp")),
            ):
                skipped.update(reason for other in others for _ in other.iter("seg"))
        yield from (texts.get(segment_id, "") for segment_id in segment_ids)
    if not has_match:
        expected = f"text in {language!r}" if language else f"<{role}>"
        raise DataError(
            f"{path} has no {expected}; it has {', '.join(sorted(available)) or 'no <doc>'}. "
            "Give a file in the translator's languages."
        )


def _parse_documents(lines: Iterable[str], path: Path) -> Iterator[Element]:
    parser: Any = XMLPullParser()
    try:
        for line in chain(lines, [None]):
            if line is None:
                parser.close()  # expat may defer the last events until the input ends
            else:
                parser.feed(f"{line}\n")
            for _, element in parser.read_events():
                if element.tag == "doc":
                    yield element
                    element.clear()
    except ParseError as error:
        raise DataError(f"{path} is not well-formed XML: {error}. Correct that line.") from error


def _get_language(version: Element) -> str:
    """Return the ISO 639 code of a `<src>` or `<ref>`, without any region or script."""
    return version.get("lang", "").replace("_", "-").partition("-")[0].lower()


def _index_segments(versions: list[Element], path: Path) -> dict[str, str]:
    """Map each segment's id to its text, on one line."""
    texts: dict[str, str] = {}
    for segment in (segment for version in versions for segment in version.iter("seg")):
        if (segment_id := segment.get("id", str(len(texts) + 1))) in texts:
            raise DataError(f"{path}: a document repeats <seg id={segment_id!r}>. Renumber it.")
        lines = "".join(segment.itertext()).strip().split("\n")
        texts[segment_id] = " ".join(map(str.strip, lines))
    return texts
