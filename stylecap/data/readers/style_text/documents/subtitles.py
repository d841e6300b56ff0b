"""Extract the dialogue of SubRip (.srt) and WebVTT (.vtt) subtitles."""

import html
from collections.abc import Iterator

import regex

from stylecap.data.readers.skipped import SkipCounts
from stylecap.text.words import SENTENCE_TERMINATORS

MAX_PAUSE_SECONDS = 2
"""After a longer pause between cues, a new utterance starts."""
MAX_UNPUNCTUATED_CHARACTERS = 300
"""Automatic captions have no punctuation, so an utterance ends at the cue that exceeds this."""

_TIMESTAMP = r"(?:(\d{1,3}):)?(\d{1,2}):(\d{1,2})(?:[.,:]\d{1,3})?"
_TIMING = regex.compile(rf"[ \t]*{_TIMESTAMP}[ \t]*-->[ \t]*{_TIMESTAMP}")
_MARKUP = regex.compile(r"<rt>[^<>]*</rt>|</?\w[^<>\n]*>|\{[^{}\n]*\}|[♪♫]")
_SOUND = regex.compile(r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）")
_NAME = r"\p{Lu}[\p{Lu}\d .'-]{1,30}:(?!\d)\s*"
_SPEAKER = regex.compile(rf"(?:[-–—]|>>)\s*(?:{_NAME})?|{_NAME}")
_SENTENCE_END = regex.compile(rf"[{SENTENCE_TERMINATORS}…][\"'”’»」)]*$")
_ELLIPSIS_AT_START, _ELLIPSIS_AT_END = (
    regex.compile(r"^(?:\.{3}|…)"),
    regex.compile(r"(?:\.{3}|…)$"),
)


def is_subtitles(text: str) -> bool:
    """Return whether one of the first lines of `text` is the timing line of a cue."""
    return any(map(_TIMING.match, text[:1000].split("\n")))


def extract_utterances(text: str, skipped: SkipCounts) -> list[str]:
    """Return the utterances of the subtitles in `text`, joining a sentence that spans cues.

    Sound descriptions, cues without dialogue and repeated lines are counted in `skipped`.
    """
    utterances: list[str] = []
    previous_end, previous_line = 0, ""
    for start, end, payload in _parse_cues(text, skipped):
        dialogue, sound_count = _SOUND.subn("", html.unescape(_MARKUP.sub("", payload)))
        if sound_count:
            skipped["sound description"] += sound_count
        elif not dialogue.strip():
            skipped["cue without dialogue"] += 1
        is_after_pause, previous_end = start - previous_end > MAX_PAUSE_SECONDS, end
        lines = [" ".join(line.split()) for line in dialogue.split("\n") if line.strip()]
        for index, line in enumerate(lines):
            if line == previous_line:  # roll-up captions show each line in two cues
                skipped["repeated subtitle line"] += 1
            elif speaker := _SPEAKER.match(line):
                utterances.append(line[speaker.end() :])
            elif not utterances or (
                index == 0 and (is_after_pause or _starts_utterance(line, utterances[-1]))
            ):
                utterances.append(line)
            else:
                first_part = (
                    _ELLIPSIS_AT_END.sub("", utterances[-1]) if index == 0 else utterances[-1]
                )
                utterances[-1] = f"{first_part} {_ELLIPSIS_AT_START.sub('', line)}"
            previous_line = line
    return utterances


def _starts_utterance(line: str, previous: str) -> bool:
    if len(previous) > MAX_UNPUNCTUATED_CHARACTERS:
        return True
    if _ELLIPSIS_AT_START.match(line) or line[0].islower():
        return bool(_SENTENCE_END.search(previous)) and not _ELLIPSIS_AT_END.search(previous)
    # Chinese and Japanese subtitles omit the full stop.
    return bool(_SENTENCE_END.search(previous) or regex.search(r"\p{Lo}$", previous))


def _parse_cues(text: str, skipped: SkipCounts) -> Iterator[tuple[int, int, str]]:
    """Yield each cue's start and end, in seconds, and its payload."""
    for block in regex.split(r"\n{2,}", text.strip()):
        lines = block.split("\n")
        timings = [
            (index, match) for index, line in enumerate(lines) if (match := _TIMING.match(line))
        ]
        if not timings and not block.startswith("WEBVTT"):
            skipped["subtitle block without a timing line"] += 1
        for number, (index, match) in enumerate(timings, 1):
            is_last = number == len(timings)
            payload = lines[index + 1 : None if is_last else timings[number][0]]
            if not is_last and payload and payload[-1].strip().isdigit():
                payload.pop()  # the next cue's number, with no blank line before it
            fields = [int(field or 0) for field in match.groups()]
            yield _to_seconds(*fields[:3]), _to_seconds(*fields[3:]), "\n".join(payload)


def _to_seconds(hours: int, minutes: int, seconds: int) -> int:
    return 3600 * hours + 60 * minutes + seconds
