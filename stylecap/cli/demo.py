"""`stylecap demo`."""

import logging

import stylecap
from stylecap.cli.caption_formats import format_caption_block
from stylecap.cli.train_dln import apply_synthetic_defaults

log = logging.getLogger(__name__)

IMAGE_COUNT = 4


def run_demo(*, workers: int = 2) -> None:
    """Train a two-style captioner on synthetic images, then caption held-out images.

    Args:
        workers: The number of Ray Train workers; 0 trains in this process, without Ray.
    """
    from stylecap.config import DlnSettings, parse_settings
    from stylecap.data.synthetic import load_synthetic_dataset
    from stylecap.inference.captioner import Captioner

    dataset = load_synthetic_dataset()
    log.info("Training on the built-in synthetic dataset in %s", dataset.directory)
    settings = parse_settings(DlnSettings, apply_synthetic_defaults({"workers": workers}))
    captioner = stylecap.load(stylecap.train(settings))
    assert isinstance(captioner, Captioner)
    for path in dataset.list_images("test")[:IMAGE_COUNT]:
        captions = captioner.caption(path, "all")
        print(format_caption_block(path, {caption.style: caption for caption in captions}))
