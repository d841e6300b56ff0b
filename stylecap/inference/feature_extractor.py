"""Image features from the frozen vision encoder that a `BackboneSpec` describes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.specs import BackboneSpec
from stylecap.config.captioner import BackboneConfig
from stylecap.errors import ArtifactError
from stylecap.models.vision_encoder import VisionEncoder

CPU_BATCH_SIZE = 8  # a larger batch would not fit the CPU's caches


def resolve_backbone_spec(backbone: BackboneConfig) -> BackboneSpec:
    """Return the spec of `backbone`, with its Hub revision, normalization and pooling."""
    model = HubModel.from_name(backbone.name)
    config = model.read_json("config.json")
    if timm_config := config.get("pretrained_cfg"):
        mean, std = timm_config["mean"], timm_config["std"]
    else:
        processor = model.read_json("preprocessor_config.json")
        mean, std = processor.get("image_mean"), processor.get("image_std")
    if not (mean and std):
        raise ArtifactError(
            f"backbone.name={model.name} is not supported: its preprocessor_config.json has "
            "no image_mean or image_std. Use another backbone."
        )
    spec = BackboneSpec(
        model=model,
        image_size=backbone.image_size,
        grid_size=backbone.grid_size,
        mean=mean,
        std=std,
    )
    architecture = config.get("model_type") or config.get("architecture", "")
    if architecture == "dinov2" or architecture.startswith("resnet"):  # saves loading the model
        return spec
    encoder = VisionEncoder(
        model.get_directory(), model.name, spec.image_size, torch.device("cpu"), torch.float32
    )
    return (
        spec
        if encoder.is_positional_pooling_equivalent()
        else spec.model_copy(update={"pooling": "model"})
    )


class FeatureExtractor:
    """Runs the vision encoder of `spec` on `device`, computing in `dtype`."""

    def __init__(self, spec: BackboneSpec, device: torch.device, dtype: torch.dtype) -> None:
        directory = spec.model.get_directory()
        encoder = VisionEncoder(directory, spec.model.name, spec.image_size, device, dtype)
        self._encode = encoder.encode if spec.pooling == "model" else encoder.encode_by_position
        self._grid_size, self._device, self._dtype = spec.grid_size, device, dtype
        self._mean, self._std = torch.tensor([spec.mean, spec.std], device=device)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Tensor:
        """Return fp16 features, (images, 1 + grid_size², feature_size), of uint8 `pixels`.

        `pixels` is (images, image_size, image_size, 3). The first position is the pooled vector.
        With a grid, each position ends with its mean color, which encoders are trained to ignore.
        """
        batch_size = CPU_BATCH_SIZE if self._device.type == "cpu" else len(pixels)
        batches = torch.from_numpy(pixels).to(self._device).split(batch_size)
        return torch.cat([*map(self._extract_batch, batches)])

    def _extract_batch(self, pixels: Tensor) -> Tensor:
        images = ((pixels / 255 - self._mean) / self._std).permute(0, 3, 1, 2)
        pooled, feature_map = self._encode(images.to(self._dtype))
        if not self._grid_size:
            return pooled[:, None].half()
        # A pooling head can change the hidden size, and all positions must have the same.
        hidden_size = max(pooled.shape[1], feature_map.shape[1])
        pooled = F.pad(pooled, (0, hidden_size - pooled.shape[1]))
        feature_map = F.pad(feature_map, (0, 0, 0, 0, 0, hidden_size - feature_map.shape[1]))
        grids = [F.adaptive_avg_pool2d(values, self._grid_size) for values in (feature_map, images)]
        pooled = torch.cat([pooled, images.mean((2, 3))], 1)
        return torch.cat([pooled[:, None], torch.cat(grids, 1).flatten(2).mT], 1).half()
