import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.artifacts.specs import Seq2SeqSpec
from stylecap.data.collate import collate_sources, collate_targets
from stylecap.text.special_tokens import PAD_ID


def build_random_network(architecture, num_layers):
    """Return a network without zero-initialized layers, so that every layer affects the output."""
    torch.manual_seed(0)
    spec = Seq2SeqSpec(
        network=architecture,
        source_vocabulary_size=20,
        target_vocabulary_size=20,
        hidden_size=64,
        num_layers=num_layers,
    )
    network = spec.build().requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(std=0.2)
    return network


def compute_states(network, pairs):
    sources, targets = zip(*pairs, strict=True)
    target_ids = collate_targets(targets)
    return network(collate_sources(sources), target_ids, target_ids != PAD_ID)


@pytest.mark.parametrize("architecture", ["transformer", "lstm", "autoencoder"])
def test_cached_steps_in_padded_batch_match_teacher_forcing(architecture):
    network = build_random_network(architecture, num_layers=2)
    sources, targets = [[5, 6, 7, 8], [9]], [[3, 4, 5], [6, 7, 8]]
    state, step_states = network.init_state(collate_sources(sources)), []
    for token_ids in collate_targets(targets).T:
        hidden_states, state = network.step(token_ids[:, None], state)
        step_states.append(hidden_states[:, 0])
    for actual, source, target in zip(torch.stack(step_states, 1), sources, targets, strict=True):
        expected = compute_states(network, [(source, target)])
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=5))
def test_padding_does_not_change_transformer_states(pair_lengths):
    network = build_random_network("transformer", num_layers=1)
    pairs = [
        [torch.randint(2, 9, (length,)).tolist() for length in lengths] for lengths in pair_lengths
    ]
    expected = torch.cat([compute_states(network, [pair]) for pair in pairs])
    torch.testing.assert_close(compute_states(network, pairs), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["lstm", "autoencoder"])
def test_lstm_runs_in_bf16_on_any_cpu(architecture):
    network, pairs = build_random_network(architecture, num_layers=1), [([5, 6, 7], [3, 4])]
    expected = compute_states(network, pairs)
    with torch.autocast("cpu", torch.bfloat16):
        actual = compute_states(network, pairs)
    torch.testing.assert_close(actual.float(), expected, atol=0.05, rtol=0)
