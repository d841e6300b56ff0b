"""Read tweets, from a Twitter (X) archive or from the API's JSON."""

import re
from pathlib import Path
from typing import Any

from stylecap.data.readers.records import Record, parse_json
from stylecap.data.readers.style_text.exports.text_column import NoTextError

MIN_TRUNCATED_CHARACTERS = 250
"""A post over the limit of 280 characters is cut at a word boundary before the limit."""

_ASSIGNMENT = re.compile(r"\s*(?:window\.YTD\.(\w+)\.part\d+|Grailbird\.data\.(tweets)\w+)\s*=")
_AUTHORED_TWEET_SECTIONS = {"tweet", "tweets", "note_tweet", "community_tweet"}
_RETWEET = re.compile(r"\s*RT @\w+:")
_TRUNCATION = re.compile(r"…(?: https://t\.co/\w+)*\s*$")


def is_archive_script(text: str) -> bool:
    """Return whether `text` starts with the JavaScript assignment of a Twitter archive's file."""
    return _ASSIGNMENT.match(text) is not None


def parse_archive_script(text: str, path: Path) -> Any:
    """Return the JSON value that `text`, read from `path`, assigns.

    The other files of an archive, such as likes and direct messages, raise `NoTextError`.
    """
    assignment = _ASSIGNMENT.match(text)
    if not assignment or assignment[assignment.lastindex or 0] not in _AUTHORED_TWEET_SECTIONS:
        raise NoTextError(f"{path} holds no tweets of the account. Use the archive's tweets.js.")
    return parse_json(text[assignment.end() :].rstrip().removesuffix(";"), path)


def is_retweet(text: str) -> bool:
    """Return whether the post `text` is a copy of another account's tweet."""
    return _RETWEET.match(text) is not None


def get_tweet(record: Record) -> Record | None:
    """Return the tweet in `record`, or None if it holds none."""
    if isinstance(note := record.get("noteTweet"), dict):
        return {"note_tweet": note.get("core")}
    tweet = record["tweet"] if isinstance(record.get("tweet"), dict) else record
    keys = {"full_text", "id_str", "extended_tweet", "note_tweet", "edit_history_tweet_ids"}
    has_text = "text" in tweet or "full_text" in tweet
    return tweet if has_text and not keys.isdisjoint(tweet) else None


def get_tweet_text(tweet: Record) -> str | None:
    """Return the whole text of `tweet`, or None if it has only a truncated copy."""
    for key, text_key in (("note_tweet", "text"), ("extended_tweet", "full_text")):
        if isinstance(extension := tweet.get(key), dict) and extension.get(text_key):
            return str(extension[text_key])
    text = str(tweet.get("full_text") or tweet.get("text") or "")
    is_at_limit = tweet.get("truncated") is True or len(text) >= MIN_TRUNCATED_CHARACTERS
    return None if is_at_limit and _TRUNCATION.search(text) and not is_retweet(text) else text
