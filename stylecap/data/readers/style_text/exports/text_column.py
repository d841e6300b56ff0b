"""Select the column of an export that holds the posts."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import regex

from stylecap.errors import DataError

# In order of precedence: an export may have several.
TEXT_COLUMNS = (
    "full_text", "text", "content", "body", "post", "message", "caption", "tweet", "utterance",
    "sentence", "lyrics", "selftext", "comment", "review", "description",
)  # fmt: skip
METADATA_WORDS = frozenset({
    "id", "ids", "author", "user", "username", "sender", "from", "actor", "owner", "account",
    "name", "participants", "phone", "telephone", "mobile", "email", "address", "location", "url",
    "uri", "link", "permalink", "date", "time", "timestamp", "created", "type", "agent",
})  # fmt: skip
# An object with one of these names holds someone else's text, or a copy of a part of the post.
_OTHER_OBJECTS = regex.compile(
    r"quoted|retweeted|reply_to|entities|reactions|(?:comments|replies)\."
)


class NoTextError(DataError):
    """A file is readable, but has no style text. In a directory, it is skipped."""


@lru_cache(maxsize=1024)
def get_text_rank(name: str) -> int:
    """Return the precedence of the case-folded column `name` as text, or 0 if it names no text."""
    *parents, leaf = name.split(".")
    if METADATA_WORDS.intersection(parents) or _OTHER_OBJECTS.search(name):
        return 0
    words = regex.split(r"[ _-]", leaf)
    if leaf not in TEXT_COLUMNS:
        # `review_text` and `Post Body` name text; `author_description` and a sentence do not.
        is_compound = len(words) == 2 and (words[0] in TEXT_COLUMNS or " " not in leaf)
        is_text = is_compound and words[0] not in METADATA_WORDS and words[1] in TEXT_COLUMNS
        return int(is_text)
    return 1 + len(TEXT_COLUMNS) - TEXT_COLUMNS.index(leaf)


def is_column_name(name: str) -> bool:
    """Return whether the case-folded field `name` is a common column name of an export."""
    words = regex.split(r"[ _.-]", name)
    return get_text_rank(name) > 0 or METADATA_WORDS.issuperset(words)


def select_text_column(path: Path, mean_word_counts: Mapping[str, float], columns: str) -> str:
    """Return the name of the text column of `path`: by its name, or else by its prose.

    `mean_word_counts` maps each column name to its mean `count_words`. `columns` lists the
    columns for the error that is raised if none has prose, or if several have.
    """
    for name in ("full_text", "text"):
        if name in mean_word_counts:
            return name
    # A `post` column may hold ids, and a `content` column the word `photo`.
    candidates = {
        name: count for name, count in mean_word_counts.items() if get_text_rank(name) and count
    }
    if not (has_named_column := bool(candidates)):
        candidates = {
            name: count
            for name, count in mean_word_counts.items()
            if count >= 2 and not _is_metadata(name)
        }
    hint = f"Its columns are {columns}. Name the text column with `text_column`."
    if not candidates:
        if len(mean_word_counts) == 1 and get_text_rank(name := next(iter(mean_word_counts))):
            return name
        raise NoTextError(f"{path} has no column of text. {hint}")
    threshold = max(candidates.values()) / 2
    names = [name for name, count in candidates.items() if count >= threshold]
    if len(names) > 1 and not has_named_column:
        raise DataError(f"{path} has {len(names)} columns of text. {hint}")
    return max(names, key=lambda name: (get_text_rank(name), candidates[name]))


def _is_metadata(name: str) -> bool:
    words = regex.split(r"[ _.-]", name)
    return not METADATA_WORDS.isdisjoint(words) or _OTHER_OBJECTS.search(name) is not None
