"""The captioner of the preset `fluent`: image to plain caption to styled caption."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import override

import numpy as np
from torch import Tensor

from stylecap.config.caption_options import MAX_RESTYLE_CHARACTERS, CaptionOptions
from stylecap.errors import ConfigError, DataError
from stylecap.inference.captioner import Caption, Captioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.plain_captioner import PlainCaptioner
from stylecap.inference.rewriter import Rewriter
from stylecap.inference.rewriter_prompt import SATURATION_STRENGTH
from stylecap.text.content_filter import get_content_filter
from stylecap.text.words import split_words

SATURATION_WARNING = f"The strength saturates at {SATURATION_STRENGTH}, which was used instead."
FILTER_WARNING = "The content filter removed words of the plain caption."
FALLBACK_WARNING = "No rewrite in this style passed the checks, so this is the plain caption."


class VlmCaptioner(Captioner):
    """The base model writes a plain caption, which the style model rewrites.

    Each model is loaded when it is first needed, so that a plain caption and `restyle` load one.
    """

    CPU_BATCH_SIZE = 8
    MIN_REQUESTS_PER_THREAD = 2
    ACCEPTS_PROMPT_OPTIONS = True

    @override
    def prepare_requests(
        self, features: Tensor, options: CaptionOptions | None = None
    ) -> list[GenerationRequest]:
        self._get_feature_extractor()  # loads the model before several threads need it
        return super().prepare_requests(features, options)

    @override
    def prepare_restyle_requests(
        self, captions: Sequence[str], options: CaptionOptions
    ) -> list[GenerationRequest]:
        if options.context or options.keywords:
            raise ConfigError("`context` and `keywords` apply to images only. Remove them.")
        if (length := max(map(len, captions), default=0)) > MAX_RESTYLE_CHARACTERS:
            raise DataError(
                f"a caption has {length:,} characters; the limit is {MAX_RESTYLE_CHARACTERS}."
            )
        return [
            GenerationRequest.from_captions([caption], self.language, options, confidence=1)
            for caption in captions
        ]

    @override
    def _get_feature_extractor(self) -> Callable[[np.ndarray], Tensor]:
        return self._plain_captioner.feature_extractor

    @override
    def _prepare_batch(self, features: Tensor, options: CaptionOptions) -> list[GenerationRequest]:
        return [
            GenerationRequest.from_captions(
                plain.candidates, self.language, options, plain.confidence
            )
            for plain in self._plain_captioner.caption(features, options)
        ]

    @override
    def _generate_captions(self, pairs: list[tuple[GenerationRequest, str]]) -> list[Caption]:
        requests = self._apply_style_weights(pairs)
        styled_indices = [
            index
            for index, request in enumerate(requests)
            if any(request.style_weights) and split_words(request.plain_captions[0], self.language)
        ]
        rewrites = {}
        if styled_requests := [requests[index] for index in styled_indices]:
            results = self._map_chunks(
                self._rewriter.rewrite_captions, styled_requests, self.MIN_REQUESTS_PER_THREAD
            )
            rewrites = dict(zip(styled_indices, results, strict=True))
        captions = []
        for index, (request, (_, spec)) in enumerate(zip(requests, pairs, strict=True)):
            texts = rewrites.get(index)
            caption = Caption.from_candidates(texts or request.plain_captions, spec, request)
            if texts == []:
                caption.warnings.append(FALLBACK_WARNING)
            elif texts and sum(request.style_weights) > SATURATION_STRENGTH:
                caption.warnings.append(SATURATION_WARNING)
            captions.append(caption if texts else self._filter_caption(caption, request))
        return captions

    def _filter_caption(self, caption: Caption, request: GenerationRequest) -> Caption:
        """Apply the content filter to an unstyled `caption`, which may be the user's own text."""
        if get_content_filter(self.language).is_allowed(split_words(caption, self.language)):
            return caption
        text = request.remove_banned_words(caption, self.language)
        filtered = Caption.from_candidates([text], caption.style, request)
        filtered.warnings = [*caption.warnings, FILTER_WARNING]
        return filtered

    @cached_property
    def _plain_captioner(self) -> PlainCaptioner:
        return PlainCaptioner(self.artifact, self._device, self._dtype)

    @cached_property
    def _rewriter(self) -> Rewriter:
        return Rewriter(self.artifact, self._device, self._dtype)
