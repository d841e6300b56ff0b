"""The keyword reordering model, which turns `grass dog run` into `dog runs on grass`.

It is a denoising model: it learns to restore the keyword sequences of target-language sentences
from their shuffled lemmas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from stylecap.artifacts.specs import KeywordDecoderSpec
from stylecap.config import PivotSettings
from stylecap.data.arrays import RaggedArray
from stylecap.data.collate import pad_sequences
from stylecap.generation.beam_search import beam_search
from stylecap.models.precision import get_default_device
from stylecap.recipes.captioning.domains import Domain, compute_row_splits
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.pivot.mention_prior import ShuffledKeywords
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.special_tokens import END_ID, PAD_ID, START_ID
from stylecap.training.losses import CaptionLoss
from stylecap.training.task import TaskRunner

PHRASE_BREAK_PROBABILITY = 0.4
PHRASE_REVERSAL_PROBABILITY = 0.15
KEYWORD_DROP_PROBABILITY = 0.08
POSITION_NOISE_STDS = 0.0, 1.0, 3.0  # in phrases; language pairs differ in how far phrases move
RELATION_ID = 0  # the id that replaces every relation word, such as `on`, in the lemma sequences
BEAM_SIZE = 3
SEQUENCES_PER_BATCH, SEQUENCES_PER_SHARD = 256, 4096
OMISSION_PENALTY = 6.0  # in nats, for each input keyword that the output lacks


@dataclass(frozen=True)
class ShuffledKeywordInputs:
    """The lemma ids of each row's keyword sequence, which are shuffled as they are read."""

    lemmas: RaggedArray

    def read_batch(self, row_indices: list[int], generator: np.random.Generator) -> Tensor:
        """Return the (batch_size, max_length) inputs of `row_indices`, shuffled by `generator`."""
        rows = self.lemmas.read_rows(row_indices)
        return pad_sequences([[START_ID, *shuffle_keywords(row, generator)] for row in rows])


def shuffle_keywords(lemma_ids: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return `lemma_ids` with phrases moved or reversed, and without relations or some keywords."""
    length = len(lemma_ids)
    break_draws, reversal_draws, drop_draws = generator.random((3, length + 1))
    starts_phrase = (lemma_ids == RELATION_ID) | (break_draws[1:] < PHRASE_BREAK_PROBABILITY)
    phrase_indices = np.cumsum(starts_phrase)
    noise = generator.choice(POSITION_NOISE_STDS) * generator.normal(size=length + 1)
    phrase_positions = np.arange(length + 1) + noise
    is_reversed = reversal_draws[phrase_indices] < PHRASE_REVERSAL_PROBABILITY
    positions_in_phrase = np.arange(length) * np.where(is_reversed, -1, 1)
    shuffled = lemma_ids[np.lexsort((positions_in_phrase, phrase_positions[phrase_indices]))]
    return shuffled[(shuffled != RELATION_ID) & (drop_draws[1:] >= KEYWORD_DROP_PROBABILITY)]


def build_reordering_task(
    plain: Domain, vocabulary: KeywordVocabulary, settings: PivotSettings
) -> CaptionTask:
    """Return the task that restores the `vocabulary` keywords of the `plain` sentences."""
    sequences = [vocabulary.encode(sentence.words) for sentence in plain.sentences]
    lemma_ids = np.array(vocabulary.lemma_ids)
    lemma_ids[vocabulary.relation_ids] = RELATION_ID
    lemma_rows = RaggedArray.from_rows([lemma_ids[sequence].tolist() for sequence in sequences])
    return CaptionTask(
        name="arranger",
        config=settings.reordering,
        seed=settings.seed,
        precision=settings.precision,
        spec=KeywordDecoderSpec(
            prompt_token_id=START_ID,
            vocabulary_size=len(vocabulary),
            hidden_size=settings.reordering.hidden_size,
        ),
        inputs=ShuffledKeywordInputs(lemma_rows),
        targets=RaggedArray.from_rows([[START_ID, *sequence, END_ID] for sequence in sequences]),
        splits=compute_row_splits([plain]),
        lambda_=1.0,
    )


def reorder_keywords(
    sequences: Sequence[ShuffledKeywords],
    vocabulary: KeywordVocabulary,
    task: CaptionTask,
    weights_path: Path,
    runner: TaskRunner,
) -> list[list[str]]:
    """Return the ordered keywords that the model of `task` generates for each of `sequences`.

    `sequences` hold ids from `vocabulary.lemma_ids`, and `weights_path` is the trained model.
    """
    inputs = sorted(set(sequences) - {()}, key=lambda sequence: (len(sequence), sequence))
    shards = list(batched(inputs, SEQUENCES_PER_SHARD))
    reorder_shard = partial(_reorder_shard, task, weights_path, vocabulary)
    outputs = chain(*runner.map_shards(reorder_shard, shards, "reordering"))
    outputs_by_input = dict(zip(inputs, outputs, strict=True))
    return [vocabulary.decode(outputs_by_input.get(sequence, ())) for sequence in sequences]


def _reorder_shard(
    task: CaptionTask,
    weights_path: Path,
    vocabulary: KeywordVocabulary,
    sequences: Sequence[ShuffledKeywords],
) -> list[list[int]]:
    model = task.build_model(torch.float32)
    model.load_state_dict(load_file(weights_path))
    model.to(get_default_device()).eval()
    batches = batched(sequences, SEQUENCES_PER_BATCH)
    return [output for batch in batches for output in _reorder_batch(model, vocabulary, batch)]


@torch.inference_mode()
def _reorder_batch(
    model: CaptionLoss, vocabulary: KeywordVocabulary, sequences: Sequence[ShuffledKeywords]
) -> list[list[int]]:
    device = get_default_device()
    input_ids = pad_sequences([[START_ID, *sequence] for sequence in sequences]).to(device)
    lemma_ids = input_ids.new_tensor(vocabulary.lemma_ids)
    repetition_scores = torch.tensor(vocabulary.repetition_scores, device=device)

    def process_logits(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
        """Ban repeated lemmas in `scores`, and penalize ending before all inputs are used."""
        generated_lemmas = lemma_ids[generated_ids]
        lemma_penalties = torch.zeros_like(scores)
        lemma_penalties.scatter_add_(-1, generated_lemmas, repetition_scores[generated_ids])
        scores += lemma_penalties[..., lemma_ids]
        input_lemmas = input_ids[batch_indices, None, 1:]
        is_absent = (input_lemmas[..., None] != generated_lemmas[:, :, None]).all(-1)
        scores[..., END_ID] -= OMISSION_PENALTY * (is_absent & (input_lemmas != PAD_ID)).sum(-1)
        scores[..., START_ID] = -torch.inf

    max_lengths = torch.full((len(input_ids),), 2 * input_ids.shape[1] + 2, device=device)
    results = beam_search(
        model.decoder,
        model.decoder.init_state(input_ids),
        max_lengths,
        start_id=START_ID,
        end_id=END_ID,
        beam_size=BEAM_SIZE,
        length_penalty=0,
        logits_processor=process_logits,
        num_return_sequences=1,
    )
    return [hypotheses[0].tokens for hypotheses in results]
