"""Remove the speakers' names from a play or a transcript."""

from collections import Counter

import regex

MIN_SPEECH_FRACTION = 0.1
"""The minimum fraction of a play's lines that start with a speaker's name."""

_SPEAKER = regex.compile(
    r"^[ \t]*(\p{Lu}[\p{L}'-]{1,20}(?:\.? \p{Lu}[\p{L}'-]{0,20}){0,2})(?: ?\([^()\n]{0,200}\))?"
    r"(?:[.:](?=\s)|(?<=\p{Lu}{2})$)\s*(?:\([^()]{0,200}\)[.:]?\s*)?",
    regex.MULTILINE,
)


def remove_speaker_names(text: str) -> str:
    """Return `text` with a paragraph for each speech if it is a play, and otherwise unchanged."""
    speech_counts = Counter(_SPEAKER.findall(text))
    speakers = {name for name, count in speech_counts.items() if count > 2}
    if len(speakers) < 2:
        return text
    line_count = sum(bool(line.strip()) for line in text.split("\n"))
    if sum(speech_counts[name] for name in speakers) < MIN_SPEECH_FRACTION * line_count:
        return text
    return _SPEAKER.sub(
        lambda match: "\n\n" if match[1] in speakers or match[1].isupper() else match[0], text
    )
