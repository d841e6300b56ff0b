"""Tiny pretrained models with random weights, saved as a user's own model would be."""

import tokenizers
import torch
import transformers

from stylecap.data.synthetic.scenes import BACKGROUNDS, COLORS, SHAPES

IMAGE_SIZE = 32
SPECIAL_TOKENS = [
    *("<pad>", "<s>", "</s>", "<image>"),
    *("<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
]
WORDS = [*COLORS, *SHAPES, *BACKGROUNDS, *("A", "a", "and", "on", "the", "in", "is", "There")]
CHAT_TEMPLATE = (
    "<s>{% for message in messages %}User:{% for part in message['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else part['text'] }}{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
LAYER_SIZES = {"intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION_SIZES = LAYER_SIZES | {"hidden_size": 32, "image_size": IMAGE_SIZE, "patch_size": 8}


def build_tokenizer(extra_words=()):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(
        [" Tags Title Use word Assistant " + " ".join([*WORDS, *extra_words])], trainer
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


def build_text_config(model_type, **overrides):
    sizes = {"vocab_size": len(build_tokenizer()), "hidden_size": 64, "num_key_value_heads": 1}
    token_ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    values = LAYER_SIZES | sizes | token_ids | {"head_dim": 32, "initializer_range": 0.1}
    return transformers.AutoConfig.for_model(model_type, **(values | overrides))


def build_language_model(model_type, **overrides):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        build_text_config(model_type, **overrides)
    )
    for name, parameter in model.named_parameters():
        if "norm" in name:  # a constant gain would hide a wrongly copied one
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval().requires_grad_(False)


def save_language_model(directory, model_type="llama", extra_words=(), **overrides):
    tokenizer = build_tokenizer(extra_words)
    build_language_model(model_type, vocab_size=len(tokenizer), **overrides).save_pretrained(
        directory
    )
    tokenizer.save_pretrained(directory)
    return directory


def save_vlm(directory, architecture):
    """Save SmolVLM's architecture (`idefics3`), or `llava` with CLIP and Qwen."""
    torch.manual_seed(0)
    options = {"tokenizer": build_tokenizer(), "chat_template": CHAT_TEMPLATE}
    shared = {"image_token_id": SPECIAL_TOKENS.index("<image>"), "initializer_range": 0.1}
    if architecture == "idefics3":
        config = transformers.Idefics3Config(
            text_config=build_text_config("llama").to_dict(),
            vision_config=VISION_SIZES,
            scale_factor=2,
            pad_token_id=0,
            **shared,
        )
        size = {"longest_edge": IMAGE_SIZE}
        image_processor = transformers.Idefics3ImageProcessor(size=size, max_image_size=size)
        processor = transformers.Idefics3Processor(image_processor, image_seq_len=4, **options)
    else:
        config = transformers.LlavaConfig(
            text_config=build_text_config("qwen3").to_dict(),
            vision_config=VISION_SIZES | {"model_type": "clip_vision_model"},
            **shared,
        )
        processor = transformers.LlavaProcessor(
            transformers.CLIPImageProcessor(size=IMAGE_SIZE, crop_size=IMAGE_SIZE),
            patch_size=VISION_SIZES["patch_size"],
            vision_feature_select_strategy="default",
            num_additional_image_tokens=1,
            **options,
        )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def save_matcher(directory):
    torch.manual_seed(0)
    tokenizer = build_tokenizer()
    text_config = LAYER_SIZES | {"hidden_size": 32, "vocab_size": len(tokenizer)}
    config = transformers.SiglipConfig(text_config=text_config, vision_config=VISION_SIZES)
    transformers.SiglipModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
