"""General nouns with their text embeddings, from which an image's best matches are retrieved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from stylecap.models.image_encoders import ImageTextMatcher
from stylecap.models.int8_linear import INT8_MAX

MAX_NOUN_WORDS = 3


@dataclass(frozen=True)
class NounIndex:
    """A vocabulary that is embedded once, since each text costs a third as much as an image."""

    nouns: list[str]
    counts: Tensor
    """(noun_count,): the frequency of each noun in caption text."""
    embeddings: Tensor
    """(noun_count, embedding_size) in int8. Only the direction of a row is meaningful."""

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], matcher: ImageTextMatcher) -> Self:
        """Return the index of the nouns in `counts`, embedded by `matcher`."""
        embeddings = matcher.embed_nouns(list(counts)).cpu()
        embeddings = embeddings * INT8_MAX / embeddings.abs().amax(1, keepdim=True)
        return cls(list(counts), torch.tensor([*counts.values()]), embeddings.round().char())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the index that `to_bytes` serialized as `content`."""
        tensors = safetensors.torch.load(content)
        nouns = tensors["nouns"].numpy().tobytes().decode().split("\n")
        return cls(nouns, tensors["counts"], tensors["embeddings"])

    def to_bytes(self) -> bytes:
        """Return the index as the content of a safetensors file."""
        nouns = torch.frombuffer(bytearray("\n".join(self.nouns).encode()), dtype=torch.uint8)
        tensors = {"nouns": nouns, "counts": self.counts, "embeddings": self.embeddings}
        return safetensors.torch.save(tensors)
