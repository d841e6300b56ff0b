"""The tokenizer and the special tokens of a pretrained causal language model."""

import numpy as np
import tokenizers

from stylecap.artifacts.hub import PretrainedModel
from stylecap.errors import ArtifactError
from stylecap.text.tokenizer import Tokenizer, TokenizerConfig


def load_pretrained_tokenizer(model: PretrainedModel, language: str) -> Tokenizer:
    """Return the tokenizer of `model`, in which a colon separates the prompt from the caption."""
    backend = tokenizers.Tokenizer.from_file(str(model.get_directory() / "tokenizer.json"))
    config = TokenizerConfig(
        language=language,
        start_id=backend.encode(":", add_special_tokens=False).ids[-1],
        end_id=read_token_id(model, "eos_token_id"),
    )
    return Tokenizer(backend, config)


def read_token_id(model: PretrainedModel, key: str, default: int | None = None) -> int:
    """Return the id under `key` in the config of `model`, or the first if it lists several."""
    value = model.read_json("config.json").get(key)
    if (value := default if value is None else value) is None:
        raise ArtifactError(f"the config.json of {model.name} has no {key}.")
    return int(np.ravel(value)[0])
