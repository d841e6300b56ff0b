"""The frozen sentence encoder that replaces the DLN paper's skip-thought vectors."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from stylecap.models.pretrained import load_frozen_model

BATCH_SIZE = 64
MAX_LENGTH = 256  # tokens; longer sentences are truncated


class SentenceEncoder:
    """The transformers model in `directory`, with mean pooling."""

    def __init__(self, directory: Path, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import AutoModel  # the import takes seconds

        model, _ = load_frozen_model(AutoModel, directory, dtype=dtype)
        self._model, self._device = model.to(device), device
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(MAX_LENGTH)

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """Return the fp16 embeddings of `sentences`, (num_sentences, hidden_size)."""
        lengths = torch.tensor([len(sentence) for sentence in sentences])
        sorted_indices = lengths.argsort(stable=True)  # similar lengths need little padding
        embeddings = [
            self._encode_batch([sentences[index] for index in batch_indices.tolist()])
            for batch_indices in sorted_indices.split(BATCH_SIZE)
        ]
        return torch.cat(embeddings)[sorted_indices.argsort()].half()

    def _encode_batch(self, sentences: list[str]) -> Tensor:
        encodings = self._tokenizer.encode_batch(sentences)
        input_ids = torch.tensor([encoding.ids for encoding in encodings], device=self._device)
        attention_mask = input_ids.new_tensor([encoding.attention_mask for encoding in encodings])
        output = self._model(input_ids=input_ids, attention_mask=attention_mask)
        hidden_states = output.last_hidden_state.float()  # (batch_size, length, hidden_size)
        token_counts = attention_mask.sum(1, keepdim=True)
        return (hidden_states * attention_mask[..., None]).sum(1) / token_counts
