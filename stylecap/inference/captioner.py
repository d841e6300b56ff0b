"""The interface of all captioners, through which every command, job and route captions images."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import batched, islice, product
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import Precision
from stylecap.config.caption_options import CaptionOptions, parse_caption_options
from stylecap.data.images import ImageInput, UnreadableImageError, load_pixels
from stylecap.errors import ConfigError
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.style_adapter import PLAIN, expand_style_specs, parse_style_weights
from stylecap.models.precision import get_default_device, resolve_dtype
from stylecap.models.threading import map_chunks_in_threads
from stylecap.text.content_filter import get_filter_warnings

log = logging.getLogger(__name__)

GPU_BATCH_SIZE = 256
CONFIDENCE_DIGITS = 3
MIN_IMAGES_PER_THREAD = 2  # the smallest workload for which a separate CPU thread is faster


class Caption(str):
    """A caption's text, as a `str` whose attribute `style` is the style spec that was requested."""

    style: str
    """The style spec that was requested."""
    keywords: list[str]
    """The content words of the plain caption, or those that a tagger predicted."""
    confidence: float
    """From 0 to 1: how likely the caption is to name what the image shows."""
    candidates: list[str]
    """This caption, followed by the alternatives that `candidates` requested."""
    warnings: list[str]
    """Why the caption is not in the requested style or strength. Empty if it is."""
    pivot: str
    """The pivot-language caption that this one translates, if the model is a pivot pipeline."""

    def __new__(
        cls, text: str, style: str = PLAIN, keywords: Sequence[str] = (), pivot: str = ""
    ) -> Self:
        caption = super().__new__(cls, text)
        caption.style, caption.keywords, caption.pivot = style, list(keywords), pivot
        caption.confidence, caption.candidates, caption.warnings = 0, [text], []
        return caption

    @classmethod
    def from_candidates(
        cls, texts: Sequence[str], style: str, request: GenerationRequest, pivot: str = ""
    ) -> Self:
        """Return the first of `texts`, which were generated for `request` in `style`."""
        caption = cls(texts[0], style, request.keywords, pivot)
        caption.confidence = round(request.confidence, CONFIDENCE_DIGITS)
        caption.candidates = list(texts[: request.options.candidates])
        return caption


class Captioner(ABC):
    """Captions images in any strength or blend of a model's styles. `stylecap.load` returns one.

    Captioning has three steps: `encode_images`, `prepare_requests` and `generate`. This class
    reads and batches the images. Each model type's subclass defines what a request holds
    and how the decoder receives it. `stylecap.inference.loading` selects the subclass.
    """

    CPU_BATCH_SIZE: ClassVar = 64
    MIN_REQUESTS_PER_THREAD: ClassVar = 8
    ACCEPTS_PROMPT_OPTIONS: ClassVar = False
    """Whether the model can use the options `context` and `keywords`."""

    def __init__(self, artifact: CaptionerArtifact, precision: Precision = "auto") -> None:
        self.artifact = artifact
        self._device = get_default_device()
        self._dtype = resolve_dtype(precision, self._device)
        self._use_threads = self._device.type == "cpu"
        self._batch_size = self.CPU_BATCH_SIZE if self._use_threads else GPU_BATCH_SIZE
        self.warnings: list[str] = get_filter_warnings(self.language, artifact.language)
        """The parts of the content filter that are inactive in this model's language."""
        for warning in self.warnings:
            _log_warning_once(warning)

    @property
    def language(self) -> str:
        """The ISO 639 code of the captions."""
        return self.artifact.language

    @property
    def styles(self) -> list[str]:
        """The names of the model's styles, without `plain`."""
        return [style.name for style in self.artifact.styles]

    @property
    def image_size(self) -> int:
        """The side, in pixels, of the square images that `encode_images` takes."""
        return self.artifact.backbone.image_size

    def caption(
        self,
        images: ImageInput | Iterable[ImageInput],
        style: str | Sequence[str] = PLAIN,
        **options: Any,
    ) -> list[Caption]:
        """Return a caption for each of `images` in each `style`, ordered by image.

        An image is a path, bytes or a Pillow image. `style` is one or more specs, such as `humor`,
        `humor:0.5` or `all`. `options` are `candidates`, `max_words`, `context`, `keywords`
        and `seed`. Raises `UnreadableImageError` if an image cannot be decoded.
        """
        captions = []
        images = [images] if isinstance(images, ImageInput) else images
        for result in self.stream(images, style, **options):
            if isinstance(result, UnreadableImageError):
                raise result
            captions += result
        return captions

    def stream(
        self, images: Iterable[ImageInput], style: str | Sequence[str] = PLAIN, **options: Any
    ) -> Iterator[list[Caption] | UnreadableImageError]:
        """Yield, for each of `images`, its captions in each `style` or the error of reading it."""
        spec_count = len(self.parse_style_specs(style))
        self.check_options(parsed_options := parse_caption_options(**options))
        for batch in batched(map(self._load_image, images), self._batch_size):
            pixels = [item for item in batch if isinstance(item, np.ndarray)]
            captions = iter(
                self.caption_features(self.encode_images(pixels), style, parsed_options)
                if pixels
                else []
            )
            for item in batch:
                yield list(islice(captions, spec_count)) if isinstance(item, np.ndarray) else item

    def restyle(
        self, captions: str | Iterable[str], style: str | Sequence[str], **options: Any
    ) -> list[Caption]:
        """Return each of the plain `captions` in each `style`, ordered by caption.

        `options` are `candidates`, `max_words` and `seed`. A caption without a word stays as it is.
        Raises `ConfigError` unless the model's preset is `fluent`, and `DataError` if a caption has
        over 500 characters.
        """
        texts = [captions] if isinstance(captions, str) else list(captions)
        specs = self.parse_style_specs(style)
        requests = self.prepare_restyle_requests(texts, parse_caption_options(**options))
        return self.generate(product(requests, specs))

    def prepare_restyle_requests(
        self, captions: Sequence[str], options: CaptionOptions
    ) -> list[GenerationRequest]:
        """Return, for each of the plain `captions`, the content that all of its styles share."""
        raise ConfigError(
            "only a vision-language model, such as the starter, can restyle a caption; "
            f"this model's type is {self.artifact.model_type}."
        )

    def parse_style_specs(self, style: str | Sequence[str]) -> dict[str, list[float]]:
        """Return the style weights of each spec in `style`. Raises if a spec is invalid."""
        styles = self.artifact.styles
        return {
            spec: parse_style_weights(spec, styles) for spec in expand_style_specs(style, styles)
        }

    def check_options(self, options: CaptionOptions) -> None:
        """Raise `ConfigError` if this model cannot apply one of `options`."""
        if (options.context or options.keywords) and not self.ACCEPTS_PROMPT_OPTIONS:
            raise ConfigError(
                "`context` and `keywords` require a vision-language model, such as the "
                f"starter; this model's type is {self.artifact.model_type}."
            )

    def caption_features(
        self,
        features: Tensor,
        style: str | Sequence[str] = PLAIN,
        options: CaptionOptions | None = None,
    ) -> list[Caption]:
        """Return what `caption` does, from the `features` that `encode_images` returns."""
        return self.generate(
            product(self.prepare_requests(features, options), self.parse_style_specs(style))
        )

    def encode_images(self, pixels: Sequence[np.ndarray]) -> Tensor:
        """Return the features, (images, positions, feature_size), of `pixels`, (size, size, 3)."""
        extractor = self._get_feature_extractor()
        chunks = self._map_chunks(
            lambda chunk: [extractor(np.stack(chunk))], pixels, MIN_IMAGES_PER_THREAD
        )
        return torch.cat(chunks)

    def prepare_requests(
        self, features: Tensor, options: CaptionOptions | None = None
    ) -> list[GenerationRequest]:
        """Return, for each image's `features`, the content that all of its styles share."""
        return self._map_chunks(
            lambda chunk: self._prepare_batch(torch.stack(chunk), options or CaptionOptions()),
            features.to(self._device),
            self.MIN_REQUESTS_PER_THREAD,
        )

    def prepare_requests_from_images(self, images: Sequence[ImageInput]) -> list[GenerationRequest]:
        """Return what `prepare_requests` does, from `images` instead of their features."""
        batches = batched(
            (load_pixels(image, self.image_size) for image in images), self._batch_size
        )
        return [
            request
            for batch in batches
            for request in self.prepare_requests(self.encode_images(batch))
        ]

    def generate(self, requests: Iterable[tuple[GenerationRequest, str]]) -> list[Caption]:
        """Return a caption for each of `requests`, which pair a request with a style spec."""
        return self._generate_captions(list(requests))

    @abstractmethod
    def _prepare_batch(self, features: Tensor, options: CaptionOptions) -> list[GenerationRequest]:
        """Return a request for each row of `features`, (batch_size, positions, feature_size)."""

    @abstractmethod
    def _generate_captions(self, pairs: list[tuple[GenerationRequest, str]]) -> list[Caption]:
        """Return what `generate` does."""

    @abstractmethod
    def _get_feature_extractor(self) -> Callable[[np.ndarray], Tensor]:
        """Return the function from a batch of pixels to its features."""

    def _apply_style_weights(
        self, pairs: Sequence[tuple[GenerationRequest, str]]
    ) -> list[GenerationRequest]:
        weights_by_spec = self.parse_style_specs([spec for _, spec in pairs])
        return [replace(request, style_weights=weights_by_spec[spec]) for request, spec in pairs]

    def _map_chunks[Item, Result](
        self,
        function: Callable[[list[Item]], list[Result]],
        items: Iterable[Item],
        min_items_per_thread: int,
    ) -> list[Result]:
        min_items = min_items_per_thread if self._use_threads else sys.maxsize
        return map_chunks_in_threads(
            torch.inference_mode()(function), items, min_items, self._batch_size
        )

    def _load_image(self, image: ImageInput) -> np.ndarray | UnreadableImageError:
        try:
            return load_pixels(image, self.image_size)
        except UnreadableImageError as error:
            return error


@cache
def _log_warning_once(warning: str) -> None:
    """Log `warning` once per process, since a training run builds several captioners."""
    log.warning("%s", warning)
