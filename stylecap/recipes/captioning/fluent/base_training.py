"""The preparation and the export of the base model's stage, from scratch or as fine-tuning."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stylecap.artifacts.base_model import (
    ANCHORS_PREFIX,
    BASE_PREFIX,
    BaseModelArtifact,
    BaseModelSpec,
    ChatTemplate,
    VlmBackboneSpec,
)
from stylecap.artifacts.manifest import load_manifest, open_model_file, report_corrupt_file
from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.noun_index import NounIndex
from stylecap.artifacts.serialization import NOUN_INDEX_FILE
from stylecap.config import DlnSettings
from stylecap.config.base_model import DEFAULT_MATCHER
from stylecap.data.arrays import RaggedArray, store_array, store_weights
from stylecap.data.samplers import RowSplit
from stylecap.errors import ConfigError, DataError
from stylecap.inference.noun_retrieval import NounRetriever
from stylecap.inference.style_adapter import PLAIN
from stylecap.inference.vlm_prompt import PromptEncoder
from stylecap.io.starter import STARTER_DIRECTORY
from stylecap.models.image_encoders import ImageTextMatcher
from stylecap.models.precision import get_default_device
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.export import MAX_LENGTH_MARGIN
from stylecap.recipes.captioning.fluent.examples import ImageExamples, build_image_examples
from stylecap.recipes.captioning.fluent.task import BaseModelTask
from stylecap.recipes.captioning.task_builder import compute_max_row_length
from stylecap.recipes.feature_extraction import get_feature_cache
from stylecap.text.words import get_function_words
from stylecap.training.task import load_weights_with_prefix

MIN_MAX_LENGTH = 40  # in tokens, which leaves room for the names in a context
MAX_CAPTION_NOUNS = 2000
MAX_ANCHORS = 512
MAX_DOMAIN_THRESHOLD = 0.7
"""SigLIP2's similarity is about 0.5 between unrelated images, and 0.8 within a kind of object."""
DOMAIN_THRESHOLD_QUANTILE, DOMAIN_THRESHOLD_MARGIN = 0.05, 0.05


@dataclass(frozen=True)
class BaseTraining:
    """The `task` of the base model's stage, and the parts of its result that are not trained."""

    task: BaseModelTask
    artifact: BaseModelArtifact
    anchors: dict[str, Tensor]
    """The anchors of the domain that `task` adds, if any, by the name of their weight."""

    def load_weights(self, weights_path: Path) -> dict[str, Tensor]:
        """Return the captioner's weights that this stage produced, from its `weights_path`."""
        trained = load_weights_with_prefix(weights_path, "decoder.")
        return {BASE_PREFIX + name: tensor for name, tensor in trained.items()} | self.anchors


def prepare_base_training(
    captions: Domain,
    backbone: VlmBackboneSpec,
    origin: ChatTemplate | CaptionerArtifact,
    settings: DlnSettings,
) -> BaseTraining:
    """Return the training on `captions`, whose images have cached features for `backbone`.

    `origin` is the model to fine-tune, or else the template of the pretrained model.
    """
    config, language = settings.captioning.base, settings.captioning.language
    if not (captions.train and captions.valid):
        raise DataError("no training or no validation caption is usable. Add more `captions`.")
    matcher = ImageTextMatcher(
        backbone.matcher.get_directory(), get_default_device(), torch.float32
    )
    if isinstance(origin, ChatTemplate):
        spec = BaseModelSpec(template=origin, max_length=MIN_MAX_LENGTH)
        noun_index, weights = _load_noun_index(captions, matcher, settings), {}
    else:
        assert origin.base
        spec, noun_index = origin.base.spec, origin.base.noun_index
        weights = origin.get_weights(BASE_PREFIX)

    cache = get_feature_cache(backbone, settings.precision)
    retriever = NounRetriever(noun_index, matcher)
    train, valid = (
        build_image_examples(sentences, cache, noun_index, retriever, language)
        for sentences in (captions.train, captions.valid)
    )
    images = train + valid
    pairs = [pair for image in images for example in image.examples for pair in example]
    encoder = PromptEncoder(backbone, spec.template, language)
    target_rows = encoder.tokenizer.encode([target for _, target in pairs])
    targets = RaggedArray.from_rows(
        [row[: settings.captioning.text.max_length] for row in target_rows]
    )

    # LoRA changes the model for every image. Without it, fine-tuning adds a domain.
    adds_domain = bool(weights) and not config.lora_rank
    anchors, thresholds = {}, spec.domain_thresholds
    if adds_domain:
        embeddings, threshold = select_anchors(train)
        anchors = {f"{ANCHORS_PREFIX}{len(thresholds)}": embeddings}
        thresholds = (*thresholds, threshold)
        for name in (name for name in weights if name.endswith(".offsets")):
            new_offsets = weights[name].new_zeros(1, *weights[name].shape[1:])
            weights[name] = torch.cat([weights[name], new_offsets])
    spec = BaseModelSpec(
        template=spec.template,
        max_length=max(spec.max_length, compute_max_row_length(targets) + MAX_LENGTH_MARGIN),
        lora_rank=config.lora_rank or spec.lora_rank,
        domain_thresholds=thresholds,
    )
    caption_offsets = accumulate((len(image.examples) for image in images), initial=0)
    arrays = {name: tensor.numpy() for name, tensor in weights.items()}
    task = BaseModelTask(
        name="base",
        config=config,
        seed=settings.seed,
        precision=settings.precision,
        backbone=backbone,
        spec=spec,
        features=cache,
        image_digests_path=store_array(np.array([image.digest for image in images], dtype=bytes)),
        caption_indices=RaggedArray.from_rows([range(*ends) for ends in pairwise(caption_offsets)]),
        prompts=RaggedArray.from_rows(encoder.encode_texts([prompt for prompt, _ in pairs])),
        targets=targets,
        splits={PLAIN: RowSplit(0, len(train), len(images))},
        initial_weights_path=store_weights(arrays) if arrays else None,
        trains_last_domain=adds_domain,
    )
    return BaseTraining(task, BaseModelArtifact(spec, noun_index), anchors)


def select_anchors(images: Sequence[ImageExamples]) -> tuple[Tensor, float]:
    """Return a sample of the embeddings of `images`, and the threshold of their domain.

    An image is in the domain if it is about as near to an anchor as the anchors are to one another.
    So a domain of a few products is narrow, and one of varied images includes most others.
    """
    sample = sorted(images, key=lambda image: image.digest)[:MAX_ANCHORS]
    embeddings = torch.stack([image.embedding for image in sample])
    nearest_similarities = (embeddings @ embeddings.T).fill_diagonal_(-1).amax(1)
    similarity = float(nearest_similarities.quantile(DOMAIN_THRESHOLD_QUANTILE))
    return embeddings.half(), min(MAX_DOMAIN_THRESHOLD, similarity - DOMAIN_THRESHOLD_MARGIN)


def _load_noun_index(
    captions: Domain, matcher: ImageTextMatcher, settings: DlnSettings
) -> NounIndex:
    """Return the index in `settings`, or the starter's, or one of the words of `captions`."""
    if path := settings.noun_index:
        with report_corrupt_file(path):
            index = NounIndex.from_bytes(path.read_bytes())
        if index.embeddings.shape[1] != matcher.embed_nouns(index.nouns[:1]).shape[1]:
            raise ConfigError(f"`noun_index` {path} was built with another base.matcher.")
        return index
    if settings.captioning.base.matcher == DEFAULT_MATCHER:
        manifest = load_manifest(STARTER_DIRECTORY)
        with open_model_file(STARTER_DIRECTORY, manifest, NOUN_INDEX_FILE) as content:
            return NounIndex.from_bytes(content)
    function_words = get_function_words(settings.captioning.language)
    counts = Counter(
        word for caption in captions.train for word in caption.words if word not in function_words
    )
    return NounIndex.from_counts(dict(counts.most_common(MAX_CAPTION_NOUNS)), matcher)
