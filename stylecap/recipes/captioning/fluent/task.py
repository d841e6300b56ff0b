"""The training task of the base model's norms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stylecap.artifacts.base_model import BaseModelSpec, VlmBackboneSpec
from stylecap.config import Precision
from stylecap.config.base_model import BaseModelConfig
from stylecap.data.arrays import RaggedArray, load_mmap_array
from stylecap.data.collate import pad_sequences
from stylecap.data.feature_cache import FeatureCache
from stylecap.data.samplers import RowSplit
from stylecap.inference.style_adapter import PLAIN
from stylecap.io.hashing import compute_digest
from stylecap.models.pretrained_lm import IMAGE_ID, PackedSequences, PretrainedLm
from stylecap.recipes.captioning.fluent.examples import PROMPT_PROBABILITIES
from stylecap.text.special_tokens import PAD_ID
from stylecap.training.task import Batch, ValidationScores, move_to_device

MAX_CAPTIONS_PER_ROW = 5


class BaseModelLoss(nn.Module):
    """The cross-entropy of `decoder` with the same `domain_weights` in every row."""

    domain_weights: Tensor

    def __init__(self, decoder: PretrainedLm, domain_weights: Tensor) -> None:
        super().__init__()
        self.decoder = decoder
        self.register_buffer("domain_weights", domain_weights, persistent=False)

    @override
    def forward(self, sequences: tuple[Tensor, ...], image_embeddings: Tensor) -> Tensor:
        """Return the summed loss, (1,). `sequences` holds the fields of a `PackedSequences`."""
        weights = self.domain_weights.repeat(len(image_embeddings), 1)
        losses = self.decoder.compute_losses(PackedSequences(*sequences), weights, image_embeddings)
        return losses.sum(0, keepdim=True)

    def pad_to_bucket(self, *inputs: Any) -> tuple[Any, ...]:
        """Return `inputs` unchanged, since this model is never captured in a CUDA graph."""
        return inputs


@dataclass(frozen=True)
class BaseModelTask:
    """Learn to caption images. A row is one image, with several captions behind its embeddings."""

    name: str
    config: BaseModelConfig
    seed: int
    precision: Precision
    backbone: VlmBackboneSpec
    spec: BaseModelSpec
    features: FeatureCache
    image_digests_path: Path
    caption_indices: RaggedArray
    """The captions of each image."""
    prompts: RaggedArray
    """Each caption has one row for each of `PROMPT_PROBABILITIES`, here and in `targets`."""
    targets: RaggedArray
    splits: dict[str, RowSplit]
    initial_weights_path: Path | None
    trains_last_domain: bool
    """Whether only the offsets of the last domain are trained, instead of the plain norms."""

    @cached_property
    def fingerprint(self) -> str:
        """The digest of all fields, by which the task's checkpoints are found."""
        return compute_digest(self)

    @property
    def loss_weights(self) -> dict[str, float]:
        """The one loss term."""
        return {PLAIN: 1.0}

    @property
    def validation_size(self) -> int:
        """The number of validation images."""
        return self.splits[PLAIN].end - self.splits[PLAIN].valid_start

    def build_model(self, dtype: torch.dtype) -> BaseModelLoss:
        """Return the base model's decoder with its loss. Pretrained weights compute in `dtype`."""
        weights = load_file(self.initial_weights_path) if self.initial_weights_path else None
        decoder = self.spec.build(self.backbone.load_model(), dtype, weights)
        for name, parameter in decoder.named_parameters():
            parameter.requires_grad_(name.endswith(".offsets") == self.trains_last_domain)
        # The offsets of earlier domains get zero gradients, and so Adam leaves them unchanged.
        domain_weights = torch.zeros(len(self.spec.domain_thresholds))
        domain_weights[-1:] = self.trains_last_domain
        return BaseModelLoss(decoder, domain_weights)

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return AdamW for the trainable parameters of `model`. Only LoRA's matrices decay."""
        norms: list[Tensor] = []
        adapters: list[Tensor] = []
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                (adapters if ".lora_" in name else norms).append(parameter)
        config = self.config
        groups: list[dict[str, Any]] = [
            {"params": norms, "weight_decay": 0.0},
            {
                "params": adapters,
                "weight_decay": config.weight_decay,
                "rate": config.lora_lr_multiplier,
            },
        ]
        return torch.optim.AdamW(
            [group for group in groups if group["params"]],
            config.learning_rate,
            betas=(0.9, 0.98),
            eps=1e-6,
            fused=True,
        )

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index`, with a random kind of prompt for each caption."""
        batch_size, split = self.config.micro_batch_size, self.splits[PLAIN]
        positions = range(index * batch_size, (index + 1) * batch_size)
        image_indices = [split.sample_row(position, self.seed) for position in positions]
        return self._collate_images(image_indices, [self.seed, index], PROMPT_PROBABILITIES)

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return the loss per token of `model`, with the prompts that have only hints."""
        device, split = next(model.parameters()).device, self.splits[PLAIN]
        loss_sum = token_count = 0.0
        for indices in batched(range(split.valid_start, split.end), self.config.micro_batch_size):
            batch = self._collate_images(indices, [0], (1, 0, 0))
            loss_sum += float(model(*move_to_device(batch.inputs, device)))
            token_count += float(batch.token_counts)
        return dict.fromkeys(["loss", f"loss/{PLAIN}"], loss_sum / token_count)

    def _collate_images(
        self, image_indices: Sequence[int], seed: list[int], prompt_probabilities: Sequence[float]
    ) -> Batch:
        generator, kind_count = np.random.default_rng(seed), len(prompt_probabilities)
        rows = []
        for caption_indices in self.caption_indices.read_rows(image_indices):
            sample = generator.permutation(caption_indices)[:MAX_CAPTIONS_PER_ROW]
            kinds = generator.choice(kind_count, len(sample), p=prompt_probabilities)
            rows.append(self._pack_examples(kind_count * sample + kinds))
        token_ids, segment_ids, labels = (
            pad_sequences(column) for column in zip(*rows, strict=True)
        )
        digests = load_mmap_array(self.image_digests_path)[list(image_indices)]
        features = torch.from_numpy(self.features.load(digest.decode() for digest in digests))
        image_embeddings = features[:, : self.spec.template.image_length]
        token_counts = (labels != PAD_ID).sum().float()[None]
        return Batch(((token_ids, segment_ids, labels), image_embeddings), token_counts)

    def _pack_examples(self, indices: np.ndarray) -> tuple[list[int], list[int], list[int]]:
        """Return the token ids, segment ids and labels of a row with the examples `indices`."""
        template = self.spec.template
        token_ids = [*template.prefix_ids, *[IMAGE_ID] * template.image_length]
        segment_ids, labels = [0] * len(token_ids), [PAD_ID] * len(token_ids)
        examples = zip(
            self.prompts.read_rows(indices), self.targets.read_rows(indices), strict=True
        )
        for segment_id, (prompt, target) in enumerate(examples, 1):
            token_ids += [*prompt, template.start_id, *target]
            labels += [*[PAD_ID] * len(prompt), *target, template.end_id]
            segment_ids += [segment_id] * (len(token_ids) - len(segment_ids))
        return token_ids, segment_ids, labels
