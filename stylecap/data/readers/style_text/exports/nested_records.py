"""Read the posts of a JSON, JSON Lines or Parquet export, however they are nested."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stylecap.data.readers.records import Record, transpose_columns
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.exports.meta import get_meta_post_text
from stylecap.data.readers.style_text.exports.rich_text import join_rich_text
from stylecap.data.readers.style_text.exports.text_column import (
    NoTextError,
    get_text_rank,
    select_text_column,
)
from stylecap.data.readers.style_text.exports.twitter import get_tweet, get_tweet_text
from stylecap.data.readers.tables import count_words

_POST_LIST_KEYS = ("messages", "posts", "tweets")
_WORD_COUNT_SAMPLE_CHARACTERS = 1000


def find_records(document: Any, skipped: SkipCounts) -> list[Any]:
    """Return the list in the JSON `document` with the most prose; count the rest in `skipped`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if (records := transpose_columns(document)) is not None:
        return records
    values = list(document.values())
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        shared_keys = set.intersection(*map(set, values))
        if any(isinstance(values[0][key], str) for key in shared_keys):
            return values  # records by id
    word_counts = {
        key: _count_nested_words(value)
        for key, value in document.items()
        if isinstance(value, list | dict) or get_text_rank(key.casefold())
    }
    key = _get_post_list_key(document) or max(word_counts, key=word_counts.__getitem__, default="")
    if not (word_counts.get(key) and isinstance(document[key], list | dict)):
        return [document]
    if get_text_rank(key.casefold()) and _is_one_post(document[key]):
        return [document]
    skipped.update(
        "JSON value outside the list of posts"
        for other_key, word_count in word_counts.items()
        if word_count and other_key != key
    )
    return find_records(document[key], skipped)


def _is_one_post(value: Any) -> bool:
    """Return whether `value` mixes strings and objects, as the pieces of formatted text do."""
    return isinstance(value, list) and {str, dict} <= set(map(type, value))


def extract_posts(
    records: Iterable[Any], path: Path, text_column: str | None, skipped: SkipCounts
) -> list[str]:
    """Return the post in each of the `records` of `path`, which is `""` if it has none.

    `text_column` is a key, a dotted path of keys or a 1-based index; None selects it.
    """
    posts: list[str | dict[str, str]] = []
    for record in _expand_records(records, text_column):
        if text_column:
            posts.append(_flatten_record(record))
        elif (tweet := get_tweet(record)) is None:
            text = get_meta_post_text(record)
            posts.append(_flatten_record(record) if text is None else text)
        elif (text := get_tweet_text(tweet)) is None:
            skipped["truncated tweet"] += 1
        else:
            posts.append(text)
    rows = [post for post in posts if isinstance(post, dict)]
    if len(rows) < len(posts):  # a known export, in which only a named column is text
        names = (name for row in rows for name in row)
        column = max(filter(get_text_rank, names), key=get_text_rank, default=None)
    else:
        column = _select_column(rows, path, text_column) if rows else None
    return [post if isinstance(post, str) else _get_field(post, column) for post in posts]


def _get_field(row: dict[str, str], column: str | None) -> str:
    # Chat exports store the text of a message with an image under `caption`.
    fallback = row.get("caption", "") if column == "text" and "text" not in row else ""
    return fallback if column is None else row.get(column, fallback)


def _expand_records(values: Iterable[Any], text_column: str | None) -> Iterator[Record]:
    """Yield `values` as records, replacing each conversation with its messages."""
    for value in values:
        if isinstance(value, list):
            yield {str(index): field for index, field in enumerate(value, 1)}
        elif not isinstance(value, dict):
            yield {"text": value}
        elif (key := _get_post_list_key(value)) and text_column not in value:
            yield from _expand_records(value[key], text_column)
        else:
            yield value


def _get_post_list_key(record: Record) -> str | None:
    keys = (key for key in _POST_LIST_KEYS if isinstance(record.get(key), list))
    return next(keys, None)


def _select_column(rows: list[dict[str, str]], path: Path, text_column: str | None) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = "; ".join(f"{number}: {name[:40]}" for number, name in enumerate(names[:50], 1))
    if text_column:
        requested = text_column.strip().casefold()
        matches = [name for name in names if f".{name}".endswith(f".{requested}")]
        matches = matches or [
            name for number, name in enumerate(names, 1) if str(number) == requested
        ]
        if not matches:
            raise NoTextError(f"{path} has no column {text_column!r}. Its columns are {columns}.")
        return min(matches, key=len)
    word_counts: Counter[str] = Counter()
    for row in rows:
        for name, field in row.items():
            word_counts[name] += count_words(field[:_WORD_COUNT_SAMPLE_CHARACTERS])
    return select_text_column(
        path, {name: word_counts[name] / len(rows) for name in names}, columns
    )


def _flatten_record(record: Record) -> dict[str, str]:
    """Return the text of `record` by dotted path. The items of a list share a path."""
    fields = defaultdict(list)
    for name, text in _walk_fields(record, ""):
        fields[name].append(text)
    return {name: "\n\n".join(texts) for name, texts in fields.items()}


def _walk_fields(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if not isinstance(value, list | dict):
        yield name, value if isinstance(value, str) else ""
        return
    has_string_item = isinstance(value, list) and any(isinstance(item, str) for item in value)
    if (has_string_item or get_text_rank(name)) and (text := join_rich_text(value)):
        yield name, text
        if isinstance(value, list):
            return
        # The pieces are already joined; other fields can still be selected by name.
        value = {key: field for key, field in value.items() if not isinstance(field, list)}
    for item in value if isinstance(value, list) else [value]:
        for key, field in item.items() if isinstance(item, dict) else ():
            yield from _walk_fields(field, f"{name}.{key.strip().casefold()}".removeprefix("."))


def _count_nested_words(value: Any) -> int:
    if isinstance(value, str):
        return count_words(value[:_WORD_COUNT_SAMPLE_CHARACTERS])
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(_count_nested_words, value)) if isinstance(value, list) else 0
