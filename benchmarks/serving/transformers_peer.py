"""The serving baseline: a keyword-lm model's weights and logits processors, run by transformers."""

from collections.abc import Sequence
from itertools import chain, takewhile
from typing import override

import torch
import transformers
from torch import Tensor

from stylecap.generation.beam_search import Hypothesis
from stylecap.inference.caption_decoder import CaptionDecoder
from stylecap.inference.captioner import Captioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.keyword_captioner import KeywordCaptioner
from stylecap.models.pretrained import load_frozen_model
from stylecap.text.special_tokens import PAD_ID


class TransformersCaptioner(KeywordCaptioner):
    """A copy of `captioner` that shares its tagger, and decodes with transformers' `generate`."""

    def __init__(self, captioner: Captioner, batch_size: int) -> None:
        vars(self).update(vars(captioner))
        self._batch_size, self._use_threads = batch_size, False
        self._decoder = TransformersDecoder(captioner._decoder)


class TransformersDecoder(CaptionDecoder):
    """A copy of `decoder` that calls transformers' greedy `generate`, one style at a time."""

    def __init__(self, decoder: CaptionDecoder) -> None:
        vars(self).update(vars(decoder))
        spec = self._artifact.decoder
        if self._artifact.model_type != "keyword_lm":
            raise SystemExit(
                f"This baseline requires a keyword_lm model, got {self._artifact.model_type}."
            )
        self._prompt_token_id = spec.prompt_token_id
        self._llama, _ = load_frozen_model(
            transformers.AutoModelForCausalLM,
            spec.language_model.get_directory(),
            dtype=self._dtype,
        )
        self._loaded_style_weights: tuple[float, ...] | None = None

    @override
    def _run_beam_search(
        self, requests: Sequence[GenerationRequest], beam_size: int
    ) -> list[list[Hypothesis]]:
        indices_by_weights: dict[tuple[float, ...], list[int]] = {}
        for index, request in enumerate(requests):
            indices_by_weights.setdefault(tuple(request.style_weights), []).append(index)
        hypotheses: dict[int, Hypothesis] = {}
        for style_weights, indices in indices_by_weights.items():
            self._load_style(style_weights)
            batch_hypotheses = self._generate_greedily([requests[index] for index in indices])
            hypotheses.update(zip(indices, batch_hypotheses, strict=True))
        return [[hypotheses[index]] for index in range(len(requests))]

    def _load_style(self, style_weights: tuple[float, ...]) -> None:
        """Copy the gains for `style_weights` into the norms of transformers' Llama."""
        if style_weights == self._loaded_style_weights:
            return
        for name, gain in self._llama.model.named_parameters():
            if (norm_name := name.removesuffix(".weight")).endswith("norm"):
                plain = self._network.get_parameter(f"{norm_name}.plain")
                offsets = self._network.get_parameter(f"{norm_name}.offsets")
                gain.copy_(plain[0] + torch.tensor(style_weights) @ offsets[:, 0])
        self._loaded_style_weights = style_weights

    def _generate_greedily(self, requests: Sequence[GenerationRequest]) -> list[Hypothesis]:
        tokenizer = self._artifact.tokenizer
        logits_processor = self._build_logits_processor(requests)
        prompts = [
            [self._prompt_token_id, *chain(*tokenizer.encode(request.keywords)), tokenizer.start_id]
            for request in requests
        ]
        prompt_length = max(map(len, prompts))
        input_ids = torch.tensor(
            [[PAD_ID] * (prompt_length - len(prompt)) + prompt for prompt in prompts]
        )

        def process_logits(token_ids: Tensor, logits: Tensor) -> Tensor:
            scores = logits.log_softmax(-1)[:, None]  # (batch_size, 1, vocabulary_size)
            generated_ids = token_ids[:, None, prompt_length:]
            logits_processor(scores, generated_ids, torch.arange(len(requests)))
            return scores[:, 0]

        output_ids = self._llama.generate(
            input_ids.clamp(min=0),
            attention_mask=input_ids != PAD_ID,
            logits_processor=[process_logits],
            do_sample=False,
            max_new_tokens=self._artifact.max_length,
            eos_token_id=tokenizer.end_id,
            pad_token_id=tokenizer.end_id,
        )
        return [
            Hypothesis(0, [*takewhile(lambda token_id: token_id != tokenizer.end_id, token_ids)])
            for token_ids in output_ids[:, prompt_length:].tolist()
        ]
