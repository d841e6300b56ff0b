"""The training of the rewriter, once for all styles. docs/design.md has the method."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from random import Random

from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import TrainingConfig, merge_settings
from stylecap.config.captioner import DecoderConfig
from stylecap.config.training import FewStepConfig
from stylecap.inference.rewriter_prompt import join_descriptions, scale_gains
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.export import build_style_adapters
from stylecap.recipes.captioning.fluent.styles.gains import (
    GAIN_STEPS,
    build_gain_task,
)
from stylecap.recipes.captioning.fluent.styles.rows import Row, RowBuilder
from stylecap.recipes.captioning.fluent.styles.style_model import DECODER_PREFIX, StyleModel
from stylecap.recipes.captioning.fluent.styles.task import StoredRows, StyleModelTask, TrainedPart
from stylecap.training.task import Budget, TaskRunner, load_weights_with_prefix

SHARED_NORM_VOICES, SHARED_NORM_STEPS, SHARED_NORM_LEARNING_RATE = 64, 20, 0.02
SENTENCES_PER_ROW, REWRITES_PER_ROW = 12, 4
VALID_ROW_COUNT = 12
DESCRIPTION_PROBABILITY = 0.35
WEIGHT_JITTER = 0.15


@dataclass(frozen=True)
class Rewrite:
    """The caption `plain`, and its `text` in voices that have the `strengths`, by name."""

    plain: str
    text: str
    strengths: dict[str, float]


@dataclass(frozen=True)
class Voice:
    """A corpus, and examples of plain captions that were rewritten in its style."""

    domain: Domain
    description: str
    rewrites: list[Rewrite]


def train_shared_norms(
    style_model: StyleModel, voices: Sequence[Voice], runner: TaskRunner
) -> StyleModel:
    """Return `style_model` with norms for all `voices`, so that gains hold only what differs."""
    builder = RowBuilder(style_model.spec, style_model.tokenizer)
    texts = [
        sentence.text
        for voice in voices[:SHARED_NORM_VOICES]
        for sentence in voice.domain.train[:24]
    ]
    Random(0).shuffle(texts)
    groups = list(batched(texts, SENTENCES_PER_ROW))[: SHARED_NORM_STEPS + 1]
    rows = [builder.pack_examples(builder.encode_corpus(group), {}) for group in groups]
    config = FewStepConfig(
        learning_rate=SHARED_NORM_LEARNING_RATE, micro_batch_size=1, micro_batches_per_step=1
    )
    task = _build_task("norms", config, style_model, ".plain", rows[1:], rows[:1], 0)
    return _train_part(style_model, task, SHARED_NORM_STEPS, runner)


def train_voice_gains(
    style_model: StyleModel, voices: Sequence[Voice], config: DecoderConfig, runner: TaskRunner
) -> dict[str, Tensor]:
    """Return the stacked offsets of `voices`, which are learned as `add-style` learns them."""
    task = build_gain_task(style_model, [voice.domain for voice in voices], config)
    return dict(_train_part(replace(style_model, weights={}), task, GAIN_STEPS, runner).weights)


def train_rewriter(
    style_model: StyleModel,
    voices: Sequence[Voice],
    offsets: dict[str, Tensor],
    config: TrainingConfig,
    lora_rank: int,
    epochs: float,
    runner: TaskRunner,
) -> StyleModel:
    """Return `style_model` with LoRA adapters that write the rewrites of `voices`.

    The `offsets` of `voices` stay frozen, so the adapters learn to read a style from such gains.
    """
    spec = style_model.spec.model_copy(update={"lora_rank": lora_rank})
    style_model = replace(style_model, spec=spec)
    builder, random = RowBuilder(style_model.spec, style_model.tokenizer), Random(0)
    indices = {voice.domain.name: index for index, voice in enumerate(voices)}
    rewrites_by_strengths = defaultdict(list)
    for rewrite in (rewrite for voice in voices for rewrite in voice.rewrites):
        rewrites_by_strengths[tuple(rewrite.strengths.items())].append(rewrite)

    def build_row(rewrites: Sequence[Rewrite]) -> Row:
        strengths = {indices[name]: value for name, value in rewrites[0].strengths.items()}
        weights = {
            index: scale * random.uniform(1 - WEIGHT_JITTER, 1 + WEIGHT_JITTER)
            for index, scale in zip(strengths, scale_gains([*strengths.values()]), strict=True)
        }
        descriptions = [
            voices[index].description
            for index in strengths
            if random.random() < DESCRIPTION_PROBABILITY
        ]
        examples = [builder.encode_rewrite(rewrite.plain, rewrite.text) for rewrite in rewrites]
        return builder.pack_examples(examples, weights, join_descriptions(descriptions))

    groups = [
        group
        for rewrites in rewrites_by_strengths.values()
        for group in batched(rewrites, REWRITES_PER_ROW)
    ]
    random.shuffle(groups)
    valid_groups, groups = groups[:VALID_ROW_COUNT], groups[VALID_ROW_COUNT:]
    rows = [
        build_row(group)
        for _ in range(math.ceil(epochs))
        for group in random.sample(groups, len(groups))
    ]
    initial_model = replace(style_model, weights={**style_model.weights, **offsets})
    valid_rows = list(map(build_row, valid_groups))
    task = _build_task("rewriter", config, initial_model, ".lora_", rows, valid_rows, len(voices))
    rows_per_step = config.micro_batch_size * config.micro_batches_per_step
    return _train_part(style_model, task, math.ceil(epochs * len(groups) / rows_per_step), runner)


def replace_style_model(
    model: CaptionerArtifact,
    style_model: StyleModel,
    voices: Sequence[Voice],
    offsets: dict[str, Tensor],
    voice_names_by_style: Mapping[str, str],
) -> CaptionerArtifact:
    """Return `model` with `style_model`, and with some of `voices` as its only styles."""
    adapters = build_style_adapters([voice.domain for voice in voices], offsets)
    styles_by_voice = {
        adapter.name: replace(adapter, description=voice.description)
        for adapter, voice in zip(adapters, voices, strict=True)
    }
    weights = {
        name: tensor
        for name, tensor in model.weights.items()
        if not name.startswith(DECODER_PREFIX)
    }
    for name, tensor in style_model.get_artifact_weights().items():
        weights[name] = tensor.half() if ".lora_" in name else tensor
    return replace(
        model,
        decoder=style_model.spec,
        tokenizer=style_model.tokenizer,
        weights=weights,
        settings=merge_settings(
            model.settings, {"decoder.language_model": style_model.spec.language_model.name}
        ),
        styles=[],
    ).with_styles(
        [
            replace(styles_by_voice[voice], name=name)
            for name, voice in voice_names_by_style.items()
            if voice in styles_by_voice
        ]
    )


def _build_task(
    name: str,
    config: TrainingConfig,
    style_model: StyleModel,
    part: TrainedPart,
    train_rows: Sequence[Row],
    valid_rows: Sequence[Row],
    num_styles: int,
) -> StyleModelTask:
    return StyleModelTask(
        name=name,
        config=config,
        seed=0,
        precision="auto",
        spec=style_model.spec,
        initial_weights_path=style_model.store_weights(),
        trained_part=part,
        train_rows=StoredRows.from_rows(train_rows, num_styles),
        valid_rows=StoredRows.from_rows(valid_rows, num_styles),
        rewrite_weight=float(train_rows[0].is_rewrite),
    )


def _train_part(
    style_model: StyleModel, task: StyleModelTask, steps: int, runner: TaskRunner
) -> StyleModel:
    """Return `style_model` with the parameters that `task` trains added to its weights."""
    weights = load_weights_with_prefix(
        runner.train(task, Budget(steps)).weights_path, DECODER_PREFIX
    )
    trained = {name: tensor for name, tensor in weights.items() if task.trained_part in name}
    return replace(style_model, weights={**style_model.weights, **trained})
