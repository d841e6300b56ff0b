"""Train a rewriter for a `fluent` model: `python jobs/build_rewriter.py DATA --out DIR`.

docs/design.md has the method, and the starter's model card has the command that built its own.
"""

import gzip
import json
import logging
import math
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import cyclopts

from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.artifacts.serialization import load_captioner, save_model
from stylecap.config import DlnSettings, TrainingConfig
from stylecap.config.captioner import DEFAULT_STYLE_MODEL
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.io.hashing import compute_digest
from stylecap.recipes.captioning.fluent.styles.pretraining import (
    REWRITES_PER_ROW,
    Rewrite,
    Voice,
    replace_style_model,
    train_rewriter,
    train_shared_norms,
    train_voice_gains,
)
from stylecap.recipes.captioning.fluent.styles.sentences import select_voice_sentences
from stylecap.recipes.captioning.fluent.styles.style_model import StyleModel
from stylecap.text.content_filter import get_content_filter
from stylecap.text.words import split_words
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

VOICES_PATH = Path(__file__).with_name("voices.jsonl")
CAPTION_FILES = "coco.txt.gz", "nocaps.txt.gz"
POOL_SIZE, MAX_SENTENCES = 4000, 144
STARTER_STYLES = {
    **{name: name for name in ("fairy_tales", "funny", "humor", "lyrics", "romance", "romantic")},
    "headline": "curiosity_gap_headline_title_case",
    "social": "tourism_board",
}
"""The voice that each style of the resulting model is, by the style's name."""


def main(
    data: Path,
    *,
    out: Path,
    model: str | None = None,
    language_model: Annotated[str, cyclopts.Parameter(name="--style-model")] = DEFAULT_STYLE_MODEL,
    max_voices: int | None = None,
    rewrite_fraction: float = 1,
    epochs: float = 1,
    rank: int = 8,
    learning_rate: float = 1.5e-3,
) -> None:
    """Write a copy of a fluent model that has a new rewriter, and the starter's styles only.

    After an interruption, the same command resumes.

    Args:
        data: The directory that holds caption_text/ and styles/, as the starter's model card lists.
        out: The model directory to write.
        model: The model whose base model is kept. Defaults to the starter.
        language_model: The causal language model, as a Hub name or a directory.
        max_voices: Train on only the first voices of voices.jsonl.
        rewrite_fraction: The fraction of each voice's rewrites to train on.
        epochs: The number of passes over the rewrites.
        rank: The rank of the LoRA adapters.
        learning_rate: The peak learning rate of the adapters.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stylecap").setLevel(logging.INFO)
    if out.exists():
        raise SystemExit(f"{out} exists. Give a new directory as --out.")
    captioner = load_captioner(resolve_model_directory(model))
    decoder_config = DlnSettings(
        out=out, decoder={"language_model": language_model}
    ).captioning.decoder
    voices, runner = (
        load_voices(data, max_voices, rewrite_fraction),
        CheckpointingRunner(LocalExecutor()),
    )

    style_model = StyleModel.from_pretrained(decoder_config.language_model, "en")
    style_model = train_shared_norms(style_model, voices, runner)
    offsets = train_voice_gains(style_model, voices, decoder_config, runner)
    config = TrainingConfig(
        learning_rate=learning_rate, batch=1, micro_batches=3, validate_every=100
    )
    rewriter = train_rewriter(style_model, voices, offsets, config, rank, epochs, runner)
    save_model(replace_style_model(captioner, rewriter, voices, offsets, STARTER_STYLES), out)


def load_voices(data: Path, max_voices: int | None, rewrite_fraction: float) -> list[Voice]:
    """Return the first `max_voices` voices, with plain captions and real corpora from `data`."""
    records = [json.loads(line) for line in VOICES_PATH.read_text().splitlines()][:max_voices]
    names, content_filter = {record["name"] for record in records}, get_content_filter("en")
    captions_by_digest = {
        compute_digest(caption)[:10]: caption
        for name in CAPTION_FILES
        for line in gzip.decompress((data / "caption_text" / name).read_bytes())
        .decode()
        .split("\n")
        for caption in [line.strip().rstrip(". ") + "."]
    }
    voices = []
    for record in records:
        rewrites = [
            Rewrite(plain, rewrite["text"], rewrite["strengths"])
            for rewrite in record["rewrites"]
            for plain in [captions_by_digest[rewrite["caption"]]]
            if names.issuperset(rewrite["strengths"])
            and content_filter.is_allowed(split_words(f"{plain} {rewrite['text']}", "en"))
        ]
        domain = select_voice_sentences(
            read_corpus(record, data), "en", POOL_SIZE, MAX_SENTENCES, 1
        )
        voices.append(
            Voice(domain, record["description"], select_rewrites(rewrites, rewrite_fraction))
        )
    return voices


def select_rewrites(rewrites: list[Rewrite], fraction: float) -> list[Rewrite]:
    """Return `fraction` of the `rewrites` at each strength, rounded up to whole training rows."""
    selected = []
    for _, group in groupby(rewrites, key=lambda rewrite: rewrite.strengths):
        candidates = list(group)
        row_count = math.ceil(fraction * len(candidates) / REWRITES_PER_ROW)
        selected += candidates[: row_count * REWRITES_PER_ROW]
    return selected


def read_corpus(record: dict[str, Any], data: Path) -> StyleCorpus:
    """Return the corpus that `record` holds, or that it names in `data`."""
    if "path" in record:
        return load_style_corpora([data / record["path"]], "en", ReadOptions())[0]
    return StyleCorpus(record["name"], record["corpus"])


if __name__ == "__main__":
    cyclopts.run(main)
