"""The default route: the tagger learns from translated keywords, and the decoder from `text`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import PivotSettings
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.errors import DataError
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.domains import (
    Domain,
    Sentence,
    build_corpus_domain,
    build_plain_domain,
    check_style_corpora,
)
from stylecap.recipes.captioning.recipe import train_captioner
from stylecap.recipes.captioning.stages import compute_epoch_budget
from stylecap.recipes.captioning.style_dataset import build_style_dataset
from stylecap.recipes.captioning.task_builder import build_training_tasks
from stylecap.recipes.captioning.training_data import TrainingData
from stylecap.recipes.image_dataset import cache_image_features
from stylecap.recipes.pivot.caption_translation import CaptionTranslator
from stylecap.recipes.pivot.inputs import load_pivot_images, load_target_text
from stylecap.recipes.pivot.lexicon_builder import (
    LexiconSources,
    build_lexicon,
    read_lexicon_sources,
)
from stylecap.recipes.pivot.mention_prior import (
    MentionRatePrior,
    ShuffledKeywords,
    estimate_mention_rates,
)
from stylecap.recipes.pivot.reordering import build_reordering_task, reorder_keywords
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.words import lemmatize_word
from stylecap.training.task import TaskRunner

LOGGED_CAPTION_COUNT = 200


@dataclass(frozen=True)
class KeywordRoute:
    """The inputs of the route. The tagger's task is built only after the reordering model's."""

    settings: PivotSettings
    data: TrainingData
    """Its `image_captions` are those that `translator` wrote, and are empty without one."""
    lexicon_sources: LexiconSources | None

    def train(self, runner: TaskRunner) -> CaptionerArtifact:
        """Train the reordering model, if there is a lexicon, and then the captioner."""
        settings, data = self.settings, self.data
        budget_seconds = settings.get_budget_seconds()
        if self.lexicon_sources:
            data, reordering_seconds = _add_lexicon_captions(
                data, self.lexicon_sources, settings, runner
            )
            if budget_seconds:
                budget_seconds *= 1 - settings.lexicon.time_fraction
                budget_seconds -= reordering_seconds
        return train_captioner(build_training_tasks(settings, data, runner), budget_seconds, runner)


def prepare_keyword_route(settings: PivotSettings, runner: TaskRunner) -> KeywordRoute:
    """Read and validate the inputs that `settings` names, then cache features and translations."""
    _, target_language = languages = settings.parallel_data.language_pair
    options = ReadOptions(settings.encoding, settings.text_column)
    corpora = load_style_corpora(settings.data.styles, target_language, options)
    images = load_pivot_images(settings)
    target_text = settings.text and load_target_text(settings.text, images, settings)
    check_style_corpora(corpora, target_language, target_text.sentences if target_text else [])
    translator = settings.translator and CaptionTranslator.from_path(settings.translator, languages)
    lexicon_sources = None
    if settings.has_lexicon:
        lexicon_sources = read_lexicon_sources(settings, images.list_train_captions())

    backbone = resolve_backbone_spec(settings.captioning.backbone)
    images = cache_image_features(images, backbone, settings, runner)
    translations = Domain(PLAIN, [], [])
    if translator:
        translated_images = translator.translate_dataset(images, runner)
        translations = build_plain_domain(translated_images, target_language)
    plain = build_corpus_domain(target_text, target_language) if target_text else translations
    text = build_style_dataset(plain, corpora, settings)
    return KeywordRoute(
        settings, TrainingData(images, backbone, translations, text), lexicon_sources
    )


def _add_lexicon_captions(
    data: TrainingData, sources: LexiconSources, settings: PivotSettings, runner: TaskRunner
) -> tuple[TrainingData, float]:
    """Add the source captions to `data.image_captions`, as target-language keyword sequences.

    Returns the new data, whose vocabulary has the tagger's logit bias, and the seconds that the
    reordering model took from the budget.
    """
    assert data.text.keywords
    vocabulary, plain = data.text.keywords.vocabulary, data.text.plain_domain
    source_captions = build_plain_domain(data.images, settings.parallel_data.language_pair[0])
    sentences = source_captions.sentences
    sequences = _translate_keywords(sentences, sources, plain, vocabulary, settings, runner)
    sequences, prior = _augment_keywords(sequences, sentences, plain, vocabulary, settings)

    task = build_reordering_task(plain, vocabulary, settings)
    run_seconds = settings.get_budget_seconds()
    budget = compute_epoch_budget(task, settings.reordering, settings.steps, run_seconds)
    result = runner.train(task, budget)
    ordered_keywords = reorder_keywords(sequences, vocabulary, task, result.weights_path, runner)
    captions = [
        replace(sentence, words=keywords)
        for sentence, keywords in zip(sentences, ordered_keywords, strict=True)
    ]
    rows = [
        {"caption": caption.text, "outline": " ".join(caption.words)}
        for caption in captions[:LOGGED_CAPTION_COUNT]
    ]
    runner.log_table("outlines", rows)

    train_count = len(source_captions.train)
    image_captions = Domain(
        PLAIN,
        data.image_captions.train + captions[:train_count],
        data.image_captions.valid + captions[train_count:],
    )
    logit_bias = prior.compute_logit_bias(_list_lemma_ids(image_captions.train, vocabulary))
    vocabulary = vocabulary.with_logit_bias(logit_bias * settings.lexicon.logit_bias_scale)
    text = data.text.with_keyword_vocabulary(vocabulary)
    return replace(data, image_captions=image_captions, text=text), budget.get_seconds_spent(result)


def _translate_keywords(
    captions: Sequence[Sentence],
    sources: LexiconSources,
    plain: Domain,
    vocabulary: KeywordVocabulary,
    settings: PivotSettings,
    runner: TaskRunner,
) -> list[ShuffledKeywords]:
    """Translate `captions` word by word into the `vocabulary` of the target-language `plain`."""
    source_language, target_language = settings.parallel_data.language_pair
    caption_lemmas = [
        [lemmatize_word(word, source_language) for word in caption.words] for caption in captions
    ]
    ids_by_lemma = {
        lemmatize_word(keyword, target_language): vocabulary.lemma_ids[vocabulary.ids[keyword]]
        for keyword in vocabulary.forms
    }
    keyword_counts = Counter(
        lemmatize_word(word, target_language)
        for sentence in plain.train
        for word in sentence.words
        if word in vocabulary.forms
    )
    lexicon = build_lexicon(sources, caption_lemmas, keyword_counts, settings, runner)
    sequences = [
        tuple(ids_by_lemma[lemma] for lemma in lexicon.translate_words(lemmas))
        for lemmas in caption_lemmas
    ]
    if (translated_count := sum(map(bool, sequences))) < len(sequences) / 2:
        raise DataError(
            f"only {translated_count} of {len(sequences)} captions have a word that the lexicon "
            "translates into a word of `text`. Give more sentence pairs or a `dictionary`, and "
            "check that no two files are swapped."
        )
    return sequences


def _augment_keywords(
    sequences: Sequence[ShuffledKeywords],
    captions: Sequence[Sentence],
    plain: Domain,
    vocabulary: KeywordVocabulary,
    settings: PivotSettings,
) -> tuple[list[ShuffledKeywords], MentionRatePrior]:
    """Return the `sequences` of `captions` at the mention rates of `plain`, and that prior."""
    sequences_by_image = defaultdict(list)
    for sequence, caption in zip(sequences, captions, strict=True):
        sequences_by_image[caption.image_digest].append(sequence)
    prior = estimate_mention_rates(
        list(sequences_by_image.values()), _list_lemma_ids(plain.train, vocabulary), len(vocabulary)
    )
    augmented = prior.augment_captions(settings.lexicon.mention_rate_multiplier)
    iterators_by_image = dict(zip(sequences_by_image, map(iter, augmented), strict=True))
    return [next(iterators_by_image[caption.image_digest]) for caption in captions], prior


def _list_lemma_ids(
    sentences: Sequence[Sentence], vocabulary: KeywordVocabulary
) -> list[ShuffledKeywords]:
    """Return the distinct lemma ids of the keywords in each of `sentences`."""
    keyword_rows = (filter(vocabulary.forms.__contains__, sentence.words) for sentence in sentences)
    return [
        tuple({vocabulary.lemma_ids[vocabulary.ids[keyword]] for keyword in keywords})
        for keywords in keyword_rows
    ]
