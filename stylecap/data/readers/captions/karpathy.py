"""Read Karpathy's splits of COCO, Flickr8k and Flickr30k."""

from collections.abc import Iterator

from stylecap.data.readers.captions.record import CaptionRecord
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import Record
from stylecap.data.readers.skipped import SkipCounts


def is_karpathy(document: Record) -> bool:
    """Return whether the first image of `document` has a list of sentences."""
    match document:
        case {"images": [{"sentences": _}, *_]}:
            return True
    return False


def read_karpathy(
    document: Record, options: ReadOptions, skipped: SkipCounts
) -> Iterator[CaptionRecord]:
    """Yield the captions in `document`, counting images that have none in `skipped`."""
    for image in document["images"]:
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        split = image.get("split", "").strip()
        if not image["sentences"]:
            skipped["image without a caption"] += 1
        for sentence in image["sentences"]:
            caption = sentence.get("raw") or " ".join(sentence["tokens"])
            yield CaptionRecord(name, caption.strip(), image.get("cocoid"), split)
