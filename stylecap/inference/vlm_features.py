"""Image features for a vision-language captioner: its input embeddings and a matcher embedding."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.artifacts.base_model import VlmBackboneSpec
from stylecap.models.image_encoders import ImageTextMatcher, VlmImageEncoder

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 1, 32  # on a CPU, a larger batch only takes more memory


class VlmFeatures(NamedTuple):
    """The two parts of the features of a batch of images."""

    input_embeddings: Tensor  # (batch_size, image_length, hidden_size)
    matcher_embeddings: Tensor  # (batch_size, embedding_size), unit vectors


def pack_features(features: VlmFeatures) -> Tensor:
    """Return `features` as one fp16 tensor, whose last positions hold the matcher embedding."""
    inputs, embeddings = features
    batch_size, _, hidden_size = inputs.shape
    padded = F.pad(embeddings, (0, -embeddings.shape[1] % hidden_size))
    return torch.cat([inputs.half(), padded.view(batch_size, -1, hidden_size).half()], 1)


def unpack_features(features: Tensor, embedding_size: int) -> VlmFeatures:
    """Invert `pack_features`, for a matcher with `embedding_size` dimensions."""
    position_count = math.ceil(embedding_size / features.shape[-1])
    embeddings = features[:, -position_count:].flatten(1)[:, :embedding_size]
    return VlmFeatures(features[:, :-position_count], embeddings.float())


class VlmFeatureExtractor:
    """Loads the two pretrained models of `spec`, and encodes images on `device` in `dtype`."""

    def __init__(self, spec: VlmBackboneSpec, device: torch.device, dtype: torch.dtype) -> None:
        self.matcher = ImageTextMatcher(spec.matcher.get_directory(), device, dtype)
        self.model: Any = spec.load_model()
        """The transformers model. Its decoder is left as it was loaded."""
        self._encoder = VlmImageEncoder(self.model, spec.model.get_directory(), device, dtype)
        self._batch_size = CPU_BATCH_SIZE if device.type == "cpu" else GPU_BATCH_SIZE

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Tensor:
        """Return the packed features of uint8 `pixels`, (images, image_size, image_size, 3)."""
        batches = np.split(pixels, range(self._batch_size, len(pixels), self._batch_size))
        return torch.cat(
            [
                pack_features(VlmFeatures(self._encoder(batch), self.matcher.embed_images(batch)))
                for batch in batches
            ]
        )
