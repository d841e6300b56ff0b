"""A Python port of the Stanford PTB tokenizer, as pycocoevalcap applies it to captions."""

import re

import regex

from stylecap.evaluation.metrics.segmentation import is_unspaced, segment_words

_BRACKET_TOKENS = {
    "(": "-lrb-",
    ")": "-rrb-",
    "[": "-lsb-",
    "]": "-rsb-",
    "{": "-lcb-",
    "}": "-rcb-",
}
_CONTRACTION = regex.compile(r"\b(?:(can)(not)|(gon|wan)(na)|(got)(ta))\b")
# Letters, spaces and commas, and a final period that cannot belong to an abbreviation.
_SIMPLE_CAPTION = re.compile(r"[a-z ,]*(?:(?<=[a-z]{5})\.|(?<= )\.)? *")
_CONTRACTION_SUBSTRING = re.compile("cannot|gonna|wanna|gotta")
_CLITIC = regex.compile(r"(?<=\w)(n't|'(?:s|m|d|re|ve|ll))\b")
_TOKEN = regex.compile(
    r"(?:\p{L}\.){2,}(?!\p{L})"  # an acronym with periods
    r"|(?:mr|mrs|ms|dr|st|jr|sr|mt|ft|vs|etc|inc|ave|blvd|rd)\.(?!\p{L})"  # a known abbreviation
    r"|\p{L}+\.(?=[,;:])"  # an abbreviation before punctuation
    r"|\b[a-z]\.(?= +\S)(?! +(?:a|an|the|he|she|it|they|there|this) )"  # an initial
    r"|n't\b|'(?:s|m|d|re|ve|ll)\b|'n'"  # a clitic
    r"|\d+(?:[.,:]\d+)+(?:-\w+)*"  # a number or a time
    r"|\w+(?:(?:[-/]|(?<=\b[odl])'|(?<=\p{L})[.!?](?=\p{L}))\w+)*"  # a word or a compound
    r"|[?!]{2,}"
    r"|[^\w\s\p{C}.,;:?!'\"`“”«»…—–|-]"  # any other symbol
)


def tokenize_caption(caption: str, language: str = "en") -> list[str]:
    """Split `caption` into lowercase tokens, without punctuation.

    Text that is not English, by `language` or by its script, is split by `segment_words`.
    """
    if language != "en" or is_unspaced(caption):
        return segment_words(caption, language)
    text = caption.lower().replace("’", "'").replace("‘", "'")
    if _SIMPLE_CAPTION.fullmatch(text) and not _CONTRACTION_SUBSTRING.search(text):  # fast path
        return text.rstrip(". ").replace(",", " ").split()
    text = _CONTRACTION.sub(lambda match: " ".join(filter(None, match.groups())), text)
    tokens = _TOKEN.findall(_CLITIC.sub(r" \1", text))
    return [_BRACKET_TOKENS.get(token, token) for token in tokens]
