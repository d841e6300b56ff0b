"""The GPU's code paths, run on the CPU. Only benchmarks/gpu.py checks CUDA graph capture."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses import FakeTensor, FakeTensorMode

from stylecap.artifacts.specs import Seq2SeqSpec
from stylecap.data.collate import collate_sources, collate_targets, pad_sequences
from stylecap.models.compat import map_tensors
from stylecap.models.content_encoders import KeywordEncoder
from stylecap.models.lstm_decoder import LstmDecoder
from stylecap.training import objective
from stylecap.training.losses import CaptionLoss, TranslationLoss

VOCABULARY_SIZE = 9
TOKEN_SEQUENCES = st.lists(
    st.lists(st.integers(2, 8), min_size=1, max_size=21), min_size=1, max_size=19
)
ARCHITECTURES = "transformer", "lstm", "sampled_lstm", "autoencoder", "keyword_lstm"


@contextmanager
def simulate_cuda():
    """Make every tensor report `is_cuda`, and run functions eagerly instead of as graphs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cuda", True)
        patch.setattr(objective, "CudaGraphRunner", lambda function: function)
        yield


def build_model_and_inputs(architecture, sequences):
    torch.manual_seed(0)
    target_ids = collate_targets(sequences[::-1])
    if architecture == "keyword_lstm":
        encoder = KeywordEncoder(VOCABULARY_SIZE, 8)
        lstm = LstmDecoder(encoder, VOCABULARY_SIZE, 8, num_styles=1, dropout=0, use_attention=True)
        inputs = pad_sequences(sequences), target_ids, torch.arange(len(sequences)) % 2
        return CaptionLoss(lstm, 2), inputs
    spec = Seq2SeqSpec(
        network=architecture.removeprefix("sampled_"),
        source_vocabulary_size=VOCABULARY_SIZE,
        target_vocabulary_size=VOCABULARY_SIZE,
        hidden_size=64,
        num_layers=1,
    )
    softmax_sample = ()
    if architecture == "sampled_lstm":
        softmax_sample = torch.arange(VOCABULARY_SIZE), -torch.rand(VOCABULARY_SIZE)
    model = TranslationLoss(spec.build(), label_smoothing=0 if softmax_sample else 0.1)
    return model, (collate_sources(sequences), target_ids, False, softmax_sample)


def compute_losses_and_gradients(model, inputs):
    task = SimpleNamespace(seed=0, build_model=lambda dtype: model)
    loss_weights = torch.tensor([0.5, 0.2] if isinstance(model, CaptionLoss) else [0.5])
    compute_objective = objective.Objective(task, torch.device("cpu"), torch.float32)
    total_loss, losses = compute_objective(loss_weights, inputs)
    return losses, *torch.autograd.grad(3 * total_loss, list(model.parameters()))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=15)
@given(sequences=TOKEN_SEQUENCES)
def test_bucket_padding_preserves_losses_and_gradients(architecture, sequences):
    model, inputs = build_model_and_inputs(architecture, sequences)
    expected = compute_losses_and_gradients(model, inputs)
    with simulate_cuda():
        actual = compute_losses_and_gradients(model, inputs)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_forward_pass_never_synchronizes_with_the_device(architecture):
    """A fake tensor has no data, so reading a value raises an error."""
    model, inputs = build_model_and_inputs(architecture, [[2, 3], [4]])
    with simulate_cuda(), FakeTensorMode(allow_non_fake_inputs=True) as mode:
        losses = model(*model.pad_to_bucket(*map_tensors(mode.from_tensor, inputs)))
    assert isinstance(losses, FakeTensor)
