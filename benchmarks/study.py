"""A blind study with human raters: build the page to send them, and summarize their answers."""

import json
import secrets
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Annotated, Literal

import cyclopts
import jinja2

from stylecap.data.images import locate_images
from stylecap.data.readers.records import read_records
from stylecap.data.readers.skipped import SkipCounts
from stylecap.evaluation.metrics.score import Score
from stylecap.evaluation.rendering import encode_data_uri
from stylecap.io.atomic import write_text_atomically

app = cyclopts.App(help=__doc__)

QUESTIONS = {
    "grade": "How well does the text suit the photo, from 1 (unrelated) to 5 (exactly)?",
    "choice": "Which text is better? Judge its content first, then its style, then its fluency.",
}


@app.command(name="make")
def build_study(
    *results: Path,
    images: Path,
    out: Path,
    kind: Literal["grade", "choice"] = "grade",
    max_images: Annotated[int, cyclopts.Parameter(name="--photos")] = 100,
    question: str | None = None,
    seed: int = 0,
) -> None:
    """Write OUT/study.html for the raters, and OUT/key.json, which they must not see.

    Args:
        results: Each system's JSON Lines from `stylecap caption`. The file name names the system.
        images: The image directory.
        out: The output directory, which must not exist.
        kind: A grade for each caption, or a choice between two captions of one image and style.
        max_images: The number of images to sample from those that every system has captioned.
        question: The question that the raters are asked.
        seed: The seed of the sampling and shuffling.
    """
    if out.exists():
        raise SystemExit(f"--out {out} already exists. Give a new directory.")
    if len({path.stem for path in results}) < len(results):
        raise SystemExit("The results files must have distinct names, which name the systems.")
    shared_captions = _read_shared_captions(results)
    rng = Random(seed)
    image_names = sorted({image_name for image_name, _ in shared_captions})
    image_names = rng.sample(image_names, min(max_images, len(image_names)))
    image_paths = dict(zip(image_names, locate_images(image_names, images), strict=True))

    items, answer_key = [], {}
    systems_per_item = 1 if kind == "grade" else 2
    for (image_name, style), captions_by_system in shared_captions.items():
        if not image_paths.get(image_name):
            continue
        image_index = image_names.index(image_name)
        for group in combinations(captions_by_system, systems_per_item):
            systems, item_id = rng.sample(group, systems_per_item), secrets.token_hex(6)
            texts = [captions_by_system[system] for system in systems]
            items.append({"id": item_id, "imageIndex": image_index, "style": style, "texts": texts})
            answer_key[item_id] = {"image": image_name, "style": style, "systems": systems}
    if not items:
        raise SystemExit(
            f"No image in {images} has a caption from every system, "
            f"or there are fewer than {systems_per_item} systems."
        )
    rng.shuffle(items)

    data_uris = [path and encode_data_uri(path) for path in image_paths.values()]
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(), autoescape=True)
    study = {"items": items, "images": data_uris}
    page = template.render(study=study, question=question or QUESTIONS[kind])
    write_text_atomically(out / "study.html", page)
    write_text_atomically(out / "key.json", json.dumps(answer_key, indent=1))


@app.command(name="tally")
def tally_answers(*answers: Path, key: Path) -> None:
    """Print each system's mean grade or win rate, with a 95% confidence interval over images.

    Args:
        answers: The files that the raters returned. A rater's later file overrides an earlier one.
        key: The study's key.json.
    """
    answer_key = json.loads(key.read_bytes())
    latest_answers = {}
    for path in answers:
        submission = json.loads(path.read_bytes())
        if not submission["answers"].keys() <= answer_key.keys():
            raise SystemExit(f"{path} belongs to a different study than {key}.")
        for item_id, answer in submission["answers"].items():
            latest_answers[submission["rater"], item_id] = answer

    ratings: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for (_, item_id), answer in latest_answers.items():
        image_name, style, systems = answer_key[item_id].values()
        for position, system in enumerate(systems, 1):
            rating = answer if len(systems) == 1 else answer == position
            ratings[style, system][image_name].append(rating)

    print("| Style | System | Mean | 2.5% | 97.5% | Answers |\n|---|---|---|---|---|---|")
    for (style, system), ratings_by_image in sorted(ratings.items()):
        score = Score.from_mean([sum(values) / len(values) for values in ratings_by_image.values()])
        low, high = score.compute_confidence_interval()
        answer_count = sum(map(len, ratings_by_image.values()))
        print(
            f"| {style} | {system} | {float(score):.2f} | {low:.2f} | {high:.2f} | {answer_count} |"
        )


def _read_shared_captions(paths: Sequence[Path]) -> dict[tuple[str, str], dict[str, str]]:
    """Return the caption of each system, for each (image name, style) that all `paths` have."""
    captions: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in paths:
        for record in read_records(path, None, SkipCounts()):
            image_and_style = Path(record["image"]).name, record.get("style", "plain")
            captions[image_and_style][path.stem] = record["caption"]
    return {key: by_system for key, by_system in captions.items() if len(by_system) == len(paths)}


if __name__ == "__main__":
    app()
