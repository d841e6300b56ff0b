"""The pipeline of the pivot paper: image to pivot-language caption to translation."""

from dataclasses import replace
from typing import override

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import Precision
from stylecap.config.caption_options import CaptionOptions
from stylecap.inference.captioner import Caption
from stylecap.inference.dln_captioner import DlnCaptioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.translator import Translator
from stylecap.text.normalization import format_sentence


class PivotCaptioner(DlnCaptioner):
    """Captions in the pivot language, then translates each caption (Eq. 1, 2, 10, 12, 13)."""

    def __init__(self, artifact: CaptionerArtifact, precision: Precision = "auto") -> None:
        assert artifact.pivot
        self._translator = Translator(artifact.pivot.translator, precision)
        super().__init__(artifact, precision)

    @property
    @override
    def language(self) -> str:
        """The ISO 639 code of the translated captions."""
        return self._translator.languages[1]

    @override
    def _generate_batch(self, pairs: list[tuple[GenerationRequest, str]]) -> list[Caption]:
        # The options apply to the translations, not to the captions that they translate.
        pivot_captions = super()._generate_batch(
            [(replace(request, options=CaptionOptions()), spec) for request, spec in pairs]
        )
        n_best_lists = self._translator.translate_n_best(pivot_captions)
        return [
            Caption.from_candidates(
                self._select_translations(n_best, request), spec, request, str(pivot_caption)
            )
            for (request, spec), pivot_caption, n_best in zip(
                pairs, pivot_captions, n_best_lists, strict=True
            )
        ]

    def _select_translations(self, n_best: list[str], request: GenerationRequest) -> list[str]:
        texts = dict.fromkeys(format_sentence(text, self.language) for text in n_best)
        acceptable_texts = [text for text in texts if request.is_publishable(text, self.language)]
        return acceptable_texts or [request.remove_banned_words(n_best[0], self.language)]
