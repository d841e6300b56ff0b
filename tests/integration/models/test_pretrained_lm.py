from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import build_language_model

from stylecap.data.collate import pad_sequences
from stylecap.models.injected_norm import InjectedNorm
from stylecap.models.pretrained_lm import PackedSequences, PretrainedLm
from stylecap.text.special_tokens import PAD_ID

PROMPTS = [[1, 27, 47], [1, 81, 154, 63, 12, 180, 42]]
SENTENCES = [[42, 33, 27, 73, 35, 26, 47, 30, 2], [42, 33, 81, 30, 2]]
TOKEN_IDS = st.lists(st.integers(3, 200), min_size=2, max_size=6)


@pytest.fixture(scope="module")
def styled_decoder():
    decoder = PretrainedLm(build_language_model("llama"), 2, torch.float32).requires_grad_(False)
    for name, parameter in decoder.named_parameters():
        if name.endswith("offsets"):
            parameter.normal_(std=0.2)
    return decoder


@pytest.mark.parametrize("is_relative", [False, True])
@pytest.mark.parametrize(
    "model_type", ["llama", "mistral", "qwen3", "gemma2", "gemma3_text", "phi"]
)
def test_logits_match_the_unmodified_model(model_type, is_relative):
    model = build_language_model(model_type)
    expected_logits = [
        model(torch.tensor([prompt + sentence[:5]])).logits[0, len(prompt) :]
        for prompt, sentence in zip(PROMPTS, SENTENCES, strict=True)
    ]

    decoder = PretrainedLm(model, 2, torch.float32, is_relative=is_relative)

    state, step_logits = decoder.init_state(pad_sequences(PROMPTS), torch.zeros(2, 2)), []
    for position in range(5):
        token_ids = torch.tensor([[sentence[position]] for sentence in SENTENCES])
        logits, state = decoder.step(token_ids, state)
        step_logits.append(logits[:, 0])
    torch.testing.assert_close(
        torch.stack(step_logits, 1), torch.stack(expected_logits), atol=1e-3, rtol=0
    )


def test_cached_steps_match_training_loss_with_mixed_styles_and_lengths(styled_decoder):
    style_weights = torch.tensor([[1.0, 0.0], [0.3, 0.7]])
    expected_losses = styled_decoder(
        pad_sequences(PROMPTS), pad_sequences(SENTENCES), style_weights
    )
    for prompt, sentence, row_weights, expected in zip(
        PROMPTS, SENTENCES, style_weights, expected_losses, strict=True
    ):
        state, loss = styled_decoder.init_state(pad_sequences([prompt]), row_weights[None]), 0
        for token_id, label in pairwise(sentence):
            # Both beams continue beam 1, which must not attend to the tokens of beam 0.
            state = styled_decoder.reorder_state(state, torch.tensor([0]), torch.tensor([[-1, -1]]))
            logits, state = styled_decoder.step(torch.tensor([[50, token_id]]), state)
            loss -= logits[0, 1].log_softmax(-1)[label]
        assert float(loss) == pytest.approx(float(expected), rel=1e-4)


@settings(max_examples=15)
@given(prefix=TOKEN_IDS, sentences=st.lists(TOKEN_IDS, min_size=1, max_size=4))
def test_packed_loss_is_the_sum_of_the_separate_losses(styled_decoder, prefix, sentences):
    token_ids, segment_ids, labels = list(prefix), [0] * len(prefix), [PAD_ID] * len(prefix)
    for segment_id, sentence in enumerate(sentences, 1):
        token_ids += sentence[:-1]
        segment_ids += [segment_id] * (len(sentence) - 1)
        labels += sentence[1:]
    sequences = PackedSequences(*(torch.tensor([row]) for row in (token_ids, segment_ids, labels)))
    style_weights = torch.tensor([[0.5, 0.2]])

    packed_loss = styled_decoder.compute_losses(sequences, style_weights)

    prompts = torch.tensor([prefix] * len(sentences))
    losses = styled_decoder(
        prompts, pad_sequences(sentences), style_weights.repeat(len(prompts), 1)
    )
    assert float(packed_loss) == pytest.approx(float(losses.sum()), rel=1e-4)


def test_only_norms_and_lora_adapters_are_stored(styled_decoder):
    module_types = {
        type(module)
        for module in styled_decoder.modules()
        if list(module.parameters(recurse=False))
    }
    assert module_types == {InjectedNorm}
    lora_decoder = PretrainedLm(build_language_model("llama"), 2, torch.float32, lora_rank=2)
    added_names = lora_decoder.state_dict().keys() - styled_decoder.state_dict().keys()
    assert added_names and all(".lora_" in name for name in added_names)
