"""The base model's training examples: each caption with each kind of prompt that inference uses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from random import Random

import torch
from torch import Tensor

from stylecap.artifacts.noun_index import NounIndex
from stylecap.data.feature_cache import FeatureCache
from stylecap.inference.noun_retrieval import NounRetriever
from stylecap.inference.vlm_features import unpack_features
from stylecap.inference.vlm_prompt import PromptText
from stylecap.recipes.captioning.domains import Sentence
from stylecap.recipes.captioning.fluent.context_examples import add_context

PROMPT_PROBABILITIES = 0.55, 0.25, 0.2
"""How often a caption is trained with its image's hints, with its subject, and with a context."""
LOAD_BATCH_SIZE = 256


@dataclass(frozen=True)
class ImageExamples:
    """An image, and for each of its captions a (prompt, target) pair of each kind."""

    digest: str
    embedding: Tensor
    examples: list[list[tuple[PromptText, str]]]


def build_image_examples(
    captions: list[Sentence],
    cache: FeatureCache,
    index: NounIndex,
    retriever: NounRetriever,
    language: str,
) -> list[ImageExamples]:
    """Return the examples of `captions`, grouped by image. `retriever` searches `index`."""
    captions_by_digest = defaultdict(list)
    for caption in captions:
        captions_by_digest[caption.image_digest].append(caption)
    images = []
    for digest, embedding in _iterate_embeddings(list(captions_by_digest), cache, index):
        hints, random = retriever.find_nouns(embedding).hints, Random(digest)
        examples = []
        for caption in captions_by_digest[digest]:
            # The end token stands for the final period, so that any prefix can end in one step.
            target = caption.text.removesuffix(".")
            subject = retriever.find_subject(embedding, caption.words)
            context, context_target = "", target
            if language == "en":
                other_noun = random.choice(index.nouns[:1000])
                context, context_target = add_context(target, subject, other_noun, random)
            examples.append(
                [
                    (PromptText(hints), target),
                    (PromptText(hints, subject), target),
                    (PromptText(hints, context=context), context_target),
                ]
            )
        images.append(ImageExamples(digest, embedding, examples))
    return images


def _iterate_embeddings(
    digests: list[str], cache: FeatureCache, index: NounIndex
) -> Iterator[tuple[str, Tensor]]:
    for batch in batched(digests, LOAD_BATCH_SIZE):
        features = unpack_features(torch.from_numpy(cache.load(batch)), index.embeddings.shape[1])
        yield from zip(batch, features.matcher_embeddings, strict=True)
