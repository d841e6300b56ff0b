"""A pretrained encoder-decoder translator in the transformers format."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import torch

from stylecap.errors import ArtifactError
from stylecap.models.precision import get_default_device, resolve_dtype
from stylecap.models.pretrained import load_frozen_model

BATCH_SIZE, MAX_SOURCE_TOKENS = 64, 256


def get_task_prefix(directory: Path, languages: tuple[str, str]) -> str:
    """Return the prompt with which the model in `directory` translates between `languages`.

    A multi-task model, such as T5, lists its prompts in its config. Others have none.
    """
    config = json.loads((directory / "config.json").read_bytes())
    if not config.get("is_encoder_decoder"):
        raise ArtifactError(f"`translator` must be an encoder-decoder model, got {directory}.")
    prefixes = {
        name.removeprefix("translation_").replace("_to_", "-"): task.get("prefix", "")
        for name, task in (config.get("task_specific_params") or {}).items()
        if name.startswith("translation_")
    }
    language_pair = "-".join(languages)
    if prefixes and language_pair not in prefixes:
        raise ArtifactError(
            f"`translator` supports {', '.join(prefixes)}, but `languages` is {language_pair}. "
            "Change one of them."
        )
    return prefixes.get(language_pair, "")


class PretrainedTranslator:
    """Translates between `languages` with the model in `directory`."""

    def __init__(self, directory: Path, languages: tuple[str, str]) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer  # slow to import

        self._prefix, self._device = get_task_prefix(directory, languages), get_default_device()
        self._tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        dtype = resolve_dtype("auto", self._device)
        model, _ = load_frozen_model(AutoModelForSeq2SeqLM, directory, dtype=dtype)
        self._model = model.to(self._device)

    @torch.inference_mode()
    def translate(self, lines: Sequence[str]) -> list[str]:
        """Return the greedy translation of each of `lines`. Sort them by length for speed."""
        translations: list[str] = []
        for batch in batched(lines, BATCH_SIZE):
            inputs = self._tokenizer(
                [self._prefix + line for line in batch],
                padding=True,
                truncation=True,
                max_length=MAX_SOURCE_TOKENS,
                return_tensors="pt",
            ).to(self._device)
            max_new_tokens = 2 * inputs.input_ids.shape[1] + 8
            output_ids = self._model.generate(
                **inputs, num_beams=1, do_sample=False, max_new_tokens=max_new_tokens
            )
            translations += self._tokenizer.batch_decode(output_ids, skip_special_tokens=True)
        return translations
