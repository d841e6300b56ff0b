"""Captioning of image files in parallel Ray tasks."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, chain
from pathlib import Path

from stylecap.artifacts.manifest import load_manifest
from stylecap.config import DlnSettings, parse_settings
from stylecap.distributed.cluster import check_packages_installed
from stylecap.distributed.executor import RayExecutor
from stylecap.inference.batch_inference import CaptionJob, ImageResult

IMAGES_PER_SHARD, VLM_IMAGES_PER_SHARD = 256, 8


def caption_images_on_ray(job: CaptionJob, paths: Sequence[Path]) -> Generator[ImageResult]:
    """Yield the result of `job` for each of `paths`, computed by one Ray task for each shard.

    Every node must be able to read the model and `paths`. Ray starts at the first `next()`.
    """
    check_packages_installed("ray")
    absolute_paths = [path.absolute() for path in paths]
    shared_paths = [job.model_directory, *absolute_paths[:1]]
    # The executor takes its resources from run settings; the defaults are those of one worker.
    is_vlm = load_manifest(job.model_directory).model_type == "vlm"
    settings = parse_settings(DlnSettings, {"out": ".", "preset": "fluent" if is_vlm else "small"})
    with ExitStack() as cleanup:
        executor = RayExecutor(settings, cleanup, shared_paths=shared_paths)
        executor.start()
        shards = list(batched(absolute_paths, VLM_IMAGES_PER_SHARD if is_vlm else IMAGES_PER_SHARD))
        yield from chain.from_iterable(executor.map_shards(partial(_caption_shard, job), shards))


def _caption_shard(job: CaptionJob, paths: Sequence[Path]) -> list[ImageResult]:
    return list(job.caption_images(paths))
