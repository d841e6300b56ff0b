"""A dynamically quantized output layer. On a CPU with VNNI, int8 is twice as fast as bf16."""

import torch
from torch import Tensor

from stylecap.models.compat import multiply_int8_matrices

INT8_MAX = 127


def is_int8_supported(device: torch.device) -> bool:
    """Return whether `device` is a CPU with AVX-512 VNNI instructions."""
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_vnni", False)


class Int8Linear:
    """An inference-only layer with the (out_features, in_features) `weight` and `bias`.

    Each row of the weight and of the input has its own scale, so a result does not depend on the
    rest of its batch. `benchmarks/libraries.py` compares this layer with torchao's.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._weight_scales = _quantize_rows(weight)
        self._bias = bias.float()

    def __call__(self, inputs: Tensor) -> Tensor:
        """Project `inputs`, (..., in_features), to (..., out_features) in fp32."""
        quantized_inputs, input_scales = _quantize_rows(inputs.flatten(0, -2))
        products = multiply_int8_matrices(quantized_inputs, self._weight.T)
        # Dequantize in the int32 buffer, since memory bandwidth is the bottleneck.
        outputs = products.view(torch.float32).copy_(products).mul_(input_scales)
        torch.addcmul(self._bias, outputs, self._weight_scales.T, out=outputs)
        return outputs.view(*inputs.shape[:-1], -1)


def _quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return `matrix` in symmetric int8, and its (num_rows, 1) fp32 scales."""
    scales = matrix.abs().amax(1, keepdim=True).float().clamp(min=1e-12) / INT8_MAX
    return (matrix / scales).round_().to(torch.int8), scales
