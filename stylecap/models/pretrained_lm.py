"""A frozen language model of transformers, with Domain Layer Norm in place of its norms."""

from typing import Any, NamedTuple, cast, override

import torch
from torch import Tensor, nn

from stylecap.models.cross_entropy import compute_cross_entropy
from stylecap.models.frozen_linear import FrozenLinear, replace_linear_layers
from stylecap.models.injected_norm import inject_domain_norms, use_style_weights
from stylecap.text.special_tokens import PAD_ID

IMAGE_ID = -2
"""Marks a position of a prompt that holds an image embedding."""


class PackedSequences(NamedTuple):
    """Rows that hold a prefix and several continuations of it. Each is (batch_size, length)."""

    token_ids: Tensor
    segment_ids: Tensor
    """0 in the prefix, and the number of each continuation from 1."""
    labels: Tensor
    """The token to predict at each position, or `PAD_ID`."""


class DecodingState(NamedTuple):
    """The beams of a row share one append-only cache, and a mask selects each beam's entries.

    So a prompt is stored once, and reordering the beams copies no keys or values.
    """

    cache: Any
    attention_mask: Tensor  # (batch_size, beam_size, cache_length)
    style_weights: Tensor  # (batch_size, num_styles)


class PretrainedLm(nn.Module):
    """The decoder of `model`, a causal language model or a vision-language model.

    Its only parameters are the norms, which have `num_styles` offsets, and LoRA adapters of rank
    `lora_rank`. The pretrained weights become buffers that compute in `dtype` and are never saved.
    `is_relative` is passed to `InjectedNorm`.
    """

    def __init__(
        self,
        model: Any,
        num_styles: int,
        dtype: torch.dtype,
        *,
        is_relative: bool = False,
        lora_rank: int = 0,
    ) -> None:
        super().__init__()
        decoder, head = model.get_decoder(), model.get_output_embeddings()
        if lora_rank:
            _inject_lora(decoder, lora_rank)
        inject_domain_norms(decoder, num_styles, is_relative=is_relative)
        replace_linear_layers(decoder, dtype)
        _convert_frozen_parameters_to_buffers(decoder)
        # The decoder's children are registered here, so that no stored name depends on the path
        # from an architecture's top-level class to its decoder.
        for name, child in decoder.named_children():
            self.add_module(name, child)
        self.head = FrozenLinear(head.weight.data, dtype, head.bias)
        model.set_output_embeddings(self.head)
        self._run_decoder = decoder.__call__
        self._get_embedding_layer = decoder.get_input_embeddings
        self._logit_cap = getattr(decoder.config, "final_logit_softcapping", None)

    @override
    def forward(self, prompts: Tensor, token_ids: Tensor, style_weights: Tensor) -> Tensor:
        """Return the summed cross-entropy, (batch_size,), of each of `token_ids` after its prompt.

        `token_ids` run from the start token to the end token. Both inputs are right-padded.
        """
        labels = token_ids[:, 1:]
        inputs = torch.cat([prompts, token_ids[:, :-1].masked_fill(labels == PAD_ID, PAD_ID)], 1)
        labels = torch.cat([torch.full_like(prompts, PAD_ID), labels], 1)
        is_padding = inputs == PAD_ID
        order = is_padding.argsort(stable=True)[:, : int((~is_padding).sum(1).max())]
        sequences = PackedSequences(
            inputs.gather(1, order), torch.zeros_like(order), labels.gather(1, order)
        )
        return self.compute_losses(sequences, style_weights)

    def compute_losses(
        self,
        sequences: PackedSequences,
        style_weights: Tensor,
        image_embeddings: Tensor | None = None,
    ) -> Tensor:
        """Return the summed cross-entropy of each row of `sequences`, (batch_size,).

        `image_embeddings`, (batch_size, image_length, hidden_size), replace the `IMAGE_ID`s.
        """
        token_ids, segment_ids, labels = sequences
        key_segments = segment_ids[:, None]
        is_visible = (key_segments == segment_ids[..., None]) | (key_segments == 0)
        attention_mask = (is_visible & (token_ids != PAD_ID)[:, None]).tril()
        hidden_states = self._compute_hidden_states(
            token_ids, attention_mask, style_weights, image_embeddings
        )
        has_label = labels != PAD_ID
        logits = self._compute_logits(hidden_states[has_label])
        losses = compute_cross_entropy(logits, labels[has_label], "none")
        return losses.new_zeros(labels.shape).masked_scatter(has_label, losses).sum(1)

    def set_lora_scale(self, scale: float) -> None:
        """Multiply the output of each LoRA adapter by `scale`, where 0 disables it."""
        for module in self.modules():
            if hasattr(module, "lora_A"):
                cast(Any, module).set_scale("default", scale)

    def init_state(
        self, prompts: Tensor, style_weights: Tensor, image_embeddings: Tensor | None = None
    ) -> DecodingState:
        """Return the state after the right-padded `prompts`, with one beam in each row."""
        from transformers import DynamicCache

        cache, is_token = DynamicCache(), (prompts != PAD_ID)[:, None]
        attention_mask = is_token.expand(-1, prompts.shape[1], -1).tril()
        self._compute_hidden_states(prompts, attention_mask, style_weights, image_embeddings, cache)
        return DecodingState(cache, is_token, style_weights)

    def step(self, token_ids: Tensor, state: DecodingState) -> tuple[Tensor, DecodingState]:
        """Decode `token_ids`, (batch_size, beam_size). `state.cache` is extended in place."""
        batch_size, beam_size = token_ids.shape
        own_entries = torch.eye(beam_size, dtype=torch.bool, device=token_ids.device)
        attention_mask = torch.cat([state.attention_mask, own_entries.repeat(batch_size, 1, 1)], -1)
        hidden_states = self._compute_hidden_states(
            token_ids, attention_mask, state.style_weights, cache=state.cache
        )
        return self._compute_logits(hidden_states), state._replace(attention_mask=attention_mask)

    def reorder_state(
        self, state: DecodingState, batch_indices: Tensor, beam_indices: Tensor
    ) -> DecodingState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        if len(batch_indices) < len(state.attention_mask):
            state.cache.batch_select_indices(batch_indices)
        attention_mask = state.attention_mask[batch_indices[:, None], beam_indices]
        return DecodingState(state.cache, attention_mask, state.style_weights[batch_indices])

    def _compute_hidden_states(
        self,
        token_ids: Tensor,
        attention_mask: Tensor,
        style_weights: Tensor,
        image_embeddings: Tensor | None = None,
        cache: Any = None,
    ) -> Tensor:
        """`attention_mask` is (batch_size, length, key_length), and determines the positions."""
        embeddings = self._get_embedding_layer()(token_ids.clamp(min=0)).float()
        if image_embeddings is not None:
            embeddings[token_ids == IMAGE_ID] = image_embeddings.flatten(0, 1).float()
        with use_style_weights(style_weights):
            return self._run_decoder(
                inputs_embeds=embeddings,
                attention_mask=torch.where(attention_mask[:, None], 0.0, -torch.inf),
                position_ids=attention_mask.sum(-1) - 1,
                cache=cache,
                use_cache=cache is not None,
            ).last_hidden_state

    def _compute_logits(self, hidden_states: Tensor) -> Tensor:
        logits, cap = self.head(hidden_states), self._logit_cap
        return cap * (logits / cap).tanh() if cap else logits


def _inject_lora(decoder: nn.Module, rank: int) -> None:
    """Add a trainable fp32 adapter of `rank` to each linear layer of `decoder`."""
    import peft  # the import takes seconds

    names = [name for name, module in decoder.named_modules() if isinstance(module, nn.Linear)]
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=names)
    peft.inject_adapter_in_model(config, decoder)
    for parameter in decoder.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def _convert_frozen_parameters_to_buffers(model: nn.Module) -> None:
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(module, name)
                # A view would keep the whole weights file mapped after `prepack_weights`.
                module.register_buffer(name, parameter.data.clone(), persistent=False)
