import pytest
import torch
from torch import nn

from stylecap.training.optimizers.muon import Muon, orthogonalize_matrices

LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1
BATCH_SHAPES = [(3, 16, 64), (3, 64, 16)]


def orthogonalize_by_svd(matrix):
    """Apply three Newton-Schulz steps to the singular values of `matrix`, in fp64."""
    left, singular_values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    singular_values = singular_values / torch.linalg.vector_norm(singular_values, 8)
    for _ in range(3):
        singular_values = (
            3.4445 * singular_values - 4.775 * singular_values**3 + 2.0315 * singular_values**5
        )
    return (left * singular_values @ right).float()


def build_muon(matrices, other_parameters=()):
    groups = [{"params": matrices, "orthogonal": True}, {"params": other_parameters}]
    return Muon(groups, torch.float32, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)


@pytest.mark.parametrize("shape", BATCH_SHAPES)
def test_singular_values_are_near_one(shape):
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(100 * torch.randn(shape)))
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25


@pytest.mark.parametrize("shape", BATCH_SHAPES)
def test_orthogonalization_matches_svd_at_any_scale(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.tensor([1e-4, 1, 1e4])[:, None, None]
    expected = torch.stack([orthogonalize_by_svd(matrix) for matrix in matrices])
    torch.testing.assert_close(orthogonalize_matrices(matrices), expected, atol=1e-4, rtol=0)


def test_zero_gradient_gives_zero_update():
    zeros = torch.zeros(1, 4, 8)
    assert torch.equal(orthogonalize_matrices(zeros), zeros)


def test_steps_match_reference_muon_and_adamw():
    torch.manual_seed(0)
    matrices = [nn.Parameter(torch.randn(shape)) for shape in ((8, 24), (24, 8), (8, 24))]
    embedding = nn.Parameter(torch.randn(8, 24))
    optimizer = build_muon(matrices, [embedding])
    expected_matrices = [matrix.detach().clone() for matrix in matrices]
    momentums = [torch.zeros_like(matrix) for matrix in matrices]
    expected_embedding = embedding.detach().clone()
    adamw = torch.optim.AdamW([expected_embedding], LEARNING_RATE, weight_decay=WEIGHT_DECAY)

    for _ in range(4):
        for matrix, expected, momentum in zip(matrices, expected_matrices, momentums, strict=True):
            matrix.grad = torch.randn_like(matrix)
            momentum.mul_(0.9).add_(matrix.grad)
            update = orthogonalize_by_svd(matrix.grad + 0.9 * momentum)
            expected -= LEARNING_RATE * (WEIGHT_DECAY * expected + 0.2 * 24**0.5 * update)
        embedding.grad = torch.randn_like(embedding)
        expected_embedding.grad = embedding.grad.clone()
        optimizer.step()
        adamw.step()

        torch.testing.assert_close(matrices, expected_matrices, atol=2e-6, rtol=0)
        torch.testing.assert_close(embedding, expected_embedding, atol=0, rtol=0)


def test_update_has_the_direction_and_norm_of_torch_muon():
    """`torch.optim.Muon` takes five Newton-Schulz steps in bf16, so the match is approximate."""
    torch.manual_seed(0)
    actual, expected = (nn.Parameter(torch.zeros(16, 64)) for _ in range(2))
    optimizer = build_muon([actual])
    torch_optimizer = torch.optim.Muon(
        [expected], LEARNING_RATE, WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(4):
        expected.grad = torch.randn_like(expected)
        actual.grad = expected.grad.clone()
        optimizer.step()
        torch_optimizer.step()
    assert torch.cosine_similarity(actual.flatten(), expected.flatten(), dim=0) > 0.95
    assert 0.85 < actual.norm() / expected.norm() < 1.15
