"""Find emoji, links, handles, hashtags and prices in style text."""

import re

import regex

from stylecap.data.readers.skipped import SkipCounts

_DOMAIN = r"\.(?:com|org|net|io|co|ly|shop)"
_ADDRESS = (
    r"(?:https?://|www\.)\S+|(?<![\w#@.+-])(?:[#@]\w[\w.]*|[\w.+-]++@\w[\w.]*"
    rf"|[\w.-]{{1,99}}{_DOMAIN}\b\S*)"
)
# The hints are prefilters: they are much faster to search for than the full patterns.
_ADDRESS_HINT = re.compile(rf"[#@]|://|www\.|{_DOMAIN}")
_ADDRESS_OR_PRICE_HINT = re.compile(rf"\d|{_ADDRESS_HINT.pattern}", re.IGNORECASE)
_ADDRESSES_BETWEEN_SENTENCES = regex.compile(
    rf"(?:^(?:RT )?|(?<=[.!?…] ))(?:(?:{_ADDRESS})\W*?(?: +|$))+(?!\p{{Ll}})"
    rf"|(?: +(?:{_ADDRESS}))++(?<![.!?]) *$",
    regex.MULTILINE,
)
_EMOJI = regex.compile(
    r"[[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\ufe0f]--[©®]]"
    r"[\u200d\u20e3\U000e0020-\U000e007f]*",  # the joiner, keycap or tags of an emoji sequence
    regex.V1,
)
_ADDRESS_OR_PRICE = regex.compile(
    rf"{_ADDRESS}|\p{{Sc}} ?\d|\d ?(?:[\p{{Sc}}%元]|(?:usd|eur|gbp|euros?|dollars?|percent)\b)",
    regex.IGNORECASE,
)


def remove_emoji_and_addresses(text: str, skipped: SkipCounts) -> str:
    """Remove from `text` all emoji, and the links, handles and hashtags between sentences.

    Each run of removed links, handles and hashtags is counted in `skipped`.
    """
    text = text if text.isascii() else _EMOJI.sub("", text)
    if _ADDRESS_HINT.search(text):
        text, count = _ADDRESSES_BETWEEN_SENTENCES.subn("", text)
        if count:
            skipped["links, handles or hashtags between sentences"] += count
    return text


def has_address_or_price(sentence: str) -> bool:
    """Return whether `sentence` contains a link, a handle, a hashtag or a price."""
    return bool(_ADDRESS_OR_PRICE_HINT.search(sentence) and _ADDRESS_OR_PRICE.search(sentence))
