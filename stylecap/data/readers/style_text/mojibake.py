"""Repair UTF-8 text that was decoded as Latin-1 or Windows-1252, as in Meta's exports."""

import re

_CONTINUATION = "\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore")
_CLOSING_PUNCTUATION = "\xa0…‘’“”«»‹›–—™®©"
# A UTF-8 lead byte and a continuation byte. A word that ends in an accented letter before
# punctuation (`AMANHÃ…`, `Spaß“`) has the same form, and is valid text.
_MOJIBAKE = re.compile(
    f"[Â-ô](?=[{_CONTINUATION}])"
    f"(?!(?:(?<=[A-Z].)|(?<=[ß-ô]))[{_CLOSING_PUNCTUATION}]+(?![{_CONTINUATION}]))"
)


def repair_mojibake(text: str) -> str:
    """Return `text` with each line that contains mojibake decoded again, and the rest unchanged."""
    if not _MOJIBAKE.search(text):
        return text
    import ftfy  # slow to import, and most text does not need it

    lines = text.split("\n")
    return "\n".join(ftfy.fix_encoding(line) if _MOJIBAKE.search(line) else line for line in lines)
