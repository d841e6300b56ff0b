"""Train the starter's base model: `python jobs/build_starter.py COCO --out DIR`."""

import json
import logging
import tempfile
from pathlib import Path

import cyclopts

import stylecap
from stylecap.config import DlnSettings, parse_settings

TEST_IMAGE_COUNT = 400  # the highest ids, which are held out for scoring
COMMERCIAL_LICENSES = "Attribution License", "No known copyright restrictions"
STARTER_SETTINGS = {"base": {"steps": 240, "validate_every": 60}, "precision": "fp32"}


def main(
    coco: Path,
    *,
    out: Path,
    workers: int = 0,
    set_: list[str] | None = None,
) -> None:
    """Train on the images of COCO whose license allows commercial use.

    Args:
        coco: The directory that holds images/ and captions.json.
        out: The model directory to write.
        workers: The number of Ray Train workers.
        set_: KEY=VALUE, to override a training setting, such as noun_index.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stylecap").setLevel(logging.INFO)
    document = json.loads((coco / "captions.json").read_bytes())
    license_names = {entry["id"]: entry["name"] for entry in document["licenses"]}
    images = sorted(document["images"], key=lambda image: image["id"])[:-TEST_IMAGE_COUNT]
    image_names = [
        image["file_name"]
        for image in images
        if license_names[image["license"]] in COMMERCIAL_LICENSES
    ]
    overrides = dict(assignment.split("=", 1) for assignment in set_ or [])
    with tempfile.TemporaryDirectory() as temporary_directory:
        split_path = Path(temporary_directory, "split.txt")
        split_path.write_text("\n".join(image_names))
        run_settings = {
            "images": [coco / "images"],
            "captions": [coco / "captions.json"],
            "split": split_path,
            "workers": workers,
            "out": out,
        }
        stylecap.train(parse_settings(DlnSettings, STARTER_SETTINGS, run_settings, overrides))


if __name__ == "__main__":
    cyclopts.run(main)
