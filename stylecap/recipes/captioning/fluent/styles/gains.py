"""The task that learns each style's gains, as a language model of its corpus."""

import math
from collections.abc import Sequence
from itertools import batched, cycle, islice
from random import Random

from stylecap.config import Precision
from stylecap.config.captioner import DecoderConfig
from stylecap.config.training import FewStepConfig
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.fluent.styles.rows import Row, RowBuilder
from stylecap.recipes.captioning.fluent.styles.style_model import StyleModel
from stylecap.recipes.captioning.fluent.styles.task import StoredRows, StyleModelTask

GAIN_STEPS = 6
"""The rewriter was trained on gains of this many steps. A larger corpus makes each step larger."""
RECONSTRUCTIONS_PER_STEP = 4
MIN_SENTENCES_PER_STEP = 4


def build_gain_task(
    style_model: StyleModel,
    domains: Sequence[Domain],
    config: DecoderConfig,
    *,
    seed: int = 0,
    precision: Precision = "auto",
    lambda_: float = 0,
    plain_captions: Sequence[str] = (),
) -> StyleModelTask:
    """Return the task that learns one style from each of `domains`, in `GAIN_STEPS` an epoch.

    Reconstructing `plain_captions` has the weight `lambda_` (DLN, Eq. 16). Every step has rows of
    every style, so that Adam's momentum never moves a style without its gradient.
    """
    builder = RowBuilder(style_model.spec, style_model.tokenizer)
    rows_by_step: list[list[Row]] = [[] for _ in range(GAIN_STEPS)]
    valid_rows = []
    for index, domain in enumerate(domains):
        texts = [sentence.text for sentence in domain.train]
        Random(seed).shuffle(texts)
        step_size = max(MIN_SENTENCES_PER_STEP, math.ceil(len(texts) / GAIN_STEPS))
        examples = cycle(builder.encode_corpus(texts))
        reconstructions = cycle(map(builder.encode_reconstruction, plain_captions))
        for rows in rows_by_step:
            groups = list(batched(islice(examples, step_size), config.micro_batch_size))
            if lambda_ and plain_captions:
                groups.append(tuple(islice(reconstructions, RECONSTRUCTIONS_PER_STEP)))
            rows += [builder.pack_examples(group, {index: 1}) for group in groups]
        valid_examples = builder.encode_corpus([sentence.text for sentence in domain.valid])
        valid_rows += [
            builder.pack_examples(group, {index: 1})
            for group in batched(valid_examples, config.micro_batch_size)
        ]
    return StyleModelTask(
        name="decoder",
        config=FewStepConfig(
            learning_rate=config.learning_rate * config.style_lr_multiplier,
            micro_batch_size=1,
            micro_batches_per_step=len(rows_by_step[0]),
            steps=config.steps,
            max_grad_norm=config.max_grad_norm,
            validation_interval=config.validation_interval,
        ),
        seed=seed,
        precision=precision,
        spec=style_model.spec,
        initial_weights_path=style_model.store_weights(),
        trained_part=".offsets",
        train_rows=StoredRows.from_rows(
            [row for rows in rows_by_step for row in rows], len(domains)
        ),
        valid_rows=StoredRows.from_rows(valid_rows, len(domains)),
        rewrite_weight=lambda_,
        style_names=tuple(domain.name for domain in domains),
    )
