import torch
import torch.nn.functional as F

from stylecap.models.int8_linear import Int8Linear


def test_int8_output_is_close_to_fp32_and_independent_of_the_batch():
    torch.manual_seed(0)
    inputs, weight, bias = torch.randn(6, 5, 64), torch.randn(300, 64) / 8, torch.randn(300)
    inputs[0] *= 100  # a scale shared by all rows would lose the others' precision
    layer = Int8Linear(weight, bias)
    expected = F.linear(inputs, weight, bias)
    torch.testing.assert_close(layer(inputs)[1:], expected[1:], atol=0.06, rtol=0)
    assert torch.equal(layer(inputs)[1:], layer(inputs[1:]))
