"""Extract the paragraphs of an HTML page or fragment."""

import html
import re

from lxml import etree

from stylecap.data.readers.skipped import SkipCounts

_BLOCK_TAGS = {
    "address", "article", "aside", "blockquote", "dd", "details", "div", "dl", "dt", "figcaption",
    "figure", "header", "hr", "li", "main", "ol", "p", "section", "summary", "ul",
}  # fmt: skip
_SKIP_REASONS = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "title"), "heading"),
    **dict.fromkeys(("pre", "script", "style", "template"), "code block"),
    **dict.fromkeys(("nav", "footer", "button", "select", "noscript"), "page navigation"),
    **dict.fromkeys(("svg", "iframe", "video", "audio"), "embedded media"),
    "table": "table",
}
_TAG_START = r"(?:/?[A-Za-z][\w:-]*(?:\s[^<>]*)?/?>|[!?][^<>]*>|!--)"
_TAG, _LITERAL_LESS_THAN = re.compile(f"<{_TAG_START}"), re.compile(f"<(?!{_TAG_START})")
_NEWLINE_AFTER_BREAK = re.compile(r"(<br\s*/?>)[ \t]*\n", re.IGNORECASE)
_WHITESPACE = re.compile(r"[ \t\n]+")
_PAGE_START = re.compile(r"\s*<(?:!doctype html|html[\s>])", re.IGNORECASE)


def is_html_page(text: str) -> bool:
    """Return whether `text` starts as a complete HTML page does."""
    return _PAGE_START.match(text) is not None


def extract_html_text(markup: str, skipped: SkipCounts, *, keep_newlines: bool = True) -> str:
    """Return the text of `markup`, with a blank line between paragraphs.

    Headings, code blocks, tables and navigation are counted in `skipped`. With `keep_newlines`,
    a newline in `markup` is a line break, as in a post; without it, a space, as in a browser.
    """
    if not _TAG.search(markup):
        return html.unescape(markup)
    markup = _NEWLINE_AFTER_BREAK.sub(r"\1", _LITERAL_LESS_THAN.sub("&lt;", markup))
    if not keep_newlines:
        markup = _WHITESPACE.sub(" ", markup)
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    pieces = []
    # The enclosing <body> keeps text that follows a stray </body> or </html>.
    root = etree.fromstring(b"<body>" + markup.encode(errors="replace"), parser)
    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        if element.tag in _BLOCK_TAGS or element.tag in _SKIP_REASONS:
            pieces.append("\n\n")
        if event == "end":
            pieces.append(element.tail or "")
        elif element.tag in _SKIP_REASONS:
            skipped[_SKIP_REASONS[element.tag]] += 1
            walker.skip_subtree()
        else:
            pieces.append("\n" if element.tag == "br" else element.text or "")
    return "".join(pieces)
