"""The migration of a format-1 style to another model, by learning from the phrases it stored."""

from itertools import cycle, islice
from pathlib import Path
from random import Random

from stylecap.artifacts.manifest import report_corrupt_file
from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.style import read_stored_phrases
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.loading import build_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.text.normalization import format_sentence

SENTENCE_COUNT = 600


def build_corpus_from_phrases(path: Path, model: CaptionerArtifact) -> StyleCorpus | None:
    """Return training sentences for `model` from the phrases in the style file `path`, if any.

    A phrase is only the start or the end of a sentence, so sample captions supply the middle.
    """
    with report_corrupt_file(path):
        phrases = read_stored_phrases(path)
    if not (phrases and (plain_captions := _list_plain_captions(model))):
        return None
    openings = [phrase for phrase in phrases if phrase[:1].isalpha()] or [""]
    closings = [phrase for phrase in phrases if not phrase[:1].isalpha()] or [""]
    random = Random(0)
    texts = (
        f"{random.choice(openings)} {text[0].lower()}{text[1:]}{random.choice(closings)}"
        for text in islice(cycle(text.rstrip(".。") for text in plain_captions), SENTENCE_COUNT)
    )
    return StyleCorpus(path.stem, [format_sentence(text, model.language) for text in texts])


def _list_plain_captions(model: CaptionerArtifact) -> list[str]:
    if not model.caption_statistics:
        return list(model.sample_captions)
    pairs = [
        (GenerationRequest.from_keywords(keywords, model.language), PLAIN)
        for keywords in model.caption_statistics.sample_keywords
    ]
    return list(map(str, build_captioner(model).generate(pairs)))
