"""The captioner of the preset `small`, and of `train pivot`: image to keywords to caption."""

from collections.abc import Sequence
from itertools import chain
from typing import override

from torch import Tensor

from stylecap.artifacts.specs import DlnDecoderSpec
from stylecap.config.caption_options import CaptionOptions
from stylecap.data.collate import pad_sequences
from stylecap.inference.beam_search_captioner import BeamSearchCaptioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.keyword_tagger import predict_keywords


class KeywordCaptioner(BeamSearchCaptioner):
    """A tagger predicts each image's keywords, which are the prompt of the decoder."""

    @override
    def _prepare_batch(self, features: Tensor, options: CaptionOptions) -> list[GenerationRequest]:
        spec, vocabulary = self.artifact.tagger, self.artifact.keywords
        assert self._tagger and spec and vocabulary
        predictions = predict_keywords(self._tagger, features, vocabulary, spec.max_keywords)
        return [
            GenerationRequest.from_keywords(keywords, self.language, options, confidence)
            for keywords, confidence in predictions
        ]

    @override
    def _collate_requests(self, requests: Sequence[GenerationRequest]) -> Tensor:
        spec, tokenizer = self.artifact.decoder, self.artifact.tokenizer
        assert not isinstance(spec, DlnDecoderSpec)
        prompts = [
            [spec.prompt_token_id, *chain(*tokenizer.encode(request.keywords))]
            for request in requests
        ]
        return pad_sequences(prompts).to(self._device)
