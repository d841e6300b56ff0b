import torch
from torch import nn

from stylecap.training.optimizers.row_adam import RowAdam

OPTIONS = {"lr": 0.01, "eps": 1e-3}


def test_each_row_matches_dense_adam_without_momentum_on_the_steps_that_use_it():
    torch.manual_seed(0)
    embedding = nn.Embedding(5, 4, sparse=True)
    optimizer = RowAdam(embedding.parameters(), betas=(0.9, 0.98), weight_decay=0.1, **OPTIONS)
    # Adam skips a parameter without a gradient, so each row has its own step count.
    expected_rows = [nn.Parameter(row.clone()) for row in embedding.weight.detach()]
    adam = torch.optim.Adam(expected_rows, betas=(0.0, 0.98), **OPTIONS)

    for token_ids in ([0, 1, 1], [0, 2], [0], [3, 1, 3, 0], [2, 1]):  # row 4 is never used
        grad_output = torch.randn(len(token_ids), 4)
        # The gradient may alias its argument, and `RowAdam` modifies it in place.
        embedding(torch.tensor(token_ids)).backward(grad_output.clone())
        torch.stack([expected_rows[token_id] for token_id in token_ids]).backward(grad_output)
        optimizer.step()
        adam.step()
        optimizer.zero_grad()
        adam.zero_grad()
        torch.testing.assert_close(embedding.weight, torch.stack(expected_rows), atol=1e-6, rtol=0)


def test_dense_gradients_match_adamw():
    torch.manual_seed(0)
    actual = nn.Parameter(torch.randn(5, 4))
    expected = nn.Parameter(actual.detach().clone())
    optimizer, adamw = RowAdam([actual], **OPTIONS), torch.optim.AdamW([expected], **OPTIONS)
    for _ in range(3):
        actual.grad = torch.randn_like(actual)
        expected.grad = actual.grad.clone()
        optimizer.step()
        adamw.step()
    assert torch.equal(actual, expected)
