"""The conversion of trained weights to a captioner artifact and its style adapters."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact, get_image_fingerprint
from stylecap.artifacts.specs import TaggerSpec
from stylecap.artifacts.style import StyleAdapter
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.task import STYLE_OFFSETS_SUFFIX
from stylecap.recipes.captioning.task_builder import PreparedCaptioner, compute_max_row_length
from stylecap.training.task import load_weights_with_prefix

MAX_LENGTH_MARGIN = 8  # tokens beyond the length of the training sentences
KEYWORD_MODEL_MIN_MAX_LENGTH = 48  # in tokens, since styles added later may have longer sentences


def build_captioner_artifact(
    prepared: PreparedCaptioner,
    decoder_weights_path: Path,
    tagger_weights_path: Path | None = None,
    *,
    decoder_prefix: str = "decoder.",
) -> CaptionerArtifact:
    """Return the captioner `prepared` with trained weights, and with every style at strength 1.

    In `decoder_weights_path`, the names of the decoder's parameters start with `decoder_prefix`.
    """
    settings, data, keywords = prepared.settings, prepared.data, prepared.data.text.keywords
    decoder_spec = prepared.decoder_task.spec
    assert not isinstance(decoder_spec, TaggerSpec)
    decoder_weights = load_weights_with_prefix(decoder_weights_path, decoder_prefix)
    weights = {
        f"decoder.{name}": tensor
        for name, tensor in decoder_weights.items()
        if not name.endswith(STYLE_OFFSETS_SUFFIX)
    }
    tagger_spec = None
    if prepared.tagger_task:
        assert tagger_weights_path and isinstance(prepared.tagger_task.spec, TaggerSpec)
        tagger_spec = prepared.tagger_task.spec
        # `CaptionLoss` names its network `decoder`, also when that is the tagger.
        tagger_weights = load_weights_with_prefix(tagger_weights_path, "decoder.")
        weights |= {f"tagger.{name}": tensor for name, tensor in tagger_weights.items()}
    max_length = compute_max_row_length(prepared.decoder_task.targets) + MAX_LENGTH_MARGIN
    return CaptionerArtifact(
        model_type=settings.model_type,
        preset=settings.preset,
        backbone=data.backbone,
        tagger=tagger_spec,
        decoder=decoder_spec,
        max_length=max(max_length, KEYWORD_MODEL_MIN_MAX_LENGTH) if keywords else max_length,
        generation=settings.captioning.generation,
        settings=settings.to_portable_dict(),
        tokenizer=prepared.tokenizer,
        keywords=keywords.vocabulary if keywords else None,
        weights=weights,
        styles=build_style_adapters(data.text.domains[1:], decoder_weights),
        caption_statistics=data.text.caption_statistics if keywords else None,
        image_fingerprints=frozenset(
            get_image_fingerprint(caption.image_digest) for caption in data.image_captions.train
        ),
    )


def build_style_adapters(
    domains: Sequence[Domain], decoder_weights: Mapping[str, Tensor]
) -> list[StyleAdapter]:
    """Return an adapter at strength 1 for each of `domains`, from `decoder_weights`."""
    stacked_offsets = {
        name: tensor
        for name, tensor in decoder_weights.items()
        if name.endswith(STYLE_OFFSETS_SUFFIX)
    }
    return [
        StyleAdapter(
            name=domain.name,
            offsets={name: stack[style_index].clone() for name, stack in stacked_offsets.items()},
            verse=domain.is_verse,
        )
        for style_index, domain in enumerate(domains)
    ]
