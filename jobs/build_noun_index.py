"""Rebuild the starter's noun index: `python jobs/build_noun_index.py WORDNET CAPTION_TEXT OUT`."""

import gzip
import re
from collections import Counter
from pathlib import Path

import cyclopts
import torch

from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.noun_index import MAX_NOUN_WORDS, NounIndex
from stylecap.config.base_model import DEFAULT_MATCHER
from stylecap.models.image_encoders import ImageTextMatcher
from stylecap.models.precision import get_default_device
from stylecap.text.content_filter import get_content_filter
from stylecap.text.pos_tagging import get_pos_tag
from stylecap.text.words import ENGLISH_FUNCTION_WORDS

# WordNet's lexicographer files. People are left out: a role or an origin cannot be seen.
VISIBLE_CATEGORIES = {"05": "animal", "06": "artifact", "13": "food", "17": "object", "20": "plant"}
PERSON_CATEGORY = "18"
MAX_SENSE_RANK = 2
MIN_COUNT = 2


def main(wordnet: Path, caption_text: Path, out: Path) -> None:
    """Embed the nouns for visible things that occur in caption text.

    Args:
        wordnet: The directory of WordNet 3.0's index.noun, data.noun and index.adj.
        caption_text: A directory of .txt.gz files, with one caption on each line.
        out: The file to write.
    """
    counts = count_head_nouns(read_visible_nouns(wordnet), caption_text)
    frequent_counts = {noun: count for noun, count in counts.most_common() if count >= MIN_COUNT}
    directory = HubModel.from_name(DEFAULT_MATCHER).get_directory()
    matcher = ImageTextMatcher(directory, get_default_device(), torch.float32)
    out.write_bytes(NounIndex.from_counts(frequent_counts, matcher).to_bytes())


def read_visible_nouns(wordnet: Path) -> set[str]:
    """Return the common nouns of `wordnet` of which a frequent sense is a visible thing."""
    synsets = {}
    for line in (wordnet / "data.noun").read_text().splitlines():
        if not line.startswith(" "):
            offset, category, _, word_count, *fields = line.split()
            synsets[offset] = category, fields[: 2 * int(word_count, 16) : 2]
    nouns = set()
    for line in (wordnet / "index.noun").read_text().splitlines():
        if line.startswith(" "):
            continue
        lemma, _, sense_count, *fields = line.split()
        senses = [synsets[offset] for offset in fields[-int(sense_count) :]]
        # A synset spells a proper noun in upper case.
        categories = [category for category, words in senses if lemma in words][:MAX_SENSE_RANK]
        if categories[:1] != [PERSON_CATEGORY] and VISIBLE_CATEGORIES.keys() & set(categories):
            nouns.add(lemma.replace("_", " "))
    adjectives = {line.split()[0] for line in (wordnet / "index.adj").read_text().splitlines()}
    content_filter = get_content_filter("en")
    return {
        noun
        for noun in nouns - ENGLISH_FUNCTION_WORDS
        if len(noun) > 2
        and not (noun in adjectives and get_pos_tag(noun) == "JJ")  # such as `white`
        and content_filter.is_allowed(noun.split(), shows_child=True)
    }


def count_head_nouns(nouns: set[str], caption_text: Path) -> Counter[str]:
    """Count each of `nouns`, or its regular plural, where it ends a phrase in `caption_text`."""
    nouns_by_form = {noun + suffix: noun for suffix in ("es", "s", "") for noun in sorted(nouns)}
    counts: Counter[str] = Counter()
    for path in sorted(caption_text.glob("*.txt.gz")):
        with gzip.open(path, "rt") as file:
            tokens = re.findall(r"[a-z]+(?:-[a-z]+)*|[.,\n]", file.read().lower())
        for end, token in enumerate(tokens):
            if token in ENGLISH_FUNCTION_WORDS or token in ".,\n" or token.endswith("ing"):
                for start in range(max(0, end - MAX_NOUN_WORDS), end):
                    if noun := nouns_by_form.get(" ".join(tokens[start:end])):
                        counts[noun] += 1
    return counts


if __name__ == "__main__":
    cyclopts.run(main)
