"""The captioner of the Domain Layer Norm paper: image vector to caption."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

import torch
from torch import Tensor

from stylecap.artifacts.specs import DlnDecoderSpec
from stylecap.config.caption_options import CaptionOptions
from stylecap.inference.beam_search_captioner import BeamSearchCaptioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.text.content_filter import get_content_filter
from stylecap.text.words import split_words


class DlnCaptioner(BeamSearchCaptioner):
    """The decoder reads each image's pooled features (DLN, Eq. 4)."""

    @override
    def _prepare_batch(self, features: Tensor, options: CaptionOptions) -> list[GenerationRequest]:
        language, plain_weights = self.artifact.language, [0.0] * len(self.styles)
        requests = [
            GenerationRequest(image_embedding=embedding, style_weights=plain_weights)
            for embedding in features[:, 0].cpu()
        ]
        # Without keywords, only the plain caption can tell whether an image shows a child.
        child_words = get_content_filter(language).child
        return [
            replace(
                request,
                shows_child=child_words.has_match(split_words(decoded.candidates[0], language)),
                options=options,
                confidence=decoded.token_probability,
            )
            for request, decoded in zip(requests, self._decoder.generate(requests), strict=True)
        ]

    @override
    def _collate_requests(self, requests: Sequence[GenerationRequest]) -> tuple[Tensor, Tensor]:
        """Return the image vectors, and the empty batch of sentence vectors that E_T expects."""
        spec = self.artifact.decoder
        assert isinstance(spec, DlnDecoderSpec)
        embeddings = torch.stack(
            [request.image_embedding for request in requests if request.image_embedding is not None]
        ).to(self._device)
        return embeddings, embeddings.new_zeros(0, spec.sentence_feature_size)
