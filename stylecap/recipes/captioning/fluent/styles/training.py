"""New styles for a `fluent` captioner: their gains, and sample captions in each."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import CaptionerSettings
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.inference.loading import build_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.calibration import SampleCaptions
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.export import build_style_adapters
from stylecap.recipes.captioning.fluent.styles.gains import GAIN_STEPS, build_gain_task
from stylecap.recipes.captioning.fluent.styles.sentences import select_voice_sentences
from stylecap.recipes.captioning.fluent.styles.style_model import DECODER_PREFIX, StyleModel
from stylecap.recipes.captioning.style_report import log_ineffective_style
from stylecap.training.task import Budget, TaskRunner, load_weights_with_prefix, transpose_columns

log = logging.getLogger(__name__)

SAMPLE_CAPTION_COUNT = 6
MIN_IMPROVEMENT = 0.02  # in nats per token


@dataclass(frozen=True)
class GainTraining:
    """The training that adds a style for each of `domains` to `base_model`."""

    settings: CaptionerSettings
    base_model: CaptionerArtifact
    domains: Sequence[Domain]
    budget_seconds: float | None

    def train(self, runner: TaskRunner) -> tuple[CaptionerArtifact, SampleCaptions]:
        """Return the model with the new styles, and sample captions in each."""
        settings, config = self.settings, self.settings.captioning
        task = build_gain_task(
            StyleModel.from_artifact(self.base_model),
            self.domains,
            config.decoder,
            seed=settings.seed,
            precision=settings.precision,
            lambda_=config.lambda_,
            plain_captions=self.base_model.sample_captions,
        )
        if (settings.steps or 0) > GAIN_STEPS and not config.decoder.steps:
            log.info("A style takes %d steps, unless decoder.steps is set.", GAIN_STEPS)
        budget = Budget(min(settings.steps or GAIN_STEPS, GAIN_STEPS), self.budget_seconds)
        result = runner.train(task, budget)
        for domain in self.domains:
            if result.metrics.get(f"valid/improvement/{domain.name}", math.inf) < MIN_IMPROVEMENT:
                log_ineffective_style(domain.name, "its gains do not predict its held-out text")
        weights = load_weights_with_prefix(result.weights_path, DECODER_PREFIX)
        strengths = config.calibration.fixed_strengths
        model = self.base_model.with_styles(
            [
                replace(
                    style, description=config.description, strength=strengths.get(style.name, 1)
                )
                for style in build_style_adapters(self.domains, weights)
            ]
        )
        samples = self._generate_samples(model)
        runner.log_table("captions", transpose_columns(samples))
        return model, samples

    def _generate_samples(self, model: CaptionerArtifact) -> SampleCaptions:
        captioner = build_captioner(model, self.settings.precision)
        plain_captions = list(model.sample_captions[:SAMPLE_CAPTION_COUNT])
        samples: SampleCaptions = {PLAIN: plain_captions}
        for domain in self.domains:
            samples[domain.name] = list(map(str, captioner.restyle(plain_captions, domain.name)))
        return samples


def select_style_domains(
    corpora: Sequence[StyleCorpus], settings: CaptionerSettings
) -> list[Domain]:
    """Return the sentences of each of `corpora` that `settings` trains and validates on."""
    config = settings.captioning.text
    counts = config.max_candidate_sentences, config.max_sentences, config.max_validation_sentences
    return [
        select_voice_sentences(corpus, settings.captioning.language, *counts) for corpus in corpora
    ]
