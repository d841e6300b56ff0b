"""A frozen linear layer, whose weight is prepacked once for fast multiplication on a CPU."""

from functools import cached_property
from operator import attrgetter
from typing import Any, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.models.compat import HAS_FBGEMM, apply_packed_linear, prepack_fp16_weight
from stylecap.models.threading import map_in_threads


class FrozenLinear(nn.Module):
    """A layer that computes in `dtype`. `weight` is (out_features, in_features).

    On an x86 CPU a 16-bit `weight` stays in 16 bits, and FBGEMM upcasts it to fp32 inside the
    multiplication. That halves the memory traffic, and so the time of a small batch.
    `benchmarks/libraries.py` compares this layer with torchao's.
    """

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, dtype: torch.dtype, bias: Tensor | None = None) -> None:
        super().__init__()
        self.dtype = dtype
        self.is_packable = HAS_FBGEMM and weight.itemsize < dtype.itemsize
        stored_weight = weight if self.is_packable else weight.to(dtype)
        self.register_buffer("weight", stored_weight, persistent=False)
        self.register_buffer(
            "bias", None if bias is None else bias.data.to(dtype, copy=True), False
        )

    @override
    def forward(self, inputs: Tensor) -> Tensor:
        """Project `inputs`, (..., in_features), to (..., out_features)."""
        if not self.is_packable or inputs.is_cuda:
            return F.linear(inputs.to(self.dtype), self.weight.to(self.dtype), self.bias)
        if inputs.requires_grad:
            return _PackedLinearFunction.apply(inputs, self)
        return apply_packed_linear(inputs, self.packed_weight)

    @cached_property
    def packed_weight(self) -> Any:
        """The weight in FBGEMM's layout, for the forward pass."""
        return prepack_fp16_weight(self.weight.float(), self.bias)

    @cached_property
    def packed_transposed_weight(self) -> Any:
        """The transposed weight in FBGEMM's layout, for the backward pass."""
        return prepack_fp16_weight(self.weight.T.contiguous().float())


def replace_linear_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace each frozen `nn.Linear` in `model` by a `FrozenLinear` that computes in `dtype`."""
    for name, module in list(model.named_modules()):
        if name and type(module) is nn.Linear and not module.weight.requires_grad:
            model.set_submodule(name, FrozenLinear(module.weight.data, dtype, module.bias))


def prepack_weights(model: nn.Module) -> None:
    """Pack every `FrozenLinear` of `model` in parallel, for inference on a CPU only.

    The unpacked weights are released, which halves the memory. Each keeps its number of rows.
    """
    layers = [
        module
        for module in model.modules()
        if isinstance(module, FrozenLinear) and module.is_packable and not module.weight.is_cuda
    ]
    layers.reverse()  # the output layer is the largest, so it starts first
    map_in_threads(attrgetter("packed_weight"), layers, len(layers))
    for layer in layers:
        layer.weight = layer.weight.new_empty(len(layer.weight), 0)


class _PackedLinearFunction(torch.autograd.Function):
    """Adds the gradient with respect to `inputs`, which FBGEMM's operator lacks."""

    @staticmethod
    @override
    def forward(ctx: Any, inputs: Tensor, layer: FrozenLinear) -> Tensor:
        ctx.layer = layer
        return apply_packed_linear(inputs, layer.packed_weight)

    @staticmethod
    @override
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return apply_packed_linear(grad_output, ctx.layer.packed_transposed_weight), None
