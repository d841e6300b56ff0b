import json
import math

import numpy as np
import pytest
import timm
import torch
import transformers

from stylecap.artifacts import hub
from stylecap.artifacts.specs import BackboneSpec
from stylecap.config.captioner import BackboneConfig
from stylecap.errors import ConfigError
from stylecap.inference.feature_extractor import FeatureExtractor, resolve_backbone_spec
from stylecap.io.hashing import compute_digest

VIT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "image_size": 32,
    "patch_size": 8,
}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}
TIMM_VIT = {"embed_dim": 16, "depth": 1, "num_heads": 2, "patch_size": 8, "img_size": 32}
TIMM_MODELS = {
    "swin_tiny_patch4_window7_224": SWIN | {"img_size": 32},
    "vit_base_patch16_siglip_224": TIMM_VIT,
    "vit_tiny_patch16_224": TIMM_VIT,
    "resnet10t": {"channels": [8, 8, 8, 8]},
}
TRANSFORMERS_MODELS = {
    "swin": SWIN | {"image_size": 32},
    "siglip_vision_model": VIT,
    "siglip": {"vision_config": VIT, "text_config": VIT | {"vocab_size": 8}},
    "clip_vision_model": VIT,
    "vit_mae": VIT,
    "vit": VIT,
    "ijepa": VIT,
    "dinov2_with_registers": VIT,
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]},
    "yolos": VIT | {"image_size": [32, 32], "num_detection_tokens": 5},
    "bert": VIT | {"vocab_size": 8},
}


@pytest.fixture
def save_model(tmp_path, monkeypatch):
    """Save a tiny random model as the Hub snapshot of every name, and return it."""
    (directory := tmp_path / ("a" * 40)).mkdir()
    monkeypatch.setattr(hub, "_download_snapshot", lambda name, revision: directory)

    def save_architecture(architecture):
        torch.manual_seed(0)
        if arguments := TIMM_MODELS.get(architecture):
            model = timm.create_model(architecture, num_classes=0, **arguments)
            model.pretrained_cfg |= {"mean": [0] * 3, "std": [1] * 3}
            timm.models.save_for_hf(model, directory, model_args=arguments, safe_serialization=True)
            return model.eval()
        config = transformers.AutoConfig.for_model(
            architecture, **TRANSFORMERS_MODELS[architecture]
        )
        model = transformers.AutoModel.from_config(config)
        model.save_pretrained(directory)
        normalization = {"image_mean": [0] * 3, "image_std": [1] * 3}
        (directory / "preprocessor_config.json").write_text(json.dumps(normalization))
        return getattr(model, "vision_model", model).eval()

    with torch.no_grad():
        yield save_architecture


def resolve_spec(image_size=32):
    return resolve_backbone_spec(BackboneConfig(name="test/tiny", size=image_size, grid=2))


def encode_images(spec):
    """Return the normalized images, and their features without the mean colors."""
    shape = 2, spec.image_size, spec.image_size, 3
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype="u1")
    features = FeatureExtractor(spec, torch.device("cpu"), torch.float32)(pixels)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, features[..., :-3]


def pool_patches(patches):
    """Average (batch_size, patch_count, hidden_size) over a 2x2 grid."""
    feature_map = patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
    return torch.nn.functional.adaptive_avg_pool2d(feature_map, 2).flatten(2).mT


def assert_features_match(features, pooled, patches):
    expected = torch.cat([pooled[:, None], pool_patches(patches)], 1)
    torch.testing.assert_close(features.float(), expected, atol=3e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [32, 48])
@pytest.mark.parametrize(
    ("architecture", "prefix_count"),
    [("swin", 0), ("siglip_vision_model", 0), ("siglip", 0), ("clip_vision_model", 1)],
)
def test_transformers_backbone_uses_model_pooling(save_model, architecture, prefix_count, size):
    model = save_model(architecture)
    images, features = encode_images(resolve_spec(size))
    output = model(images, interpolate_pos_encoding=size != 32)
    assert_features_match(features, output.pooler_output, output[0][:, prefix_count:])


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize(
    "architecture", ["swin_tiny_patch4_window7_224", "vit_base_patch16_siglip_224"]
)
def test_timm_backbone_uses_model_pooling(save_model, architecture, size):
    model = save_model(architecture)
    model.set_input_size((size, size), **({"window_size": 2} if "swin" in architecture else {}))
    images, features = encode_images(resolve_spec(size))
    assert_features_match(features, model(images), model.forward_features(images).flatten(1, -2))


@pytest.mark.parametrize("size", [32, 48])
def test_mae_encodes_every_patch_in_order(save_model, size):
    model = save_model("vit_mae")
    model.config.mask_ratio = 0.0
    images, features = encode_images(resolve_spec(size))
    output = model(images, interpolate_pos_encoding=size != 32)
    patches = output.last_hidden_state[:, 1:].take_along_dim(output.ids_restore[..., None], 1)
    assert_features_match(features, patches.mean(1), patches)


def test_backbone_without_pooler_or_class_token_averages_patches(save_model):
    model = save_model("ijepa")
    images, features = encode_images(resolve_spec())
    patches = model(images).last_hidden_state
    assert_features_match(features, patches.mean(1), patches)


@pytest.mark.parametrize(
    "architecture", ["vit", "dinov2_with_registers", "resnet", "resnet10t", "vit_tiny_patch16_224"]
)
def test_unaffected_backbone_keeps_format_1_spec(save_model, architecture):
    save_model(architecture)
    spec = resolve_spec()
    format_1_fields = {"model", "image_size", "grid_size", "mean", "std"}
    format_1_json = spec.model_dump(mode="json", include=format_1_fields)
    assert json.loads(spec.model_dump_json()) == format_1_json
    assert compute_digest(spec) == compute_digest(format_1_json)


def test_format_1_spec_keeps_its_features_and_a_separate_cache(save_model):
    model, spec = save_model("siglip_vision_model"), resolve_spec()
    format_1_spec = BackboneSpec.model_validate(spec.model_dump(exclude={"pooling"}))
    images, features = encode_images(format_1_spec)
    tokens = model(images).last_hidden_state
    assert_features_match(features, tokens[:, 0], tokens)
    assert compute_digest(spec) != compute_digest(format_1_spec)
    assert BackboneSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize("architecture", ["yolos", "bert"])
def test_unsupported_backbone_is_rejected(save_model, architecture):
    save_model(architecture)
    with pytest.raises(ConfigError, match=r"backbone\.name=test/tiny is not supported"):
        resolve_spec()


def test_backbone_with_missing_weights_is_rejected(save_model, tmp_path):
    model = save_model("siglip_vision_model")
    weights = {name: tensor for name, tensor in model.state_dict().items() if "head." not in name}
    model.save_pretrained(tmp_path / ("a" * 40), state_dict=weights)
    with pytest.raises(ConfigError, match=r"checkpoint has no .*head\."):
        resolve_spec()
