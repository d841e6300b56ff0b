from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.data.collate import pad_sequences
from stylecap.generation.beam_search import beam_search, compute_top_k
from stylecap.models.content_encoders import KeywordEncoder
from stylecap.models.lstm_decoder import LstmDecoder

START_ID, END_ID, WORD_IDS = 0, 1, (2, 3, 4)
LSTM_MAX_TOKENS = 4


def build_random_decoder(seed):
    torch.manual_seed(seed)
    decoder = LstmDecoder(KeywordEncoder(5, 8), 5, 8, num_styles=2, dropout=0, use_attention=True)
    decoder.eval().requires_grad_(False)
    decoder.norm.offsets.normal_()
    decoder.output.weight.normal_()
    return decoder


def ban_start_token_and_empty_output(scores, generated_ids, batch_indices):
    scores[..., START_ID] = -torch.inf
    if not generated_ids.shape[-1]:
        scores[..., END_ID] = -torch.inf


def run_search(decoder, state, max_tokens, beam_size, length_penalty, num_return_sequences):
    return beam_search(
        decoder,
        state,
        torch.tensor(max_tokens),
        start_id=START_ID,
        end_id=END_ID,
        beam_size=beam_size,
        length_penalty=length_penalty,
        logits_processor=ban_start_token_and_empty_output,
        num_return_sequences=num_return_sequences,
    )


def search_lstm(decoder, prompts, style_weights, beam_size, length_penalty=1.0):
    state = decoder.init_state(pad_sequences(prompts), style_weights)
    max_tokens = [LSTM_MAX_TOKENS] * len(prompts)
    return run_search(decoder, state, max_tokens, beam_size, length_penalty, beam_size)


def list_all_sequences(max_tokens):
    lengths = range(1, max_tokens + 1)
    return [list(tokens) for length in lengths for tokens in product(WORD_IDS, repeat=length)]


@given(st.integers(0, 1000), st.sampled_from([0, 0.7, 1, 2]))
def test_large_beam_matches_exhaustive_search(seed, length_penalty):
    decoder, prompts = build_random_decoder(seed), [[2], [4, 3, 3, 2]]
    style_weights = torch.tensor([[0.0, 0.0], [0.5, 1.0]])
    results = search_lstm(decoder, prompts, style_weights, 200, length_penalty)

    sequences = list_all_sequences(LSTM_MAX_TOKENS)
    token_ids = pad_sequences(sequences, [START_ID], [END_ID])
    lengths = torch.tensor([len(sequence) + 1 for sequence in sequences])
    for prompt, row_weights, (best, *_) in zip(prompts, style_weights, results, strict=True):
        prompt_ids = pad_sequences([prompt] * len(sequences))
        losses = decoder(prompt_ids, token_ids, row_weights.expand(len(sequences), -1))
        scores = -losses / lengths**length_penalty
        assert best.tokens == sequences[scores.argmax()]
        assert best.score == pytest.approx(float(scores.max()), abs=1e-4)


@given(
    st.lists(st.lists(st.sampled_from(WORD_IDS), min_size=1, max_size=6), min_size=2, max_size=5)
)
def test_row_does_not_depend_on_its_batch(prompts):
    decoder = build_random_decoder(0)
    style_weights = torch.rand(len(prompts), 2)
    results = search_lstm(decoder, prompts, style_weights, beam_size=3)
    for prompt, row_weights, hypotheses in zip(prompts, style_weights, results, strict=True):
        (expected,) = search_lstm(decoder, [prompt], row_weights[None], beam_size=3)
        assert [tokens for _, tokens in hypotheses] == [tokens for _, tokens in expected]


class TableDecoder:
    """Random logits for every prefix, which is indexed as a number in base `VOCABULARY_SIZE`."""

    VOCABULARY_SIZE, MAX_TOKENS = 5, 5

    def __init__(self, seed):
        generator = torch.Generator().manual_seed(seed)
        shape = self.VOCABULARY_SIZE**self.MAX_TOKENS, self.VOCABULARY_SIZE
        self.logits, self.step_count = 2 * torch.randn(shape, generator=generator), 0

    def step(self, tokens, state):
        self.step_count += 1
        prefix_indices = state * self.VOCABULARY_SIZE + tokens
        return self.logits[prefix_indices], prefix_indices

    def reorder_state(self, state, batch_indices, beam_indices):
        return state[batch_indices[:, None], beam_indices]

    def run_beam_search(self, max_tokens, beam_size, length_penalty):
        state = torch.zeros(len(max_tokens), 1, dtype=torch.long)
        return run_search(self, state, max_tokens, beam_size, length_penalty, 1)

    def run_exhaustive_search(self, max_tokens, length_penalty):
        log_probs = self.logits.log_softmax(-1).numpy()

        def compute_score(tokens):
            prefix_index, total = 0, 0.0
            for token in (*tokens, END_ID):
                total += log_probs[prefix_index, token]
                prefix_index = prefix_index * self.VOCABULARY_SIZE + token
            return total / (len(tokens) + 1) ** length_penalty

        return max(list_all_sequences(max_tokens), key=compute_score)


@pytest.mark.parametrize("length_penalty", [0, 0.6, 1, 1.5])
def test_early_stopping_matches_exhaustive_search_with_per_row_limits(length_penalty):
    max_tokens = [5, 2, 4]
    for seed in range(150):
        decoder = TableDecoder(seed)
        results = decoder.run_beam_search(max_tokens, len(WORD_IDS) ** 5, length_penalty)
        expected = [decoder.run_exhaustive_search(limit, length_penalty) for limit in max_tokens]
        assert [best.tokens for best, *_ in results] == expected, f"seed={seed}"


@pytest.mark.parametrize("beam_size", [1, 2, 4])
def test_row_does_not_depend_on_length_limits_of_other_rows(beam_size):
    max_tokens = [1, 5, 3]
    for seed in range(30):
        decoder = TableDecoder(seed)
        expected = [decoder.run_beam_search([limit], beam_size, 1)[0] for limit in max_tokens]
        assert decoder.run_beam_search(max_tokens, beam_size, 1) == expected, f"seed={seed}"


def test_search_stops_once_no_continuation_can_outscore_the_best():
    decoder = TableDecoder(0)
    decoder.logits[0, 2] = decoder.logits[2, END_ID] = 30
    ((best, *_),) = decoder.run_beam_search([5], 3, 1)
    assert (best.tokens, decoder.step_count) == ([2], 2)


def test_improbable_repetition_loop_is_pruned_by_finished_hypotheses():
    decoder = TableDecoder(0)
    decoder.logits.fill_(-30)
    decoder.logits[0, 2:] = torch.tensor([0.4, 0.35, 0.25]).log()
    decoder.logits[2, END_ID] = 0
    decoder.logits[3, [END_ID, 3]] = torch.tensor([0.6, 0.4]).log()
    for prefix in ("33", "333", "3333"):
        decoder.logits[int(prefix, 5), 3] = 0
    decoder.logits[int("33333", 5), END_ID] = 0
    assert decoder.run_exhaustive_search(5, 1) == [3] * 5
    ((best, *_),) = decoder.run_beam_search([5], 2, 1)
    assert best.tokens == [2]


@given(st.integers(0, 1000), st.integers(1, 3000), st.integers(1, 10))
def test_compute_top_k_matches_torch_topk(seed, size, k):
    scores = torch.randn(2, 3, size, generator=torch.Generator().manual_seed(seed))
    values, indices = compute_top_k(scores, k)
    assert torch.equal(values, scores.topk(min(k, size)).values)
    assert torch.equal(scores.gather(-1, indices), values)
