"""Plain captions from the base model, which a matcher prompts with nouns and then scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stylecap.artifacts.base_model import ANCHORS_PREFIX, BASE_PREFIX, VlmBackboneSpec
from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config.caption_options import (
    BEAMS_PER_CANDIDATE,
    SHORT_CAPTION_BEAM_SIZE,
    CaptionOptions,
)
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.noun_retrieval import NounMatches, NounRetriever, mentions_noun
from stylecap.inference.vlm_decoder import ScoredText, VlmDecoder, VlmInput
from stylecap.inference.vlm_features import VlmFeatureExtractor, unpack_features
from stylecap.inference.vlm_prompt import PromptEncoder, PromptText
from stylecap.models.frozen_linear import prepack_weights
from stylecap.text.words import split_words

MIN_BOOSTED_LOGIT = -1.5
"""Hints get a bonus only from this match. A scene with no dominant object usually has less."""
REVISION_MARGIN = 3.0
"""In the matcher's logits: how much better than the first caption a revision must match."""
# A logistic regression on whether a caption names its subject. docs/design.md has the method.
CONFIDENCE_BIAS, MATCH_WEIGHT, LOG_PROBABILITY_WEIGHT, NOUN_WEIGHT = 1.1, 0.1, 1.5, 2.3
GRAPHIC_CONFIDENCE_SCALE = 0.25
"""A model that was trained on photographs invents the numbers and the text of a graphic."""


@dataclass
class _Draft:
    """An image's current prompt and captions, best first."""

    embedding: Tensor
    nouns: NounMatches
    is_graphic: bool
    row: VlmInput
    captions: list[ScoredText]
    match_logit: float = 0
    """The matcher's logit for the image and its best caption."""


@dataclass(frozen=True)
class PlainCaptions:
    """An image's candidate captions, best first, and the confidence in the first."""

    candidates: list[str]
    confidence: float


class PlainCaptioner:
    """Runs the base model of `artifact` on `device`, computing in `dtype`."""

    def __init__(
        self, artifact: CaptionerArtifact, device: torch.device, dtype: torch.dtype
    ) -> None:
        assert artifact.base and isinstance(artifact.backbone, VlmBackboneSpec)
        spec, noun_index = artifact.base.spec, artifact.base.noun_index
        self.feature_extractor = VlmFeatureExtractor(artifact.backbone, device, dtype)
        with torch.random.fork_rng(devices=[]):
            network = spec.build(
                self.feature_extractor.model, dtype, artifact.get_weights(BASE_PREFIX)
            )
        prepack_weights(network.to(device).eval().requires_grad_(False))
        prompt_encoder = PromptEncoder(artifact.backbone, spec.template, artifact.language)
        self._decoder = VlmDecoder(
            network, prompt_encoder, spec.max_length, artifact.generation.length_penalty, dtype
        )
        self._beam_size = artifact.generation.beam_size
        self._matcher, self._language = self.feature_extractor.matcher, artifact.language
        self._retriever = NounRetriever(noun_index, self._matcher)
        self._embedding_size = noun_index.embeddings.shape[1]
        self._domains = [
            (artifact.weights[f"{ANCHORS_PREFIX}{index}"].float(), threshold)
            for index, threshold in enumerate(spec.domain_thresholds)
        ]

    def caption(self, features: Tensor, options: CaptionOptions) -> list[PlainCaptions]:
        """Return the captions of each row of `features`, which `feature_extractor` computed."""
        drafts = [
            self._start_draft(input_embeddings, embedding, options)
            for input_embeddings, embedding in zip(
                *unpack_features(features.cpu(), self._embedding_size), strict=True
            )
        ]
        self._generate_captions(drafts)
        self._remove_mismatched_contexts(drafts)
        self._revise_captions(drafts)
        return [self._finish_draft(draft, options) for draft in drafts]

    def _start_draft(
        self, input_embeddings: Tensor, embedding: Tensor, options: CaptionOptions
    ) -> _Draft:
        nouns = self._retriever.find_nouns(embedding)
        keyword = self._retriever.find_keyword(embedding, options.keywords, nouns)
        domain_weights = self._select_domain(embedding)
        graphic_noun = (
            "" if any(domain_weights) else self._retriever.find_graphic_noun(embedding, nouns)
        )
        subject = keyword or (graphic_noun if self._language == "en" else "")
        text = PromptText(nouns.hints, subject, options.context)
        row = VlmInput(
            input_embeddings,
            domain_weights,
            text,
            GenerationRequest(),
            nouns.best_logit >= MIN_BOOSTED_LOGIT,
        )
        return _Draft(embedding, nouns, bool(graphic_noun), row, [])

    def _select_domain(self, embedding: Tensor) -> list[float]:
        """Return one-hot weights for the fine-tuned domain that `embedding` is in, or zeros.

        Of several, it is the one with the nearest anchor, and of equally near ones the latest.
        """
        matches = [
            (similarity, index)
            for index, (anchors, threshold) in enumerate(self._domains)
            if (similarity := float((anchors @ embedding).max())) >= threshold
        ]
        _, selected_index = max(matches, default=(0, None))
        return [float(index == selected_index) for index in range(len(self._domains))]

    def _generate_captions(self, drafts: Sequence[_Draft]) -> None:
        results = self._decoder.generate([draft.row for draft in drafts], self._beam_size)
        for draft, captions in zip(drafts, results, strict=True):
            draft.captions = self._prefer_subject(captions, draft.row.text.subject)
        embeddings = self._matcher.embed_texts([draft.captions[0].text for draft in drafts]).cpu()
        for draft, text_embedding in zip(drafts, embeddings, strict=True):
            draft.match_logit = float(self._matcher.compute_logits(draft.embedding, text_embedding))

    def _remove_mismatched_contexts(self, drafts: Sequence[_Draft]) -> None:
        """Caption again, without the context, if a noun was copied from it that the image lacks."""
        mismatched_drafts = []
        for draft in drafts:
            caption_words = set(split_words(draft.captions[0].text, self._language))
            context_words = split_words(draft.row.text.context, self._language)
            copied_words = [word for word in context_words if word in caption_words]
            if self._retriever.has_absent_noun(draft.embedding, copied_words):
                draft.row = draft.row._replace(text=draft.row.text._replace(context=""))
                mismatched_drafts.append(draft)
        if mismatched_drafts:
            self._generate_captions(mismatched_drafts)

    def _revise_captions(self, drafts: Sequence[_Draft]) -> None:
        """Require the best noun where it matches better than a caption that omits it.

        The matcher knows neither a user's own names nor other languages, so those are not revised.
        """
        revisions = [
            (draft, replace(draft, row=draft.row._replace(text=text)))
            for draft in drafts
            if self._language == "en"
            and not (draft.row.text.subject or any(draft.row.domain_weights))
            and draft.match_logit < draft.nouns.best_logit
            and not mentions_noun(draft.captions[0].text, draft.nouns.hints[0], "en")
            for text in [draft.row.text._replace(subject=draft.nouns.hints[0])]
        ]
        if revisions:
            self._generate_captions([revision for _, revision in revisions])
        for draft, revision in revisions:
            if revision.match_logit > draft.match_logit + REVISION_MARGIN:
                draft.row, draft.captions = revision.row, revision.captions
                draft.match_logit = revision.match_logit

    def _finish_draft(self, draft: _Draft, options: CaptionOptions) -> PlainCaptions:
        """Apply `max_words` and `candidates`, without changing a caption that meets both."""
        best = draft.captions[0]
        captions, max_words = draft.captions, options.max_words
        row = draft.row._replace(request=GenerationRequest(options=options))
        beam_size = BEAMS_PER_CANDIDATE * options.candidates
        if options.candidates > 1:
            captions = [best, *self._decoder.generate([draft.row], beam_size)[0]]
        if max_words:
            short_captions = [
                caption
                for caption in captions
                if len(split_words(caption.text, self._language)) <= max_words
            ]
            if best not in short_captions or options.candidates > 1:
                beam_size = max(beam_size, SHORT_CAPTION_BEAM_SIZE)
                short_captions += self._decoder.generate_shorter(row, beam_size, max_words)
            captions = self._prefer_subject(short_captions, row.text.subject)
        texts = list(dict.fromkeys(caption.text for caption in captions))
        return PlainCaptions(texts[: options.candidates], self._compute_confidence(draft))

    def _compute_confidence(self, draft: _Draft) -> float:
        text, log_probability = draft.captions[0]
        words = split_words(text, self._language)
        logit = (
            CONFIDENCE_BIAS
            + MATCH_WEIGHT * draft.match_logit
            + LOG_PROBABILITY_WEIGHT * log_probability
            + NOUN_WEIGHT * self._retriever.compute_noun_probability(draft.embedding, words)
        )
        scale = GRAPHIC_CONFIDENCE_SCALE if draft.is_graphic else 1
        return scale * float(torch.tensor(logit).sigmoid())

    def _prefer_subject(self, captions: list[ScoredText], subject: str) -> list[ScoredText]:
        """Move the `captions` that mention `subject`, if there is one, to the front."""
        return sorted(
            captions,
            key=lambda caption: (
                bool(subject) and not mentions_noun(caption.text, subject, self._language)
            ),
        )
