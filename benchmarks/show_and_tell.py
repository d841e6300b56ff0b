"""Time `short-run` and Show and Tell (Vinyals et al., 2015) to a target CIDEr.

Both train on the same cached features. docs/results.md describes the method.
"""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, product
from pathlib import Path
from typing import NamedTuple

import cyclopts
import torch
import torch.nn.functional as F
from tables import TestSet
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

import stylecap
from stylecap.config import DlnSettings, parse_settings
from stylecap.config.captioner import BackboneConfig
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.evaluation.metrics.ptb_tokenizer import tokenize_caption
from stylecap.generation.beam_search import beam_search
from stylecap.inference.captioner import Captioner
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.io.paths import get_home_directory
from stylecap.training.checkpoint import CheckpointManager

START_ID, END_ID, UNKNOWN_ID = range(3)
# Pairs of hidden size and learning rate. A hidden size of 512 is slower to reach any score.
BASELINE_CONFIGS = (256, 2e-3), (128, 4e-3)
BATCH_SIZE, MIN_WORD_COUNT = 64, 5
BEAM_SIZE, MAX_TOKENS, LENGTH_PENALTY = 3, 20, 0.7
FIRST_EVALUATION_STEP, EVALUATION_INTERVAL_STEPS = 400, 200
INITIAL_MINUTES, BUDGET_GROWTH_FACTOR = 0.15, 1.25


class Measurement(NamedTuple):
    """The test CIDEr of the run `label` after `seconds` of training."""

    seconds: float
    cider: float
    label: str


class ShowAndTell(nn.Module):
    """An LSTM whose first input is the image. Its decoding state is `[hidden, cell]`."""

    def __init__(self, feature_size: int, vocabulary_size: int, hidden_size: int) -> None:
        super().__init__()
        self.image_projection = nn.Sequential(
            nn.Linear(feature_size, hidden_size), nn.BatchNorm1d(hidden_size)
        )
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)
        self.lstm = nn.LSTM(hidden_size, hidden_size)
        self.output = nn.Sequential(nn.Dropout(0.3), nn.Linear(hidden_size, vocabulary_size))

    def forward(self, features: Tensor, captions: list[Tensor]) -> Tensor:
        """Return the mean cross-entropy of `captions`, given `features`, (batch_size, size)."""
        token_ids = pad_sequence(captions)  # (length, batch_size)
        lengths = torch.tensor([len(caption) - 1 for caption in captions])
        inputs = torch.cat([self.image_projection(features)[None], self.embedding(token_ids[:-1])])
        hidden_states, _ = self.lstm(inputs)
        hidden_states, labels = (
            pack_padded_sequence(sequences[1:], lengths, enforce_sorted=False).data
            for sequences in (hidden_states, token_ids)
        )
        return F.cross_entropy(self.output(hidden_states), labels)

    def init_state(self, features: Tensor) -> list[Tensor]:
        """Return the state after `features`, as two (batch_size, 1, hidden_size) tensors."""
        _, state = self.lstm(self.image_projection(features)[None])
        return [tensor.transpose(0, 1) for tensor in state]

    def step(self, token_ids: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Decode `token_ids`, (batch_size, beam_size). Return the next logits and the state."""
        flat_state = tuple(tensor.flatten(0, 1)[None] for tensor in state)
        _, flat_state = self.lstm(self.embedding(token_ids.flatten())[None], flat_state)
        state = [tensor.view(*token_ids.shape, -1) for tensor in flat_state]
        return self.output(state[0]), state

    def reorder_state(
        self, state: list[Tensor], batch_indices: Tensor, beam_indices: Tensor
    ) -> list[Tensor]:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        return [tensor[batch_indices[:, None], beam_indices] for tensor in state]


class Benchmark:
    """Trains either system on `train_set`, and scores it on `test_set`."""

    def __init__(self, train_set: TestSet, test_set: TestSet) -> None:
        self._test_set = test_set
        self._evaluator = CaptionEvaluator(test_set.references, "en")
        backbone = resolve_backbone_spec(BackboneConfig())
        self._train_features = _pool_features(train_set.load_features(backbone))
        self._test_features = _pool_features(test_set.load_features(backbone))

        image_indices: list[int] = []
        captions: list[list[str]] = []
        for image_index, references in enumerate(train_set.references):
            image_indices += [image_index] * len(references)
            captions += map(tokenize_caption, references)
        word_counts = Counter(chain.from_iterable(captions))
        frequent_words = [word for word in word_counts if word_counts[word] >= MIN_WORD_COUNT]
        self._vocabulary = ["", "", "", *frequent_words]  # the special tokens come first
        ids_by_word = {word: token_id for token_id, word in enumerate(self._vocabulary)}
        self._image_indices = torch.tensor(image_indices)
        self._captions = [
            torch.tensor([START_ID, *(ids_by_word.get(word, UNKNOWN_ID) for word in words), END_ID])
            for words in captions
        ]

    def measure_baseline(self, hidden_size: int, learning_rate: float) -> Iterator[Measurement]:
        """Train Show and Tell indefinitely, and yield periodic scores. Scoring is not timed."""
        torch.manual_seed(0)
        model = ShowAndTell(self._train_features.shape[1], len(self._vocabulary), hidden_size)
        optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
        epochs = (torch.randperm(len(self._captions)).split(BATCH_SIZE)[:-1] for _ in count())
        name = f"Show and Tell, hidden size {hidden_size}, learning rate {learning_rate}"
        seconds = 0.0
        for step, batch_indices in enumerate(chain.from_iterable(epochs), 1):
            start_time = time.monotonic()
            features = self._train_features[self._image_indices[batch_indices]]
            model(features, [self._captions[index] for index in batch_indices]).backward()
            optimizer.step()
            optimizer.zero_grad()
            seconds += time.monotonic() - start_time
            if step >= FIRST_EVALUATION_STEP and step % EVALUATION_INTERVAL_STEPS == 0:
                cider = self._compute_cider(self._generate_baseline_captions(model.eval()))
                yield Measurement(seconds, cider, f"{name}: {step} steps")
                model.train()

    def measure_stylecap(self, data_settings: dict[str, object]) -> Iterator[Measurement]:
        """Yield the scores of `short-run` under growing time budgets.

        Each budget needs its own run, because the learning rate decays to zero at a run's end.
        """
        stages_directory = get_home_directory() / "stages"
        for run_index in count():
            minutes = round(INITIAL_MINUTES * BUDGET_GROWTH_FACTOR**run_index, 2)
            shutil.rmtree(stages_directory, ignore_errors=True)
            with tempfile.TemporaryDirectory() as output_directory:
                settings = parse_settings(
                    DlnSettings,
                    data_settings,
                    {"preset": "short-run", "minutes": minutes},
                    {"workers": 0, "out": output_directory},
                )
                captioner = stylecap.load(stylecap.train(settings))
            assert isinstance(captioner, Captioner)
            seconds = sum(
                CheckpointManager(directory).load_state().seconds
                for directory in stages_directory.glob("*")
            )
            requests = self._test_set.prepare_requests(captioner)
            cider = self._compute_cider([*captioner.generate(product(requests, ["plain"]))])
            yield Measurement(seconds, cider, f"`short-run`, `--minutes {minutes}`")

    @torch.inference_mode()
    def _generate_baseline_captions(self, model: ShowAndTell) -> list[str]:
        def ban_unknown_token(scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
            scores[..., UNKNOWN_ID] = -torch.inf

        hypotheses = beam_search(
            model,
            model.init_state(self._test_features),
            torch.full((len(self._test_features),), MAX_TOKENS),
            start_id=START_ID,
            end_id=END_ID,
            beam_size=BEAM_SIZE,
            length_penalty=LENGTH_PENALTY,
            logits_processor=ban_unknown_token,
            num_return_sequences=BEAM_SIZE,
        )
        return [
            " ".join(self._vocabulary[token_id] for token_id in best.tokens)
            for best, *_ in hypotheses
        ]

    def _compute_cider(self, captions: list[str]) -> float:
        return 100 * float(self._evaluator.compute_scores("plain", captions, java=False)["cider"])


def _pool_features(features: Tensor) -> Tensor:
    """Concatenate the pooled vector and the grid's mean of `features`, (images, 1 + grid, size)."""
    return torch.cat([features[:, 0], features[:, 1:].mean(1)], 1).float()


def run_until_target(
    measurements: Iterator[Measurement], target_cider: float, max_seconds: float
) -> Measurement:
    """Consume `measurements` until `target_cider` or `max_seconds`, and return the best."""
    history = []
    for measurement in measurements:
        seconds, cider, label = measurement
        print(f"  {label}, {seconds:.1f} s, CIDEr {cider:.1f}", flush=True)
        history.append(measurement)
        if cider >= target_cider or seconds > max_seconds:
            break
    return max(history, key=lambda measurement: measurement.cider)


def main(
    *, images: Path, captions: Path, test: Path, work: Path, cider: float = 46, minutes: float = 4
) -> None:
    """Print the training time of `short-run`, and of Show and Tell's fastest configuration.

    Args:
        images: The directory of training and test images.
        captions: The training captions.
        test: The test captions.
        work: The cache directory for image features.
        cider: The target score. If Show and Tell misses it, its best score becomes the target.
        minutes: The training time after which a system stops short of the target.
    """
    os.environ["STYLECAP_HOME"] = str(work.resolve())
    benchmark = Benchmark(TestSet.from_files(images, captions), TestSet.from_files(images, test))
    baseline_results, max_baseline_seconds = [], 60 * minutes
    for hidden_size, learning_rate in BASELINE_CONFIGS:
        measurements = benchmark.measure_baseline(hidden_size, learning_rate)
        result = run_until_target(measurements, cider, max_baseline_seconds)
        baseline_results.append(result)
        if result.cider >= cider:
            max_baseline_seconds = min(max_baseline_seconds, result.seconds)
    baseline = min(baseline_results, key=lambda result: (-min(result.cider, cider), result.seconds))
    measurements = benchmark.measure_stylecap({"images": [images], "captions": [captions]})
    short_run = run_until_target(measurements, min(cider, baseline.cider), 60 * minutes)
    for result in (baseline, short_run):
        print(f"| {result.label} | {result.cider:.1f} | {result.seconds:.1f} s |")


if __name__ == "__main__":
    cyclopts.run(main)
