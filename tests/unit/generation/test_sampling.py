import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.generation.sampling import sample_sequences

START_ID = END_ID = 0
MAX_LENGTH = 12


class BigramDecoder:
    """Its state is each row's matrix of logits, (batch_size, vocabulary_size, vocabulary_size)."""

    def step(self, token_ids, state):
        return state[torch.arange(len(state))[:, None], token_ids], state

    def reorder_state(self, state, batch_indices, beam_indices):
        return state[batch_indices]


def run_sampling(logits, uniforms, min_probability_ratio=0.0, logits_processor=lambda *_: None):
    return sample_sequences(
        BigramDecoder(),
        logits,
        uniforms,
        start_id=START_ID,
        end_id=END_ID,
        temperatures=torch.ones(MAX_LENGTH),
        min_probability_ratio=min_probability_ratio,
        logits_processor=logits_processor,
    )


@given(st.integers(0, 1000), st.integers(1, 4))
def test_samples_of_a_row_do_not_depend_on_its_batch(seed, batch_size):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(batch_size, 4, 4, generator=generator)
    uniforms = torch.rand(batch_size, 3, MAX_LENGTH, generator=generator)
    expected = [
        run_sampling(row[None], numbers[None])[0]
        for row, numbers in zip(logits, uniforms, strict=True)
    ]
    assert run_sampling(logits, uniforms) == expected


def test_frequencies_follow_the_probabilities_above_the_minimum():
    probabilities = torch.tensor([[0, 0.6, 0.3, 0.1], *[[1, 0, 0, 0]] * 3])
    uniforms = torch.rand(1, 2000, MAX_LENGTH, generator=torch.Generator().manual_seed(0))
    (samples,) = run_sampling(probabilities.log()[None], uniforms, min_probability_ratio=0.2)
    counts = torch.tensor([tokens[0] for tokens, _ in samples]).bincount(minlength=4)
    assert (counts / 2000).tolist() == pytest.approx([0, 2 / 3, 1 / 3, 0], abs=0.03)


def test_row_in_which_every_token_is_banned_has_no_sample():
    def ban_all_tokens(scores, *_):
        scores.fill_(-torch.inf)

    uniforms = torch.rand(1, 2, MAX_LENGTH)
    assert run_sampling(torch.zeros(1, 4, 4), uniforms, logits_processor=ban_all_tokens) == [[]]
