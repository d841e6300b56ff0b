"""The pivot paper's route: a captioner, a translator and an autoencoder, then joint training."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from stylecap.artifacts.model import CaptionerArtifact, PivotModels, TranslatorArtifact
from stylecap.config import NmtSettings, PivotSettings
from stylecap.data.arrays import store_weights
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.inference.loading import build_captioner
from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory
from stylecap.recipes import translation
from stylecap.recipes.captioning.calibration import SAMPLE_CAPTION_COUNT
from stylecap.recipes.captioning.export import build_captioner_artifact
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.captioning.task_builder import PreparedCaptioner, build_training_tasks
from stylecap.recipes.captioning.training_data import build_training_data
from stylecap.recipes.feature_extraction import get_feature_cache
from stylecap.recipes.pivot.inputs import load_pivot_images, load_target_text
from stylecap.recipes.pivot.joint_task import JointTask, store_shared_word_ids
from stylecap.recipes.pivot.pretrained_models import PretrainedModels, load_pretrained_models
from stylecap.recipes.translation.corpus import ParallelCorpus, prepare_corpus
from stylecap.recipes.translation.task import TranslationTask
from stylecap.training.task import Budget, TaskRunner, load_weights_with_prefix

# The prefixes of the two networks' parameter names in `JointLoss`.
_TRANSLATOR_PREFIX, _AUTOENCODER_PREFIX = "translator.network.", "autoencoder.network."


@dataclass(frozen=True)
class PreparedSeq2Seq:
    """The training task of the translator or the autoencoder, with its settings and corpus."""

    settings: NmtSettings
    corpus: ParallelCorpus
    task: TranslationTask

    def train(self, budget: Budget, runner: TaskRunner) -> TranslatorArtifact:
        """Return the model that `task` trains within `budget`."""
        return translation.train_translator(self.task, self.corpus, self.settings, budget, runner)


@dataclass(frozen=True)
class JointRoute:
    """The tasks of the three models, and the `pretrained` models that replace any of them."""

    settings: PivotSettings
    pretrained: PretrainedModels
    captioner: PreparedCaptioner
    translator: PreparedSeq2Seq
    autoencoder: PreparedSeq2Seq

    def train(self, runner: TaskRunner) -> CaptionerArtifact:
        """Train each model that is not pretrained, then all three jointly; return the pipeline."""
        budgets = _allocate_budgets(self.settings, self.pretrained)
        captioner, translator, autoencoder = self.pretrained
        if not captioner:
            result = runner.train(self.captioner.decoder_task, budgets["decoder"])
            captioner = build_captioner_artifact(self.captioner, result.weights_path)
        translator = translator or self.translator.train(budgets["nmt"], runner)
        autoencoder = autoencoder or self.autoencoder.train(budgets["autoencoding"], runner)

        joint_task = self._build_joint_task(captioner, translator, autoencoder)
        weights_path = runner.train(joint_task, budgets["joint"]).weights_path
        pivot = PivotModels(
            replace(
                translator,
                weights=load_weights_with_prefix(weights_path, _TRANSLATOR_PREFIX),
                generation=self.settings.nmt_generation,
            ),
            replace(
                autoencoder, weights=load_weights_with_prefix(weights_path, _AUTOENCODER_PREFIX)
            ),
        )
        captioner = build_captioner_artifact(
            self.captioner, weights_path, decoder_prefix="captioner.decoder."
        )
        pipeline = replace(captioner, pivot=pivot)
        self._log_sample_captions(pipeline, runner)
        return pipeline

    def _build_joint_task(
        self,
        captioner: CaptionerArtifact,
        translator: TranslatorArtifact,
        autoencoder: TranslatorArtifact,
    ) -> JointTask:
        weights_by_prefix = {
            "captioner.": captioner.weights,
            _TRANSLATOR_PREFIX: translator.weights,
            _AUTOENCODER_PREFIX: autoencoder.weights,
        }
        initial_weights = {
            prefix + name: tensor.numpy()
            for prefix, weights in weights_by_prefix.items()
            for name, tensor in weights.items()
        }
        settings, batch_size = self.settings, self.settings.joint.micro_batch_size
        return JointTask(
            name="joint",
            config=settings.joint,
            seed=settings.seed,
            precision=settings.precision,
            captioner=_build_subtask(self.captioner.decoder_task, settings),
            translator=_build_subtask(self.translator.task.with_batch_size(batch_size), settings),
            autoencoder=_build_subtask(self.autoencoder.task.with_batch_size(batch_size), settings),
            initial_weights_path=store_weights(initial_weights),
            pivot_words_path=store_shared_word_ids(
                translator.source_tokenizer, captioner.tokenizer
            ),
            target_words_path=store_shared_word_ids(
                translator.target_tokenizer, autoencoder.target_tokenizer
            ),
        )

    def _log_sample_captions(self, pipeline: CaptionerArtifact, runner: TaskRunner) -> None:
        images = self.captioner.data.images.valid[:SAMPLE_CAPTION_COUNT]
        cache = get_feature_cache(pipeline.backbone, self.settings.precision)
        features = torch.from_numpy(cache.load(image.digest for image in images))
        captions = build_captioner(pipeline, self.settings.precision).caption_features(features)
        rows = [
            {"photo": image.path.name, "pivot": caption.pivot, "plain": str(caption)}
            for image, caption in zip(images, captions, strict=True)
        ]
        runner.log_table("captions", rows)


def prepare_joint_route(settings: PivotSettings, runner: TaskRunner) -> JointRoute:
    """Read, validate and cache the inputs that `settings` names, and build the three tasks."""
    assert settings.text
    pretrained, images = load_pretrained_models(settings), load_pivot_images(settings)
    text_path = _store_sentences(load_target_text(settings.text, images, settings).sentences)
    translator = _prepare_seq2seq(
        "nmt", settings.get_translator_settings(), pretrained.translator, runner
    )
    autoencoder = _prepare_seq2seq(
        "autoencoding", settings.get_autoencoder_settings(text_path), pretrained.autoencoder, runner
    )

    base = pretrained.captioner
    backbone = base.backbone if base else resolve_backbone_spec(settings.captioning.backbone)
    data = build_training_data(settings, images, [], backbone, runner)
    captioner = build_training_tasks(settings, data, runner, base.tokenizer if base else None)
    if base:
        decoder_task = replace(captioner.decoder_task, spec=base.decoder)
        captioner = replace(captioner, decoder_task=decoder_task)
    return JointRoute(settings, pretrained, captioner, translator, autoencoder)


def _prepare_seq2seq(
    task_name: str, settings: NmtSettings, pretrained: TranslatorArtifact | None, runner: TaskRunner
) -> PreparedSeq2Seq:
    tokenizers = (pretrained.source_tokenizer, pretrained.target_tokenizer) if pretrained else None
    corpus = prepare_corpus(settings, runner, tokenizers)
    task = replace(translation.build_translation_task(settings, corpus), name=task_name)
    if task_name == "autoencoding":
        task = replace(task, spec=task.spec.model_copy(update={"network": "autoencoder"}))
    return PreparedSeq2Seq(settings, corpus, task)


def _allocate_budgets(settings: PivotSettings, pretrained: PretrainedModels) -> dict[str, Budget]:
    """Return each stage's budget, by name. The others share the time of a replaced stage."""
    replacements = {
        "decoder": pretrained.captioner,
        "nmt": pretrained.translator,
        "autoencoding": pretrained.autoencoder,
    }
    fractions = {
        name: fraction for name, fraction in settings.time_fractions if not replacements.get(name)
    }
    total = sum(fractions.values())
    return {
        name: Budget(settings.steps, settings.get_budget_seconds(fraction / total))
        for name, fraction in fractions.items()
    }


def _build_subtask[Task: (CaptionTask, TranslationTask)](
    task: Task, settings: PivotSettings
) -> Task:
    """Return `task` with the batch size and dropout of joint training."""
    overrides = {
        "micro_batch_size": settings.joint.micro_batch_size,
        "dropout": settings.joint.dropout,
        "embedding_init_pairs": 0,
    }
    applicable = {name: value for name, value in overrides.items() if hasattr(task.config, name)}
    # With the same seed, it would repeat the batches of its separate training.
    return replace(task, config=task.config.model_copy(update=applicable), seed=task.seed + 1)


def _store_sentences(sentences: list[str]) -> Path:
    """Return the path of a cached file that has one of `sentences` on each line."""
    content = "\n".join(sentence.replace("\n", " ") for sentence in sentences).encode()
    path = get_home_directory() / "pairs" / f"text-{compute_digest(sentences)}.txt"
    return load_or_compute(path, lambda temporary_path: temporary_path.write_bytes(content))
