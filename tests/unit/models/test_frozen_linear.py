import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.models.frozen_linear import FrozenLinear


@given(st.integers(1, 40), st.integers(1, 70), st.integers(1, 70))
def test_16_bit_weight_matches_fp32_outputs_and_gradients(row_count, in_features, out_features):
    torch.manual_seed(row_count)
    weight = torch.randn(out_features, in_features).bfloat16()
    inputs = torch.randn(2, row_count, in_features)
    grad_output = torch.arange(out_features).float().expand(2, row_count, -1)
    actual, expected = (
        torch.autograd.functional.vjp(FrozenLinear(stored, torch.float32), inputs, grad_output)
        for stored in (weight, weight.float())
    )
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-5)
