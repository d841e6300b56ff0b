"""Contract tests of the private PyTorch APIs in `stylecap.models.compat`."""

from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F

from stylecap.models import compat


class State(NamedTuple):
    caches: list
    position: int


def test_flatten_tree_returns_leaves_depth_first():
    assert compat.flatten_tree((1, State([2, 3], 4), (), {"key": 5})) == [1, 2, 3, 4, 5]


def test_map_tensors_preserves_containers_and_other_leaves():
    state, flag = compat.map_tensors(torch.neg, (State([torch.tensor(2)], 3), True))
    assert isinstance(state, State)
    assert (state, flag) == (State([torch.tensor(-2)], 3), True)


def test_int8_product_is_exact_in_int32():
    torch.manual_seed(0)
    left, right = (torch.randint(-127, 128, (size, 64), dtype=torch.int8) for size in (3, 5))
    product = compat.multiply_int8_matrices(left, right.T)
    torch.testing.assert_close(product, left.int() @ right.T.int())
    assert product.is_contiguous()  # `Int8Linear` reuses its buffer


@pytest.mark.skipif(not compat.HAS_FBGEMM, reason="FBGEMM requires an x86 CPU")
def test_packed_linear_rounds_only_the_weight_to_fp16():
    torch.manual_seed(0)
    inputs, weight = torch.randn(2, 3, 16), torch.randn(5, 16)
    outputs = compat.apply_packed_linear(inputs, compat.prepack_fp16_weight(weight))
    torch.testing.assert_close(outputs, F.linear(inputs, weight.half().float()))


def test_lstm_kernel_matches_module():
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(4, 6, batch_first=True)
    inputs, state = torch.randn(2, 3, 4), (torch.randn(1, 2, 6), torch.randn(1, 2, 6))
    torch.testing.assert_close(compat.run_lstm_kernel(lstm, inputs, state), lstm(inputs, state))
