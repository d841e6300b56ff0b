"""Read COCO's caption annotations, which VizWiz and AI Challenger also use."""

from collections.abc import Iterator

from stylecap.data.readers.captions.record import CaptionRecord
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import Record
from stylecap.data.readers.skipped import SkipCounts


def is_coco(document: Record) -> bool:
    """Return whether `document` has COCO's keys, or an empty list of images."""
    return "images" in document and ("annotations" in document or not document["images"])


def read_coco(
    document: Record, options: ReadOptions, skipped: SkipCounts
) -> Iterator[CaptionRecord]:
    """Yield the captions in `document`; count those that VizWiz flags as unusable in `skipped`."""
    names = {image["id"]: image["file_name"].strip() for image in document["images"]}
    annotated_ids = set()
    for annotation in document["annotations"]:
        image_id = annotation["image_id"]
        annotated_ids.add(image_id)
        if annotation.get("is_rejected"):
            skipped["rejected caption"] += 1
        elif annotation.get("is_precanned"):
            skipped["precanned caption"] += 1
        elif image_id not in names:
            skipped["caption of an unlisted image"] += 1
        elif not isinstance(annotation["caption"], str):
            skipped["caption that is not a string"] += 1
        else:
            yield CaptionRecord(names[image_id], annotation["caption"].strip(), image_id)
    skipped.update("image without a caption" for _ in names.keys() - annotated_ids)
