"""Compute and summarize all caption metrics against one set of references."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from stylecap.evaluation.metrics.content_similarity import ContentSimilarity, extract_nouns
from stylecap.evaluation.metrics.java_scorers import JavaScorers, MetricUnavailableError
from stylecap.evaluation.metrics.overlap import compute_overlap_scores
from stylecap.evaluation.metrics.ptb_tokenizer import tokenize_caption
from stylecap.evaluation.metrics.score import Score
from stylecap.evaluation.metrics.self_bleu import compute_self_bleu
from stylecap.evaluation.metrics.wording import (
    compute_copy_rates,
    detect_degenerate_captions,
    detect_rare_phrases,
    find_most_common_opening,
    find_most_common_trigram,
)

if TYPE_CHECKING:
    from stylecap.data.readers.style_text import StyleCorpus
    from stylecap.evaluation.metrics.transfer_accuracy import StyleClassifiers

Scores = dict[str, Score]
"""Scores by metric name."""
Summary = dict[str, Any]
"""The JSON-compatible results for one style spec. docs/scores.md lists the keys."""


class CaptionEvaluator:
    """Scores lists of captions that have one caption for each image of `references`.

    `references` holds each image's reference captions in `language`. Transfer accuracy (T) requires
    the style's corpus in `corpora`. Its negative class is `plain_captions`, or the references if
    there are none, so styled references require `plain_captions`.
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        language: str,
        corpora: Sequence["StyleCorpus"] = (),
        plain_captions: Sequence[str] = (),
    ) -> None:
        self.references = references
        self.language = language
        self.unavailable_metrics: dict[str, str] = {}
        """For each metric that could not be computed, the reason."""
        self._corpora = {corpus.name: corpus for corpus in corpora}
        self._reference_texts = [text for texts in references for text in texts]
        self._has_styled_references = bool(plain_captions)
        self._plain_captions = plain_captions or self._reference_texts
        self._reference_tokens = [self._tokenize_texts(texts) for texts in references]
        self._java_scorers = JavaScorers(self._reference_tokens, language)

    @property
    def content_metric_name(self) -> str:
        """The display name of the metric that `compute_content_score` returns."""
        return "CS" if self.language == "en" else "CIDEr"

    def compute_scores(self, spec: str, captions: Sequence[str], *, java: bool = True) -> Scores:
        """Return every available metric of `captions`, which are in the style `spec`.

        `java` enables METEOR and SPICE. A metric that cannot be computed is recorded in
        `unavailable_metrics`.
        """
        tokens = self._tokenize_texts(captions)
        scores = compute_overlap_scores(tokens, self._reference_tokens)
        if len(captions) < 2:
            del scores["cider"]
            self.unavailable_metrics["cider"] = "its IDF weights require at least two images"
        if java:
            scores |= self._compute_java_scores(tokens)
        if self.language == "en":
            scores |= self._content_similarity.compute_scores(tokens)
            scores["subject_named"] = Score.from_mean(
                self._content_similarity.detect_subjects(tokens)
            )
        else:
            self.unavailable_metrics["cs"] = "it requires English nouns and their synonyms"

        per_image_values: dict[str, ArrayLike] = {
            **detect_degenerate_captions(captions, self.language)
        }
        if corpus := self._find_corpus(spec):
            classifiers = self._style_classifiers
            per_image_values["t"] = classifiers.classify_against_plain(corpus.name, captions)
            per_image_values["t_all"] = classifiers.classify_against_all(corpus.name, captions)
            if len(self._corpora) > 1:
                per_image_values["t_styles"] = classifiers.classify_among_styles(
                    corpus.name, captions
                )
            per_image_values["rare_phrase"] = detect_rare_phrases(
                captions, corpus.sentences, self._plain_captions, self.language
            )
            per_image_values |= compute_copy_rates(captions, corpus.sentences, self.language)
        scores |= {name: Score.from_mean(values) for name, values in per_image_values.items()}
        return scores | compute_self_bleu(tokens)

    def compute_content_score(self, captions: Sequence[str]) -> float:
        """Return the content similarity (CS) of `captions` in English, and CIDEr otherwise."""
        tokens = self._tokenize_texts(captions)
        if self.language == "en":
            return float(self._content_similarity.compute_scores(tokens)["cs"])
        return float(compute_overlap_scores(tokens, self._reference_tokens)["cider"])

    def compute_transfer_accuracy(self, style: str, captions: Sequence[str]) -> float:
        """Return T: the fraction of `captions` that are classified as `style` and not as plain."""
        return float(self._style_classifiers.classify_against_plain(style, captions).mean())

    def summarize_scores(
        self,
        spec: str,
        captions: Sequence[str],
        scores: Scores,
        baseline_scores: Scores | None = None,
    ) -> Summary:
        """Return the values and confidence intervals of `scores`, from `captions` in `spec`.

        With `baseline_scores` of the same images, the summary also has the paired differences.
        """
        summary: Summary = {"photos": len(captions)}
        summary |= {name: float(score) for name, score in scores.items()}
        trigram, trigram_fraction = find_most_common_trigram(captions, self.language)
        summary |= {"commonest_phrase": trigram, "commonest_phrase_share": trigram_fraction}
        opening, opening_fraction = find_most_common_opening(captions, self.language)
        summary |= {"commonest_opening": opening, "commonest_opening_share": opening_fraction}
        if corpus := self._find_corpus(spec):
            summary |= self._compute_corpus_statistics(corpus)
        summary["intervals"] = {
            name: score.compute_confidence_interval() for name, score in scores.items()
        }
        if baseline_scores:
            summary["against"] = {
                name: {
                    "lead": float(score) - float(baseline_scores[name]),
                    "interval": score.compute_confidence_interval(baseline_scores[name]),
                }
                for name, score in scores.items()
                if name in baseline_scores
            }
        summary["left_out"] = dict(self.unavailable_metrics)
        return summary

    def select_subset(self, image_slice: slice) -> "CaptionEvaluator":
        """Return an evaluator of the images in `image_slice` that shares the style classifiers."""
        subset = CaptionEvaluator(
            self.references[image_slice],
            self.language,
            list(self._corpora.values()),
            self._plain_captions,
        )
        subset._style_classifiers = self._style_classifiers
        return subset

    def _compute_java_scores(self, tokens: list[list[str]]) -> Scores:
        scorers = {
            "meteor": self._java_scorers.compute_meteor,
            "spice": self._java_scorers.compute_spice,
        }
        scores = {}
        for name, compute_score in scorers.items():
            try:
                scores[name] = compute_score(tokens)
            except MetricUnavailableError as error:
                self.unavailable_metrics[name] = str(error)
        return scores

    def _compute_corpus_statistics(self, corpus: "StyleCorpus") -> dict[str, float]:
        """Return the reference values for a style, which do not depend on the captions."""
        statistics = {}
        classifiers = self._style_classifiers
        if held_out := classifiers.held_out[corpus.name]:
            statistics["t_held_out"] = self.compute_transfer_accuracy(corpus.name, held_out)
            is_correct = classifiers.classify_against_all(corpus.name, held_out)
            statistics["t_all_held_out"] = float(is_correct.mean())
        if self._has_styled_references:
            statistics["t_references"] = self.compute_transfer_accuracy(
                corpus.name, self._reference_texts
            )
        if self.language == "en":
            plain_nouns = extract_nouns(self._tokenize_texts(self._plain_captions))
            shared_nouns = plain_nouns & extract_nouns(self._tokenize_texts(corpus.sentences))
            statistics["shared_nouns"] = len(shared_nouns) / max(1, len(plain_nouns))
        return statistics

    def _find_corpus(self, spec: str) -> "StyleCorpus | None":
        """Return the corpus of `spec`, or None if it has none or is a blend of styles."""
        return None if "+" in spec else self._corpora.get(spec.partition(":")[0])

    def _tokenize_texts(self, texts: Sequence[str]) -> list[list[str]]:
        return [tokenize_caption(text, self.language) for text in texts]

    @cached_property
    def _content_similarity(self) -> ContentSimilarity:
        return ContentSimilarity(self._reference_tokens)

    @cached_property
    def _style_classifiers(self) -> "StyleClassifiers":
        # scikit-learn is slow to import, and plain captions do not need it.
        from stylecap.evaluation.metrics.transfer_accuracy import StyleClassifiers

        return StyleClassifiers(self._plain_captions, list(self._corpora.values()), self.language)
