"""Wrappers of the private or undocumented PyTorch APIs that the networks need.

Each has a contract test in `tests/unit/models/test_torch_compat.py`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

HAS_FBGEMM = "fbgemm" in torch.backends.quantized.supported_engines


def flatten_tree(tree: Any) -> list[Any]:
    """Return the leaves of `tree`, a nest of tuples, lists and dictionaries, depth first."""
    return pytree.tree_leaves(tree)


def map_tensors[Tree](function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    """Return a copy of `tree` in which `function` has been applied to every tensor."""
    return pytree.tree_map_only(Tensor, function, tree)


def multiply_int8_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Return the int32 product of the int8 matrices `left` and `right`."""
    return torch._int_mm(left, right)


def prepack_fp16_weight(weight: Tensor, bias: Tensor | None = None) -> Any:
    """Convert the fp32 `weight`, (out_features, in_features), to FBGEMM's packed fp16 layout."""
    return torch.ops.quantized.linear_prepack_fp16(weight, bias)


def apply_packed_linear(inputs: Tensor, packed_weight: Any) -> Tensor:
    """Return `F.linear` of the fp32 `inputs` and a `packed_weight`. It has no gradient."""
    return torch.ops.quantized.linear_dynamic_fp16(inputs, packed_weight)


def run_lstm_kernel(
    lstm: nn.LSTM, inputs: Tensor, state: Sequence[Tensor]
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Return `lstm(inputs, state)`, without the checks and weight caching of `nn.LSTM.forward`."""
    outputs, hidden, cell = torch.lstm(
        inputs,
        list(state),
        tuple(lstm.parameters()),
        lstm.bias,
        lstm.num_layers,
        lstm.dropout,
        lstm.training,
        lstm.bidirectional,
        lstm.batch_first,
    )
    return outputs, (hidden, cell)
