"""Each recipe's training task at its preset's size, with generated data and random weights."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.specs import (
    DecoderSpec,
    DlnDecoderSpec,
    KeywordDecoderSpec,
    PretrainedDecoderSpec,
    Seq2SeqSpec,
    TaggerSpec,
)
from stylecap.config import DlnSettings, NmtSettings, PivotSettings
from stylecap.data.arrays import RaggedArray, store_array, store_weights
from stylecap.data.datasets import TokenizedPairs, TranslationDataset
from stylecap.data.feature_cache import FeatureCache
from stylecap.data.samplers import BucketBatchSampler, RowSplit
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory
from stylecap.recipes.captioning.task import (
    CaptionTask,
    DecoderInputs,
    ImageFeatureInputs,
    KeywordPromptInputs,
)
from stylecap.recipes.pivot.joint_task import JointTask
from stylecap.recipes.translation.task import TranslationTask
from stylecap.text.special_tokens import END_ID, START_ID
from stylecap.training.task import TrainingTask

NUM_SENTENCES, NUM_PAIRS, NUM_IMAGES, NUM_HELD_OUT = 4000, 100_000, 500, 16
random = np.random.default_rng(0)


class RandomSmolLm(HubModel):
    """A language model with the sizes of SmolLM2-135M, and random weights."""

    def get_directory(self) -> Path:
        if not (directory := get_home_directory() / "language-model").exists():
            config = transformers.LlamaConfig(
                vocab_size=49152,
                tie_word_embeddings=True,
                hidden_size=576,
                intermediate_size=1536,
                num_hidden_layers=30,
                num_attention_heads=9,
                num_key_value_heads=3,
            )
            with torch.random.fork_rng(devices=[]):
                transformers.LlamaForCausalLM(config).save_pretrained(directory)
        return directory


def sample_lengths(count: int, median: int) -> np.ndarray:
    """Return `count` log-normal sentence lengths around `median`."""
    return random.lognormal(np.log(median), 0.4, count).astype(int).clip(2, 50)


def sample_sentences(lengths: np.ndarray, vocabulary_size: int) -> list[list[int]]:
    """Return sentences of `lengths`, with Zipf-distributed ids below `vocabulary_size`."""
    token_ids = 2 + ((vocabulary_size - 2) ** random.random(lengths.sum())).astype(int)
    return [sentence.tolist() for sentence in np.split(token_ids, lengths.cumsum()[:-1])]


def build_image_inputs(num_positions: int, feature_size: int) -> ImageFeatureInputs:
    """Return cached random features of shape (`num_positions`, `feature_size`)."""
    cache = FeatureCache(get_home_directory() / f"features-{num_positions}")
    digests = [*map(compute_digest, range(NUM_IMAGES))]
    for digest in digests:
        cache.store_features(
            digest, random.normal(size=(num_positions, feature_size)).astype(np.float16)
        )
    return ImageFeatureInputs(
        cache, store_array(random.choice(digests, NUM_SENTENCES).astype(bytes))
    )


def build_keyword_inputs(row_count: int, vocabulary_size: int) -> KeywordPromptInputs:
    """Return `row_count` random prompts, whose tokens are below `vocabulary_size`."""
    keyword_ids = sample_sentences(sample_lengths(row_count, 6), 1000)
    return KeywordPromptInputs(
        RaggedArray.from_rows(keyword_ids),
        RaggedArray.from_rows([[95] * len(row) for row in keyword_ids]),
        RaggedArray.from_rows(sample_sentences(np.ones(1000, int), vocabulary_size)),
        START_ID,
    )


def build_caption_task(
    name: str,
    preset: str,
    spec: TaggerSpec | DecoderSpec,
    inputs: DecoderInputs,
    vocabulary_size: int,
    num_styles: int,
) -> CaptionTask:
    """Return the task `name`, which trains `spec` on `inputs` with the config of `preset`."""
    config = DlnSettings(out=get_home_directory(), preset=preset).captioning
    is_tagger = isinstance(spec, TaggerSpec)
    splits = {
        f"domain-{start}": RowSplit(
            start, start + NUM_SENTENCES - NUM_HELD_OUT, start + NUM_SENTENCES
        )
        for start in range(0, (1 + num_styles) * NUM_SENTENCES, NUM_SENTENCES)
    }
    lengths = sample_lengths(len(splits) * NUM_SENTENCES, 7 if is_tagger else 14)
    sentences = sample_sentences(lengths, vocabulary_size)
    targets = RaggedArray.from_rows([[START_ID, *sentence, END_ID] for sentence in sentences])
    training_config = config.tagger if is_tagger else config.decoder
    return CaptionTask(
        name, training_config, 0, "auto", spec, inputs, targets, splits, config.lambda_
    )


def build_translation_task(name: str, preset: str, **overrides: object) -> TranslationTask:
    """Return the task `name` of `preset`, with `overrides` of the section `translator`."""
    overrides["head_start"] = 0
    settings = NmtSettings(out=get_home_directory(), preset=preset, translator=overrides)
    config, vocabulary_size = settings.translator, settings.corpus.vocabulary_size
    lengths = sample_lengths(NUM_PAIRS, 13)[:, None] + [1, 0] * random.integers(
        -1, 4, (NUM_PAIRS, 1)
    )
    pairs = TokenizedPairs(
        (RaggedArray.from_rows(sample_sentences(lengths.ravel(), vocabulary_size)),)
    )
    sampler = BucketBatchSampler.from_lengths(
        np.arange(NUM_PAIRS),
        lengths,
        config.micro_batch_size,
        in_tokens=config.batch_unit == "tokens",
    )
    dataset = TranslationDataset(
        pairs,
        sampler,
        pairs,
        store_array(np.arange(NUM_HELD_OUT)),
        store_array(np.ones(vocabulary_size)),
    )
    spec = Seq2SeqSpec(
        network="transformer" if settings.model_type == "transformer" else "lstm",
        source_vocabulary_size=vocabulary_size,
        target_vocabulary_size=vocabulary_size,
        hidden_size=config.hidden_size,
        num_layers=config.num_layers,
    )
    return TranslationTask(name, config, 0, "auto", spec, dataset)


def iterate_tasks() -> Iterator[TrainingTask]:
    """Yield a task for each network that stylecap trains."""
    spec = TaggerSpec(
        num_positions=65, feature_size=387, vocabulary_size=2000, hidden_size=256, max_keywords=14
    )
    yield build_caption_task("tagger", "small", spec, build_image_inputs(65, 387), 2000, 0)
    spec = KeywordDecoderSpec(prompt_token_id=0, vocabulary_size=6000, hidden_size=256)
    inputs = build_keyword_inputs(3 * NUM_SENTENCES, 6000)
    yield build_caption_task("dln small", "small", spec, inputs, 6000, 2)
    language_model = RandomSmolLm(name="random/smol", revision="0" * 40)
    spec = PretrainedDecoderSpec(prompt_token_id=0, language_model=language_model)
    inputs = build_keyword_inputs(3 * NUM_SENTENCES, 49152)
    yield build_caption_task("dln keyword-lm", "keyword-lm", spec, inputs, 49152, 2)
    spec = DlnDecoderSpec(
        sentence_encoder=None,
        image_feature_size=2048,
        sentence_feature_size=384,
        vocabulary_size=6000,
        hidden_size=256,
    )
    embeddings_path = store_array(random.normal(size=(NUM_SENTENCES, 384)).astype(np.float16))
    inputs = replace(build_image_inputs(1, 2048), sentence_embeddings_path=embeddings_path)
    yield build_caption_task("dln paper", "paper", spec, inputs, 6000, 1)

    yield build_translation_task("nmt small", "small")
    yield build_translation_task("nmt base", "base")
    yield (translator := build_translation_task("nmt paper", "paper"))
    yield build_translation_task(
        "nmt paper, 32,000 tokens", "paper", batch=32000, batch_unit="tokens", micro_batches=1
    )

    captioner = build_caption_task(
        "", "paper", spec.model_copy(update={"hidden_size": 512}), inputs, 6000, 0
    )
    autoencoder = replace(
        translator, spec=translator.spec.model_copy(update={"network": "autoencoder"})
    )
    config = PivotSettings(out=get_home_directory(), preset="paper").joint
    word_ids_path = store_array(np.tile(np.arange(3, 3000), (2, 1)))
    parts = captioner, translator, autoencoder
    yield JointTask(
        "pivot paper", config, 0, "auto", *parts, store_weights({}), word_ids_path, word_ids_path
    )
