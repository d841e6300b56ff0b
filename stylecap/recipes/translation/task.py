"""The training task of a translator."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from stylecap.artifacts.specs import Seq2SeqSpec
from stylecap.config import Precision
from stylecap.config.translator import TranslatorConfig
from stylecap.data.arrays import load_mmap_array
from stylecap.data.collate import collate_sources, collate_targets
from stylecap.data.datasets import TranslationDataset
from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory
from stylecap.models.precision import resolve_dtype
from stylecap.models.seq2seq import Seq2SeqNetwork, compute_teacher_forcing_metrics
from stylecap.text.special_tokens import PAD_ID
from stylecap.training.losses import TranslationLoss
from stylecap.training.optimizers.muon import Muon
from stylecap.training.optimizers.row_adam import RowAdam
from stylecap.training.task import Batch, ValidationScores

# The exact loss gives every word that is absent from a batch a tiny gradient. With the default
# epsilon, Adam would scale it to a full step, and the logits of rare words would fall too far.
OUTPUT_ADAM_EPSILON = 3e-5


@dataclass(frozen=True)
class TranslationTask:
    """The `TrainingTask` that fits the network `spec` to `dataset`."""

    name: str
    config: TranslatorConfig
    seed: int
    precision: Precision
    spec: Seq2SeqSpec
    dataset: TranslationDataset

    @cached_property
    def fingerprint(self) -> str:
        """The digest of all fields, which identifies the checkpoint."""
        return compute_digest(self)

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weight of the only loss term."""
        return {"translation": 1.0}

    @cached_property
    def validation_size(self) -> int:
        """The size of the validation set, in `config.batch_unit`."""
        _, targets = self.dataset.read_validation_pairs()
        in_tokens = self.config.batch_unit == "tokens"
        return sum(len(target) + 1 for target in targets) if in_tokens else len(targets)

    def with_batch_size(self, pair_count: int) -> Self:
        """Return a copy whose micro-batches have `pair_count` pairs."""
        sampler = self.dataset.sampler.with_batch_size(pair_count)
        return replace(self, dataset=replace(self.dataset, sampler=sampler))

    def build_model(self, dtype: torch.dtype) -> TranslationLoss:
        """Return the initialized network with its loss. No weights are frozen to `dtype`."""
        network = self.spec.build(self.config.dropout)
        for embedding in (network.source_embedding, network.embedding):
            embedding.sparse = self.config.optimizer == "row_adam"
        # The output bias starts at the unigram log-probabilities.
        counts = torch.tensor(load_mmap_array(self.dataset.target_counts_path))
        network.head[1].data.copy_((counts / counts.sum()).log())
        if self.config.embedding_init_pairs:
            self._initialize_embeddings(network)
        return TranslationLoss(network, self.config.label_smoothing)

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return the optimizer of `model`. Weight decay and Muon apply only to hidden matrices."""
        parameters, config = dict(model.named_parameters()), self.config
        hidden_names = [
            name for name in parameters if "embedding" not in name and "output" not in name
        ]
        matrices = [parameters.pop(name) for name in hidden_names if parameters[name].dim() == 2]
        groups: list[dict[str, Any]] = [{"params": matrices, "weight_decay": config.weight_decay}]
        if self.spec.network != "transformer" and not config.sampled_softmax_size:
            output = parameters.pop("network.output.weight")
            groups.append({"params": [output], "weight_decay": 0.0, "eps": OUTPUT_ADAM_EPSILON})
        groups.append({"params": list(parameters.values()), "weight_decay": 0.0})
        options: dict[str, Any] = {"lr": config.learning_rate, "betas": (0.9, 0.98), "fused": True}
        match config.optimizer:
            case "adam":
                return torch.optim.AdamW(groups, **options)
            case "row_adam":
                return RowAdam(groups, **options)
            case "muon":
                groups[0]["orthogonal"] = True
                return Muon(groups, resolve_dtype(self.precision, matrices[0].device), **options)

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index`, which depends only on `index` and `seed`."""
        pair_indices = self.dataset.sampler.sample_batch(index, self.seed)
        sources, targets = self.dataset.train.read_pairs(pair_indices)
        target_ids = collate_targets(targets)
        candidates = (
            self._sample_candidates(target_ids, index) if self.config.sampled_softmax_size else ()
        )
        use_dropout = self.dataset.sampler.get_epoch(index) >= self.config.dropout_start_epoch
        inputs = collate_sources(sources), target_ids, use_dropout, candidates
        return Batch(inputs, (target_ids[:, 1:] != PAD_ID).sum()[None].float())

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return the teacher-forced loss, perplexity and accuracy on the validation pairs."""
        assert isinstance(model, TranslationLoss)
        loss, accuracy = compute_teacher_forcing_metrics(
            model.network, *self.dataset.read_validation_pairs()
        )
        return {"loss": loss, "perplexity": math.exp(min(loss, 50)), "accuracy": accuracy}

    def compute_initial_embeddings(self) -> dict[str, np.ndarray]:
        """Return the `source` and `target` embeddings, from a sample of the training pairs."""
        # Imported here because scikit-learn is slow to load, and only one worker needs it.
        from stylecap.recipes.translation.embedding_init import compute_initial_embeddings

        indices, spec = load_mmap_array(self.dataset.sampler.sorted_indices_path), self.spec
        stride = math.ceil(len(indices) / self.config.embedding_init_pairs)
        sources, targets = self.dataset.train.read_pairs(np.sort(indices[::stride]))
        vocabulary_sizes = spec.source_vocabulary_size, spec.target_vocabulary_size
        source, target = compute_initial_embeddings(
            sources, targets, vocabulary_sizes, spec.hidden_size, self.seed
        )
        return {"source": source.astype(np.float32), "target": target.astype(np.float32)}

    def _initialize_embeddings(self, network: Seq2SeqNetwork) -> None:
        """Copy the initial embeddings into `network`. One worker computes and caches them."""

        def write_embeddings(path: Path) -> None:
            np.savez(path, allow_pickle=False, **self.compute_initial_embeddings())

        key = compute_digest(self.dataset, self.spec, self.seed, self.config.embedding_init_pairs)
        cache_path = get_home_directory() / "arrays" / f"head-start-{key}.npz"
        with np.load(load_or_compute(cache_path, write_embeddings, use_lock=True)) as embeddings:
            network.source_embedding.weight.data.copy_(torch.from_numpy(embeddings["source"]))
            for weight in (network.embedding.weight, network.head[0]):
                weight.data.copy_(torch.from_numpy(embeddings["target"]))

    def _sample_candidates(self, target_ids: Tensor, index: int) -> tuple[Tensor, Tensor]:
        """Return the token ids of a sampled softmax, and their log inclusion probabilities.

        Every token of `target_ids` is included. The others are sampled independently.
        """
        probabilities = self._inclusion_probabilities.copy()
        probabilities[target_ids[target_ids != PAD_ID].numpy()] = 1
        rng = np.random.default_rng([self.seed, index])
        (token_ids,) = (rng.random(len(probabilities)) < probabilities).nonzero()
        log_probabilities = np.log(probabilities[token_ids])
        return torch.from_numpy(token_ids), torch.from_numpy(log_probabilities).float()

    @cached_property
    def _inclusion_probabilities(self) -> np.ndarray:
        weights = load_mmap_array(self.dataset.target_counts_path) ** 0.75
        return -np.expm1(-self.config.sampled_softmax_size * weights / weights.sum())
