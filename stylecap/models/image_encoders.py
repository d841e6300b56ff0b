"""The frozen encoders of a vision-language captioner, which transformers loads."""

from collections.abc import Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.models.compat import HAS_FBGEMM
from stylecap.models.frozen_linear import FrozenLinear, prepack_weights, replace_linear_layers
from stylecap.models.precision import enable_autocast
from stylecap.models.pretrained import load_frozen_model

TEXT_BATCH_SIZE = 32
# The options by which image processors would cut one image into several.
_TILING_OPTIONS = "do_image_splitting", "crop_to_patches", "do_pan_and_scan"


class VlmImageEncoder:
    """The vision tower and projector of `model`, a vision-language model from `directory`."""

    def __init__(
        self, model: Any, directory: Path, device: torch.device, dtype: torch.dtype
    ) -> None:
        from transformers import AutoImageProcessor

        self._processor = AutoImageProcessor.from_pretrained(directory, trust_remote_code=False)
        disable_tiling(self._processor)
        self._model, self._device, self._dtype = model, device, dtype
        for part in model.base_model.children():
            if part is not model.get_decoder():
                replace_linear_layers(part.to(device), dtype)
                for parameter in part.parameters():
                    parameter.data = parameter.data.to(dtype)
                prepack_weights(part)

    def __call__(self, pixels: np.ndarray) -> Tensor:
        """Return the input embeddings, (images, image_length, hidden_size), of uint8 `pixels`."""
        inputs = self._processor(list(pixels), return_tensors="pt")
        pixel_values = inputs["pixel_values"].to(self._device, self._dtype)
        output = self._model.get_image_features(pixel_values=pixel_values).pooler_output
        embeddings = torch.cat(list(output))
        return embeddings.reshape(len(pixels), -1, embeddings.shape[-1])


def disable_tiling(image_processor: Any) -> None:
    """Make `image_processor` pass an image of the encoder's size through as one tile."""
    for option in (*_TILING_OPTIONS, "do_resize", "do_center_crop"):
        setattr(image_processor, option, False)


class ImageTextMatcher:
    """The SigLIP model in `directory`, which embeds images and texts in one space."""

    def __init__(self, directory: Path, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import SiglipModel

        self._directory, self._device, self._dtype = directory, device, dtype
        # The weights keep their dtype, so that only the token embeddings in use are ever read.
        self._model = load_frozen_model(SiglipModel, directory)[0].to(device)
        if HAS_FBGEMM and device.type == "cpu" and dtype == torch.float32:
            self._pack_linear_layers(load_frozen_model(SiglipModel, directory)[0])

    def compute_logits(self, image_embedding: Tensor, text_embeddings: Tensor) -> Tensor:
        """Return the log odds that `image_embedding` matches each of `text_embeddings`."""
        scale, bias = float(self._model.logit_scale.exp()), float(self._model.logit_bias)
        return scale * (text_embeddings @ image_embedding) + bias

    def embed_images(self, pixels: np.ndarray) -> Tensor:
        """Return the unit vectors, (images, embedding_size), of uint8 `pixels` of any size."""
        images = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1
        size = self._model.config.vision_config.image_size
        images = F.interpolate(images, size, mode="bilinear", antialias=True)
        with enable_autocast(self._device, self._dtype):
            return F.normalize(self._model.vision_model(images).pooler_output.float())

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Return the unit vectors, (len(texts), embedding_size), of `texts`."""
        embeddings = []
        for batch in batched(texts, TEXT_BATCH_SIZE):
            encodings = self._tokenizer.encode_batch([text.lower() for text in batch])
            token_ids = torch.tensor([encoding.ids for encoding in encodings], device=self._device)
            with enable_autocast(self._device, self._dtype):
                embeddings.append(self._model.text_model(token_ids).pooler_output.float())
        return F.normalize(torch.cat(embeddings))

    def embed_nouns(self, nouns: Sequence[str]) -> Tensor:
        """Return `embed_texts` of a phrase for each of `nouns`, which beats a bare word."""
        return self.embed_texts([f"a photo of a {noun}." for noun in nouns])

    def _pack_linear_layers(self, unused_copy: Any) -> None:
        """Hold the linear layers in 16 bits, and take the other weights from `unused_copy`.

        That unmaps the first copy of the weights file, of which packing has read half into memory.
        """
        replace_linear_layers(self._model, torch.float32)
        for module in self._model.modules():
            if isinstance(module, FrozenLinear):
                module.is_packable = True
        self._model.load_state_dict(unused_copy.state_dict(), strict=False, assign=True)
        prepack_weights(self._model)

    @cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        """SigLIP was trained on texts that are padded to its full length."""
        tokenizer = tokenizers.Tokenizer.from_file(str(self._directory / "tokenizer.json"))
        length = self._model.config.text_config.max_position_embeddings
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id("<pad>") or 0)
        tokenizer.encode_special_tokens = True  # an `<eos>` in the user's text is ordinary text
        return tokenizer
