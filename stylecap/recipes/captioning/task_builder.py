"""The construction of a captioner's tokenizer and training tasks from its `TrainingData`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stylecap.artifacts.hub import HubModel, resolve_pretrained_model
from stylecap.artifacts.specs import (
    DecoderSpec,
    DlnDecoderSpec,
    KeywordDecoderSpec,
    PretrainedDecoderSpec,
    TaggerSpec,
)
from stylecap.config import CaptionerSettings
from stylecap.data.arrays import RaggedArray, load_mmap_array, store_array
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.recipes.captioning.domains import (
    Domain,
    compute_row_splits,
    filter_sentences_with_keywords,
    list_sentences,
)
from stylecap.recipes.captioning.format_1 import check_no_keyword_decoder_checkpoint
from stylecap.recipes.captioning.style_dataset import StyleDataset
from stylecap.recipes.captioning.task import (
    CaptionTask,
    DecoderInputs,
    ImageFeatureInputs,
    KeywordPromptInputs,
)
from stylecap.recipes.captioning.training_data import TrainingData
from stylecap.recipes.feature_extraction import encode_sentences, get_feature_cache
from stylecap.recipes.pretrained_tokenizer import load_pretrained_tokenizer, read_token_id
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.special_tokens import END_ID, START_ID
from stylecap.text.tokenizer import Tokenizer, TokenizerConfig
from stylecap.text.tokenizer_training import train_subword_tokenizer, train_word_tokenizer
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

MAX_LENGTH_QUANTILE = 0.999


@dataclass(frozen=True)
class PreparedCaptioner:
    """Everything of a captioner except its weights, and the tasks that train those."""

    settings: CaptionerSettings
    data: TrainingData
    tokenizer: Tokenizer
    tagger_task: CaptionTask | None
    """None if the decoder reads image features directly."""
    decoder_task: CaptionTask


def build_training_tasks(
    settings: CaptionerSettings,
    data: TrainingData,
    runner: TaskRunner,
    tokenizer: Tokenizer | None = None,
) -> PreparedCaptioner:
    """Return the tasks that train a captioner of `settings.model_type` on `data`.

    `tokenizer` is that of a decoder whose training continues. By default a new one is made.
    """
    config, text = settings.captioning, data.text
    tokenizer_config = TokenizerConfig(language=config.language)
    if settings.model_type == "keyword_lm":
        language_model = resolve_pretrained_model(config.decoder.language_model)
        tokenizer = tokenizer or load_pretrained_tokenizer(language_model, config.language)
        pretrained_spec = PretrainedDecoderSpec(
            prompt_token_id=read_token_id(language_model, "bos_token_id", tokenizer.end_id),
            language_model=language_model,
        )
        decoder_task = build_keyword_decoder_task(settings, text, tokenizer, pretrained_spec)
    elif settings.model_type == "keyword_lstm":
        tokenizer = tokenizer or train_subword_tokenizer(
            text.list_train_texts(), tokenizer_config, config.text.vocabulary_size
        )
        lstm_spec = KeywordDecoderSpec(
            prompt_token_id=tokenizer.start_id,
            vocabulary_size=len(tokenizer),
            hidden_size=config.decoder.hidden_size,
        )
        decoder_task = build_keyword_decoder_task(settings, text, tokenizer, lstm_spec)
    else:
        tokenizer = tokenizer or train_word_tokenizer(
            text.list_train_texts(),
            tokenizer_config,
            config.text.vocabulary_size,
            config.text.min_count,
        )
        decoder_task = _build_dln_decoder_task(settings, data, tokenizer, runner)
    tagger_task = None
    if text.keywords:
        tagger_task = _build_tagger_task(settings, data, text.keywords.vocabulary)
    return PreparedCaptioner(settings, data, tokenizer, tagger_task, decoder_task)


def build_keyword_decoder_task(
    settings: CaptionerSettings,
    text: StyleDataset,
    tokenizer: Tokenizer,
    spec: PretrainedDecoderSpec | KeywordDecoderSpec,
) -> CaptionTask:
    """Return the task in which the decoder `spec` learns to generate `text` from its keywords."""
    assert text.keywords
    if text.full_style_domains:
        check_no_keyword_decoder_checkpoint()
    sequences = [
        text.keywords.get_keyword_sequence(sentence, domain.name)
        for domain in text.domains
        for sentence in domain.sentences
    ]
    word_ids: dict[str, int] = {}
    word_id_rows = [
        [word_ids.setdefault(word, len(word_ids)) for word in sequence.words]
        for sequence in sequences
    ]
    max_keep_percentage = 100 * (1 - settings.captioning.keywords.dropout)
    keep_percentage_rows = [
        [round(max_keep_percentage * probability) for probability in sequence.keep_probabilities]
        for sequence in sequences
    ]
    inputs = KeywordPromptInputs(
        word_ids=RaggedArray.from_rows(word_id_rows),
        keep_percentages=RaggedArray.from_rows(keep_percentage_rows),
        word_tokens=RaggedArray.from_rows(tokenizer.encode(list(word_ids))),
        prompt_token_id=spec.prompt_token_id,
    )
    return _build_decoder_task(settings, text, tokenizer, spec, inputs)


def compute_max_row_length(rows: RaggedArray) -> int:
    """Return the length that only one in a thousand of `rows` exceeds."""
    return int(np.quantile(np.diff(load_mmap_array(rows.offsets_path)), MAX_LENGTH_QUANTILE))


def _build_dln_decoder_task(
    settings: CaptionerSettings, data: TrainingData, tokenizer: Tokenizer, runner: TaskRunner
) -> CaptionTask:
    config = settings.captioning.decoder
    plain, *styles = data.text.domains
    if styles:
        sentence_encoder = HubModel.from_name(config.sentence_encoder)
        style_texts = [sentence.text for sentence in list_sentences(styles)]
        embeddings_path = encode_sentences(style_texts, sentence_encoder, runner)
    else:  # E_T is unused
        sentence_encoder, embeddings_path = None, store_array(np.zeros((1, 1), np.float32))
    _, feature_size = _read_feature_shape(settings, data)
    spec = DlnDecoderSpec(
        sentence_encoder=sentence_encoder,
        use_layer_norm=config.use_layer_norm,
        image_feature_size=feature_size,
        sentence_feature_size=load_mmap_array(embeddings_path).shape[1],
        vocabulary_size=len(tokenizer),
        hidden_size=config.hidden_size,
    )
    cache = get_feature_cache(data.backbone, settings.precision)
    inputs = ImageFeatureInputs(cache, _store_image_digests(plain), embeddings_path)
    task = _build_decoder_task(settings, data.text, tokenizer, spec, inputs)
    return replace(task, initial_weights_path=inputs.store_normalization_statistics())


def _build_decoder_task(
    settings: CaptionerSettings,
    text: StyleDataset,
    tokenizer: Tokenizer,
    spec: DecoderSpec,
    inputs: DecoderInputs,
) -> CaptionTask:
    max_length = settings.captioning.text.max_length
    token_rows = tokenizer.encode([sentence.text for sentence in list_sentences(text.domains)])
    if max_length and (truncated_count := sum(len(row) > max_length for row in token_rows)):
        log.warning(
            "Truncated %d sentences to writing.max_length=%d tokens.", truncated_count, max_length
        )
    targets = [[tokenizer.start_id, *row[:max_length], tokenizer.end_id] for row in token_rows]
    return CaptionTask(
        name="decoder",
        config=settings.captioning.decoder,
        seed=settings.seed,
        precision=settings.precision,
        spec=spec,
        inputs=inputs,
        targets=RaggedArray.from_rows(targets),
        splits=compute_row_splits(text.domains),
        lambda_=settings.captioning.lambda_ if text.plain_domain.train else 0,
    )


def _build_tagger_task(
    settings: CaptionerSettings, data: TrainingData, vocabulary: KeywordVocabulary
) -> CaptionTask:
    skipped = SkipCounts()
    captions = filter_sentences_with_keywords(data.image_captions, set(vocabulary.forms), skipped)
    log_skip_counts("the tagger's captions", skipped)
    targets = RaggedArray.from_rows(
        [[START_ID, *vocabulary.encode(caption.words), END_ID] for caption in captions.sentences]
    )
    num_positions, feature_size = _read_feature_shape(settings, data)
    spec = TaggerSpec(
        num_positions=num_positions,
        feature_size=feature_size,
        vocabulary_size=len(vocabulary),
        hidden_size=settings.captioning.tagger.hidden_size,
        max_keywords=compute_max_row_length(targets),
    )
    cache = get_feature_cache(data.backbone, settings.precision)
    return CaptionTask(
        name="tagger",
        config=settings.captioning.tagger,
        seed=settings.seed,
        precision=settings.precision,
        spec=spec,
        inputs=ImageFeatureInputs(cache, _store_image_digests(captions)),
        targets=targets,
        splits=compute_row_splits([captions]),
        lambda_=1.0,
    )


def _read_feature_shape(settings: CaptionerSettings, data: TrainingData) -> tuple[int, int]:
    """Return the shape (num_positions, feature_size) of one image's cached features."""
    cache = get_feature_cache(data.backbone, settings.precision)
    _, num_positions, feature_size = cache.load([data.image_captions.train[0].image_digest]).shape
    return num_positions, feature_size


def _store_image_digests(captions: Domain) -> Path:
    digests = [caption.image_digest for caption in captions.sentences]
    return store_array(np.array(digests, dtype=bytes))
