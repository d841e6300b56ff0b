import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from stylecap.models import cross_entropy


@given(st.integers(1, 40), st.integers(1, 400), st.sampled_from([0, 0.1]))
def test_chunked_loss_and_gradients_match_torch(token_count, max_logits, label_smoothing):
    torch.manual_seed(token_count)
    shapes = (token_count, 8), (30, 8), (30,)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    labels = torch.randint(30, (token_count,))
    reference_loss = F.cross_entropy(
        F.linear(*inputs), labels, reduction="sum", label_smoothing=label_smoothing
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_entropy, "MAX_LOGITS_PER_CHUNK", max_logits)
        chunked_loss = cross_entropy.compute_linear_cross_entropy(*inputs, labels, label_smoothing)
    actual, expected = (
        [loss, *torch.autograd.grad(loss / 3, inputs)] for loss in (chunked_loss, reference_loss)
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)
