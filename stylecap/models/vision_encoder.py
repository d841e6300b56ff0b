"""Pooled and spatial features of a transformers or timm vision model."""

import inspect
import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stylecap.errors import ConfigError
from stylecap.models.pretrained import load_frozen_model

MAX_CLASS_TOKENS = 2  # DeiT has a distillation token too


class ImageFeatures(NamedTuple):
    """The global and the local features of a batch of images."""

    pooled: Tensor  # (batch_size, hidden_size)
    feature_map: Tensor  # (batch_size, hidden_size, height, width)


def pool_by_position(hidden_states: Tensor) -> ImageFeatures:
    """Read `hidden_states` as a channels-first map, or as a class token followed by patches."""
    hidden_states = hidden_states.float()
    if hidden_states.dim() == 4:
        return ImageFeatures(hidden_states.mean((2, 3)), hidden_states)
    return ImageFeatures(hidden_states[:, 0], _to_feature_map(hidden_states))


class VisionEncoder:
    """The frozen vision tower in `directory`, for square images of `image_size` pixels.

    Raises `ConfigError`, which calls the model `name`, if it cannot encode such images.
    """

    def __init__(
        self, directory: Path, name: str, image_size: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._name, self._image_size = name, image_size
        probe_image = torch.arange(3 * image_size**2).sin().view(1, 3, image_size, -1)
        self._probe_image = probe_image.to(device, dtype)
        from transformers import AutoModel  # the import takes seconds

        try:
            with torch.random.fork_rng(devices=[]):
                model, missing_keys = load_frozen_model(AutoModel, directory, dtype=dtype)
            self._model = getattr(model, "vision_model", model)
            self._timm_model = getattr(self._model, "timm_model", None)
            self._options: dict[str, Any] = {}
            self._configure_model()
            self._model.to(device, dtype if self._timm_model else None)
            self._missing_weights = _find_missing_weights(model, self._model, missing_keys)
            self.encode_by_position(self._probe_image)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # the exception type depends on the architecture
            raise self._build_error(str(error).strip().partition("\n")[0]) from error

    @torch.inference_mode()
    def encode(self, images: Tensor) -> ImageFeatures:
        """Encode normalized `images`, (batch_size, 3, height, width), with the model's pooling."""
        output = self._forward(images)
        hidden_states, pooled = output.last_hidden_state.float(), output.get("pooler_output")
        if hidden_states.dim() == 4:
            output_format = getattr(self._timm_model, "output_fmt", None)
            if output_format != "NHWC" and hidden_states.shape[2] == hidden_states.shape[3]:
                return pool_by_position(hidden_states)  # a CNN, with global average pooling
            feature_map, has_class_token = hidden_states.permute(0, 3, 1, 2), False
        else:
            feature_map, has_class_token = self._split_tokens(hidden_states)
        if pooled is None:
            pooled = hidden_states[:, 0] if has_class_token else feature_map.mean((2, 3))
        return ImageFeatures(pooled.float().flatten(1), feature_map)

    @torch.inference_mode()
    def encode_by_position(self, images: Tensor) -> ImageFeatures:
        """Encode normalized `images`, (batch_size, 3, height, width), with `pool_by_position`."""
        return pool_by_position(self._forward(images).last_hidden_state)

    def is_positional_pooling_equivalent(self) -> bool:
        """Return whether `encode_by_position` equals `encode`. Raises if neither is correct."""
        if self._missing_weights:
            raise self._build_error(f"its checkpoint has no {min(self._missing_weights)}")
        return all(
            map(
                torch.equal,
                self.encode(self._probe_image),
                self.encode_by_position(self._probe_image),
            )
        )

    def _configure_model(self) -> None:
        config = self._model.config
        # ViT's and DeiT's pooler is a dense layer that pretraining leaves at its random values.
        if hasattr(getattr(self._model, "pooler", None), "dense"):
            self._model.pooler = None
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0
        if self._timm_model:
            _resize_timm_model(self._timm_model, self._image_size)
        elif getattr(config, "image_size", self._image_size) != self._image_size:
            parameters = inspect.signature(self._model.forward).parameters
            if "interpolate_pos_encoding" in parameters:
                self._options["interpolate_pos_encoding"] = True

    def _forward(self, images: Tensor) -> Any:
        options, config = self._options, self._model.config
        if config.model_type == "vit_mae":  # it sorts the patches by this noise
            patch_count = (self._image_size // config.patch_size) ** 2
            noise = torch.arange(patch_count, device=images.device).expand(len(images), -1)
            options = options | {"noise": noise}
        return self._model(pixel_values=images, **options)

    def _split_tokens(self, tokens: Tensor) -> tuple[Tensor, bool]:
        """Return the patches of `tokens` as a map, and whether a usable class token leads them."""
        config = self._model.config
        known_prefix_count = getattr(self._timm_model, "num_prefix_tokens", None)
        known_prefix_count = known_prefix_count or getattr(config, "num_register_tokens", 0)
        feature_map = _to_feature_map(tokens[:, known_prefix_count:])
        prefix_count = tokens.shape[1] - feature_map.shape[-1] ** 2
        if prefix_count - known_prefix_count > MAX_CLASS_TOKENS:
            raise self._build_error(
                f"its {tokens.shape[1]} output tokens do not form a square grid"
            )
        # MAE's loss covers only the patches.
        return feature_map, prefix_count > 0 and config.model_type != "vit_mae"

    def _build_error(self, reason: str) -> ConfigError:
        return ConfigError(
            f"backbone.name={self._name} is not supported at backbone.size={self._image_size}: "
            f"{reason.rstrip('.')}.\nUse the size that it was trained at, or another backbone."
        )


def _to_feature_map(tokens: Tensor) -> Tensor:
    """Arrange the longest square suffix of `tokens` as (batch_size, hidden_size, side, side)."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].mT.unflatten(2, (side, side))


def _find_missing_weights(model: Any, vision_model: Any, missing_keys: set[str]) -> set[str]:
    """Return the `missing_keys` of `model` that leave random weights in `vision_model`."""
    parameter_ids = set(map(id, vision_model.parameters()))
    return {
        name
        for name, parameter in model.named_parameters()
        if name in missing_keys
        and id(parameter) in parameter_ids
        and parameter.unique().numel() > 1
    }


def _resize_timm_model(model: Any, image_size: int) -> None:
    """Resample the position embeddings of a `model` that accepts only its native size."""
    patch_embedding, size = getattr(model, "patch_embed", None), (image_size, image_size)
    is_strict = getattr(patch_embedding, "strict_img_size", False)
    if is_strict and model.patch_embed.img_size != size and hasattr(model, "set_input_size"):
        options = {}
        if "window_size" in inspect.signature(model.set_input_size).parameters:
            # Swin would derive a new window size, unlike the one that it was trained with.
            blocks = (module for module in model.modules() if hasattr(module, "window_size"))
            options["window_size"] = next(blocks).window_size
        model.set_input_size(img_size=size, **options)
