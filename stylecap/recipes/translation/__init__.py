"""The recipe that trains a translator from a parallel corpus."""

import logging
from dataclasses import dataclass
from pathlib import Path

from stylecap.artifacts.model import TranslatorArtifact
from stylecap.artifacts.serialization import save_model
from stylecap.artifacts.specs import Seq2SeqSpec
from stylecap.config import NmtSettings
from stylecap.inference.translator import Translator
from stylecap.recipes.translation import format_1
from stylecap.recipes.translation.corpus import ParallelCorpus, prepare_corpus, read_shards
from stylecap.recipes.translation.task import TranslationTask
from stylecap.recipes.translation.tokenization import load_or_train_tokenizers
from stylecap.training.task import Budget, TaskRunner, load_weights_with_prefix

log = logging.getLogger(__name__)

LOGGED_EXAMPLE_COUNT = 8


@dataclass(frozen=True)
class PreparedTranslation:
    """The inputs of `train_translator` for one run."""

    corpus: ParallelCorpus
    task: TranslationTask
    budget: Budget


def prepare(settings: NmtSettings, runner: TaskRunner) -> PreparedTranslation:
    """Tokenize the corpus of `settings` on `runner`, and build its training task."""
    budget = Budget(settings.steps, settings.get_budget_seconds())
    if format_1.has_unfinished_checkpoints() and (shards := read_shards(settings)):
        tokenizers = load_or_train_tokenizers(shards, settings, preserve_target_spacing=False)
        corpus = prepare_corpus(settings, runner, tokenizers)
        task = build_translation_task(settings, corpus)
        if format_1.mark_resumable_checkpoint(task, budget):
            return PreparedTranslation(corpus, task, budget)
        log.info("No checkpoint of the previous version matches. Preparing the corpus again.")
    corpus = prepare_corpus(settings, runner)
    return PreparedTranslation(corpus, build_translation_task(settings, corpus), budget)


def train(settings: NmtSettings, runner: TaskRunner) -> Path:
    """Train a translator on `runner`, log example translations, and return `settings.out`."""
    prepared = prepare(settings, runner)
    model = train_translator(prepared.task, prepared.corpus, settings, prepared.budget, runner)
    save_model(model, settings.out)

    examples = prepared.corpus.examples[:LOGGED_EXAMPLE_COUNT]
    translator = Translator(model, settings.precision)
    translations = translator.translate(source for source, _ in examples)
    table_rows = [
        {"source": source, "reference": reference, "translation": translation}
        for (source, reference), translation in zip(examples, translations, strict=True)
    ]
    runner.log_table("translations", table_rows)
    return settings.out


def train_translator(
    task: TranslationTask,
    corpus: ParallelCorpus,
    settings: NmtSettings,
    budget: Budget,
    runner: TaskRunner,
) -> TranslatorArtifact:
    """Run `task` within `budget`, and return its best weights with the tokenizers of `corpus`."""
    return TranslatorArtifact(
        model_type=settings.model_type,
        preset=settings.preset,
        spec=task.spec,
        max_length=settings.corpus.max_length,
        generation=settings.generation,
        settings=settings.to_portable_dict(),
        source_tokenizer=corpus.tokenizers[0],
        target_tokenizer=corpus.tokenizers[1],
        weights=load_weights_with_prefix(runner.train(task, budget).weights_path, "network."),
    )


def build_translation_task(settings: NmtSettings, corpus: ParallelCorpus) -> TranslationTask:
    """Return the task that trains the network of `settings` on `corpus`."""
    config, is_lstm = settings.translator, settings.model_type == "lstm_seq2seq"
    source_tokenizer, target_tokenizer = corpus.tokenizers
    spec = Seq2SeqSpec(
        network="lstm" if is_lstm else "transformer",
        source_vocabulary_size=len(source_tokenizer),
        target_vocabulary_size=len(target_tokenizer),
        hidden_size=config.hidden_size,
        num_layers=1 if is_lstm else config.num_layers,
    )
    return TranslationTask(
        "translator", config, settings.seed, settings.precision, spec, corpus.dataset
    )
