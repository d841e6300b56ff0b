import torch
import torch.nn.functional as F

from stylecap.data.collate import pad_sequences
from stylecap.models.content_encoders import VectorEncoder
from stylecap.models.domain_norm import DomainNorm
from stylecap.models.lstm_decoder import LstmDecoder


def test_output_is_linear_in_style_weights():
    torch.manual_seed(0)
    norm, inputs = DomainNorm(2, (6,)).requires_grad_(False), torch.randn(1, 6)
    norm.offsets.normal_()
    plain, first, second, blend = (
        norm(inputs, torch.tensor([style_weights]))
        for style_weights in ([0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.5, 0.25])
    )
    torch.testing.assert_close(plain, F.layer_norm(inputs, (6,)))
    torch.testing.assert_close(blend, plain + 0.5 * (first - plain) + 0.25 * (second - plain))


def test_only_styles_in_the_batch_get_gradients():
    encoder = VectorEncoder(3, 4, 8)
    decoder = LstmDecoder(encoder, 9, 8, num_styles=3, dropout=0, use_attention=False)
    features = torch.randn(1, 3), torch.randn(1, 4)
    style_weights = torch.tensor([[0.0, 0.0, 0.0], [0.0, 1.0, 0.0]])
    decoder(features, pad_sequences([[0, 4, 1], [0, 5, 6, 7, 1]]), style_weights).sum().backward()
    assert decoder.norm.offsets.grad.flatten(1).any(1).tolist() == [False, True, False]
