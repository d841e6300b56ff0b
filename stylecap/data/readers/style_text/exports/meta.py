"""Find the author's text in a post of a Facebook, Instagram or Threads export."""

from collections.abc import Iterator
from typing import Any

from stylecap.data.readers.records import Record

_FACEBOOK_KEYS = {"timestamp", "title", "data", "attachments", "tags"}
_INSTAGRAM_KEYS = {"media", "title", "creation_timestamp"}


def get_meta_post_text(record: Record) -> str | None:
    """Return the author's text in `record`, or None if it is not a post of these exports.

    Facebook's `title` is generated ("Sam updated their status."); Instagram's is the caption.
    """
    is_facebook_post = {"timestamp"} < record.keys() <= _FACEBOOK_KEYS and any(
        isinstance(record.get(key), list) for key in ("data", "attachments")
    )
    if is_facebook_post or any(_find_strings(record, "data", "post")):
        texts = [
            *_find_strings(record, "data", "post"),
            *_find_strings(record, "data", "comment", "comment"),
            *_find_strings(record, "attachments", "data", "media", "description"),
        ]
    elif any(_find_strings(record, "media", "uri")) and record.keys() <= _INSTAGRAM_KEYS:
        texts = [*_find_strings(record, "title"), *_find_strings(record, "media", "title")]
    else:
        return None
    return "\n\n".join(dict.fromkeys(texts))


def _find_strings(value: Any, *keys: str) -> Iterator[str]:
    """Yield the strings at the path `keys` in `value`, visiting each item of a list."""
    if isinstance(value, list):
        for item in value:
            yield from _find_strings(item, *keys)
    elif keys and isinstance(value, dict):
        yield from _find_strings(value.get(keys[0]), *keys[1:])
    elif not keys and isinstance(value, str) and value:
        yield value
