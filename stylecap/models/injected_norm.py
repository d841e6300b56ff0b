"""The replacement of a pretrained model's normalization modules by Domain Layer Norm."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, override

import torch
from torch import Tensor, nn

from stylecap.models.domain_norm import DomainNorm

# transformers calls a norm with its input only. A context variable is also private to each thread.
_style_weights: ContextVar[Tensor] = ContextVar("style_weights")


class InjectedNorm(DomainNorm):
    """A `DomainNorm` with `num_styles` zero offsets, which starts as a copy of `original`.

    If `is_relative`, the trained gain multiplies the pretrained one, so that one learning rate
    suits gains of any magnitude. Otherwise it replaces the pretrained one.
    """

    scale: Tensor | None

    def __init__(self, original: Any, num_styles: int, *, is_relative: bool) -> None:
        is_layer_norm = isinstance(original, nn.LayerNorm)
        eps = getattr(original, "variance_epsilon", None) or original.eps
        super().__init__(
            num_styles, original.weight.shape, use_mean_centering=is_layer_norm, eps=eps
        )
        gain = original.weight.float()
        # Gemma stores its gain minus 1. An RMS norm maps a vector of ones to its gain.
        if not is_layer_norm and (original(torch.ones_like(gain)) - gain).mean() > 0.5:
            gain = gain + 1
        parameters = self.plain.detach().clone()
        parameters[0] = gain
        if getattr(original, "bias", None) is not None:
            parameters[1] = original.bias
        scale = None
        if is_relative:
            scale = torch.where(gain == 0, 1, gain)
            parameters /= scale
        self.plain.data.copy_(parameters)
        self.register_buffer("scale", scale, persistent=False)

    @override
    def forward(self, hidden_states: Tensor, style_weights: Tensor | None = None) -> Tensor:
        """Normalize `hidden_states`, (batch_size, ..., size), by `use_style_weights`'s weights."""
        weights = _style_weights.get() if style_weights is None else style_weights
        shape = len(weights), *[1] * (hidden_states.dim() - 2), weights.shape[1]
        normalized = super().forward(hidden_states, weights.view(shape))
        return normalized if self.scale is None else normalized * self.scale


def inject_domain_norms(model: nn.Module, num_styles: int, *, is_relative: bool) -> None:
    """Replace each layer norm and RMS norm in `model` by an `InjectedNorm`."""
    for name, module in list(model.named_modules()):
        is_norm = isinstance(module, nn.LayerNorm) or type(module).__name__.endswith("RMSNorm")
        if is_norm and getattr(module, "weight", None) is not None:
            model.set_submodule(name, InjectedNorm(module, num_styles, is_relative=is_relative))


@contextmanager
def use_style_weights(style_weights: Tensor) -> Iterator[None]:
    """Apply `style_weights`, (batch_size, num_styles), in every `InjectedNorm` of this thread."""
    token = _style_weights.set(style_weights)
    try:
        yield
    finally:
        _style_weights.reset(token)
