"""Predicting an image's keywords, in the order in which a caption would use them."""

import torch
from torch import Tensor

from stylecap.generation.beam_search import beam_search
from stylecap.models.lstm_decoder import LstmDecoder
from stylecap.text.keywords import FIRST_KEYWORD_ID, KeywordVocabulary
from stylecap.text.special_tokens import END_ID, START_ID

BEAM_SIZE = 8
NUM_SAMPLES = 16
REFERENCES_PER_IMAGE = 5
# In nats: the reward for a keyword that some reference would mention, and the cost of any keyword.
MENTION_REWARD, KEYWORD_COST = 10.0, 3.0
# A less probable next keyword earns no reward, or it would be appended out of context.
MIN_REWARDED_LOG_PROBABILITY = -3.0


@torch.inference_mode()
def predict_keywords(
    tagger: LstmDecoder, features: Tensor, vocabulary: KeywordVocabulary, max_keywords: int
) -> list[tuple[list[str], float]]:
    """Return at most `max_keywords` words of `vocabulary` for each image, and a confidence.

    `features` is (batch_size, positions, feature_size). The most probable sequence of `tagger` is
    short and generic, so the search rewards each keyword by the probability that at least one of
    five references mentions it. The confidence is the mean rate at which one reference does.
    """
    device = features.device
    biases = [vocabulary.logit_bias.get(word, 0) for word in vocabulary.words]
    logit_bias = torch.tensor([0] * FIRST_KEYWORD_ID + biases, dtype=torch.float32, device=device)
    mention_rates = _estimate_mention_rates(tagger, features, logit_bias, max_keywords)
    rewards = MENTION_REWARD * (1 - (1 - mention_rates) ** REFERENCES_PER_IMAGE) - KEYWORD_COST
    rewards[:, START_ID], rewards[:, [END_ID, *vocabulary.relation_ids]] = -torch.inf, 0
    lemma_ids = torch.tensor(vocabulary.lemma_ids, device=device)
    repetition_scores = torch.tensor(vocabulary.repetition_scores, device=device)

    def process_logits(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
        if vocabulary.logit_bias:
            scores.copy_((scores + logit_bias).log_softmax(-1))
        row_rewards = rewards[batch_indices, None]
        is_probable = scores > MIN_REWARDED_LOG_PROBABILITY
        scores += torch.where(is_probable, row_rewards, row_rewards.clamp(max=0))
        lemma_scores = torch.zeros_like(scores).scatter_add_(
            -1, lemma_ids[generated_ids], repetition_scores[generated_ids]
        )
        scores += lemma_scores[..., lemma_ids]  # after `rocks`, both `rocks` and `rock` are banned
        if not generated_ids.shape[-1]:
            scores[..., END_ID] = -torch.inf

    results = beam_search(
        tagger,
        tagger.init_state(features),
        torch.full((len(features),), max_keywords, device=device),
        start_id=START_ID,
        end_id=END_ID,
        beam_size=BEAM_SIZE,
        length_penalty=0,
        logits_processor=process_logits,
        num_return_sequences=BEAM_SIZE,
    )
    return [
        (vocabulary.decode(best.tokens), float(rates[best.tokens].mean()))
        for (best, *_), rates in zip(results, mention_rates, strict=True)
    ]


def _estimate_mention_rates(
    tagger: LstmDecoder, features: Tensor, logit_bias: Tensor, max_keywords: int
) -> Tensor:
    """Return the probability, (batch_size, vocabulary_size), that one caption has each keyword.

    Every image is sampled with the same random numbers, so that none depends on its batch.
    """
    batch_indices = torch.arange(len(features), device=features.device)
    token_ids = batch_indices.new_full((len(features), NUM_SAMPLES), START_ID)
    state = tagger.reorder_state(
        tagger.init_state(features), batch_indices, torch.zeros_like(token_ids)
    )
    uniform_samples = torch.rand(
        max_keywords, NUM_SAMPLES, 1, generator=torch.Generator().manual_seed(0)
    )
    is_unfinished = torch.ones_like(token_ids, dtype=torch.bool)
    expected_counts = batch_indices.new_zeros(())
    for uniform_sample in uniform_samples.to(features.device):
        logits, state = tagger.step(token_ids, state)
        probabilities = (logits + logit_bias).softmax(-1)
        expected_counts = expected_counts + probabilities * is_unfinished[..., None]
        token_ids = (probabilities.cumsum(-1)[..., :-1] < uniform_sample).sum(-1)
        is_unfinished &= token_ids != END_ID
    return expected_counts.clamp(max=1).mean(1)
