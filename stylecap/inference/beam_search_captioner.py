"""The captioners whose one decoder writes plain and styled captions by beam search."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import override

import numpy as np
from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.specs import BackboneSpec
from stylecap.config import Precision
from stylecap.inference.caption_decoder import CaptionDecoder
from stylecap.inference.captioner import Caption, Captioner
from stylecap.inference.feature_extractor import FeatureExtractor
from stylecap.inference.generation_request import GenerationRequest

MIN_CAPTIONS_PER_THREAD = 24
REDUCED_STRENGTH_WARNING = (
    "No caption at this strength passed the checks, so this one has less style, or none."
)
FORMAT_1_WARNING = (
    "The style {name!r} is weaker than in stylecap 0.1.0, since the phrases that it stored are not "
    "used. Give its corpus or its original file to 'stylecap add-style', for a new model."
)


class BeamSearchCaptioner(Captioner):
    """A subclass defines what a request holds, and how the decoder receives it."""

    def __init__(self, artifact: CaptionerArtifact, precision: Precision = "auto") -> None:
        super().__init__(artifact, precision)
        self._tagger, network = artifact.build_networks(self._device, self._dtype)
        self._decoder = CaptionDecoder(
            artifact, network, self._collate_requests, self._device, self._dtype
        )

    @abstractmethod
    def _collate_requests(self, requests: Sequence[GenerationRequest]) -> object:
        """Return the input of the decoder network's `init_state` for `requests`."""

    @override
    def _generate_captions(self, pairs: list[tuple[GenerationRequest, str]]) -> list[Caption]:
        return self._map_chunks(self._generate_batch, pairs, MIN_CAPTIONS_PER_THREAD)

    def _generate_batch(self, pairs: list[tuple[GenerationRequest, str]]) -> list[Caption]:
        requests, captions = self._apply_style_weights(pairs), []
        results = self._decoder.generate(requests)
        for decoded, request, (_, spec) in zip(results, requests, pairs, strict=True):
            caption = Caption.from_candidates(decoded.candidates, spec, request)
            caption.warnings += [REDUCED_STRENGTH_WARNING] * decoded.has_reduced_strength
            caption.warnings += [
                FORMAT_1_WARNING.format(name=style.name)
                for style, weight in zip(self.artifact.styles, request.style_weights, strict=True)
                if weight and style.lacks_phrases
            ]
            captions.append(caption)
        return captions

    @override
    def _get_feature_extractor(self) -> Callable[[np.ndarray], Tensor]:
        return self._feature_extractor

    @cached_property
    def _feature_extractor(self) -> FeatureExtractor:
        assert isinstance(self.artifact.backbone, BackboneSpec)
        return FeatureExtractor(self.artifact.backbone, self._device, self._dtype)
