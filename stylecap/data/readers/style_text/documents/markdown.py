"""Extract the paragraphs of a Markdown document."""

import re

from markdown_it import MarkdownIt

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.documents.html import extract_html_text

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n.*?\n\1[ \t]*(?:\n|\Z)", re.DOTALL)


def extract_markdown_text(document: str, skipped: SkipCounts) -> str:
    """Return the paragraphs of `document`, including those written in HTML.

    Front matter, headings, code blocks and tables are counted in `skipped`.
    """
    body, has_front_matter = _FRONT_MATTER.subn("", document)
    if has_front_matter:
        skipped["front matter"] += 1
    return extract_html_text(_PARSER.render(body), skipped)
