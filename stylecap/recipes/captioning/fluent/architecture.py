"""Reading a pretrained model's chat template, and refusing a model that cannot be run exactly."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stylecap.artifacts.base_model import ChatTemplate, VlmBackboneSpec
from stylecap.artifacts.hub import PretrainedModel, resolve_pretrained_model
from stylecap.config.base_model import DEFAULT_BASE_MODEL
from stylecap.config.captioner import DEFAULT_STYLE_MODEL, CaptionerConfig
from stylecap.errors import ConfigError
from stylecap.models.image_encoders import VlmImageEncoder, disable_tiling
from stylecap.models.pretrained import load_frozen_model
from stylecap.models.pretrained_lm import IMAGE_ID, PretrainedLm

MAX_LOGIT_ERROR = 0.01  # relative to the standard deviation of the logits
_PLACEHOLDER = "PLACEHOLDER"
_SUPPORTED_BASE_MODELS = (
    "Use a vision-language model that transformers loads, and that gives a causal language model "
    "a fixed number of embeddings for each image, such as SmolVLM, Idefics3 or LLaVA."
)


def resolve_vlm_backbone(config: CaptionerConfig) -> VlmBackboneSpec:
    """Return the spec of the base model and the matcher that `config` names."""
    model = resolve_pretrained_model(config.base_model)
    with _report_unsupported(f"`base_model` {model.name}", _SUPPORTED_BASE_MODELS):
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig

        model_config = AutoConfig.from_pretrained(model.get_directory(), trust_remote_code=False)
        if type(model_config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise ValueError(f"{model_config.model_type} is not a vision-language architecture")
        image_size = int(np.ravel(model_config.vision_config.image_size)[0])
    matcher = resolve_pretrained_model(config.base.matcher)
    if (model_type := matcher.read_json("config.json").get("model_type")) != "siglip":
        raise ConfigError(
            f"base.matcher must be a SigLIP model, but {matcher.name} is {model_type}."
        )
    return VlmBackboneSpec(model=model, matcher=matcher, image_size=image_size)


def read_chat_template(backbone: VlmBackboneSpec) -> ChatTemplate:
    """Return the prompt format of `backbone.model`. Raises `ConfigError` if it is unsupported."""
    from transformers import AutoProcessor

    name, directory = backbone.model.name, backbone.model.get_directory()
    with _report_unsupported(f"`base_model` {name}", _SUPPORTED_BASE_MODELS):
        backbone.model.read_json("tokenizer.json")
        processor = AutoProcessor.from_pretrained(directory, trust_remote_code=False)
        disable_tiling(processor.image_processor)
        content = [{"type": "image"}, {"type": "text", "text": _PLACEHOLDER}]
        prompt = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        size, tokenizer = backbone.image_size, processor.tokenizer
        pixels = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
        has_start_token = prompt.startswith(tokenizer.bos_token or "\0")
        inputs = processor(
            text=prompt,
            images=[pixels],
            add_special_tokens=not has_start_token,
            return_tensors="pt",
        )
        token_ids = inputs["input_ids"][0]
        is_image = token_ids == tokenizer.convert_tokens_to_ids(str(processor.image_token))
        first, *_, last = is_image.nonzero()[:, 0].tolist()
        if not is_image[first:last].all():
            raise ValueError("its prompt has other tokens among the image's")
        infix, suffix = tokenizer.decode(token_ids[last + 1 :]).split(_PLACEHOLDER)
        *suffix_ids, start_id = tokenizer.encode(suffix, add_special_tokens=False)
        if name != DEFAULT_BASE_MODEL:  # the check takes seconds
            _check_vlm(backbone, inputs, pixels, token_ids.masked_fill(is_image, IMAGE_ID))
        return ChatTemplate(
            prefix_ids=token_ids[:first].tolist(),
            image_length=last + 1 - first,
            infix_ids=tokenizer.encode(infix.rstrip(" "), add_special_tokens=False),
            suffix_ids=suffix_ids,
            start_id=start_id,
            end_id=tokenizer.eos_token_id,
        )


@torch.no_grad()
def check_language_model(model: PretrainedModel) -> None:
    """Raise `ConfigError` unless `PretrainedLm` computes the logits of the causal LM `model`."""
    if model.name == DEFAULT_STYLE_MODEL:
        return
    from transformers import AutoModelForCausalLM

    advice = "Use a causal language model whose layers are attention, such as Llama or Qwen."
    with _report_unsupported(f"decoder.language_model={model.name}", advice):
        network = _load_in_fp32(AutoModelForCausalLM, model)
        token_ids = torch.arange(8)
        _compare_logits(network(token_ids[None]).logits[0, -1], network, token_ids, None)


@torch.no_grad()
def _check_vlm(backbone: VlmBackboneSpec, inputs: Any, pixels: np.ndarray, prompt: Tensor) -> None:
    from transformers import AutoModelForImageTextToText

    network = _load_in_fp32(AutoModelForImageTextToText, backbone.model)
    expected = network(**inputs).logits[0, -1]
    directory, device = backbone.model.get_directory(), torch.device("cpu")
    image_embeddings = VlmImageEncoder(network, directory, device, torch.float32)(pixels[None])
    _compare_logits(expected, network, prompt, image_embeddings)


def _load_in_fp32(model_class: Any, model: PretrainedModel) -> Any:
    network, missing_keys = load_frozen_model(
        model_class, model.get_directory(), dtype=torch.float32
    )
    if missing_keys:
        raise ValueError(f"its checkpoint has no {min(missing_keys)}")
    return network


def _compare_logits(
    expected: Tensor, network: Any, prompt: Tensor, image_embeddings: Tensor | None
) -> None:
    """Decode the last token of `prompt` in two beams, of which the second must give `expected`."""
    decoder = PretrainedLm(network, 0, torch.float32, is_relative=True)
    if not list(decoder.parameters()):
        raise ValueError("it has no layer norm or RMS norm with a gain")
    state = decoder.init_state(prompt[None, :-1], torch.zeros(1, 0), image_embeddings)
    state = decoder.reorder_state(state, torch.tensor([0]), torch.tensor([[0, 0]]))
    logits, _ = decoder.step(torch.tensor([[0, int(prompt[-1])]]), state)
    if not (logits[0, 1] - expected).abs().max() <= MAX_LOGIT_ERROR * expected.std():
        raise ValueError("its logits depend on more than causal attention over its embeddings")


@contextmanager
def _report_unsupported(subject: str, advice: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the exception type depends on the architecture
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ConfigError(f"{subject} is not supported: {reason}.\n{advice}") from error
