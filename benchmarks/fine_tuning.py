"""Fine-tune a model on drawn objects with invented names, and score it on those and on COCO."""

import math
from pathlib import Path
from random import Random
from statistics import mean

import cyclopts
from PIL import Image, ImageDraw
from plain_captions import COCO_TEST_IMAGE_COUNT, compute_cider, has_any_name
from tables import TestSet, configure_logging, parse_overrides, print_table, train_cached_model

import stylecap
from stylecap.config import DlnSettings

NAMES = "zorblat", "quenwick", "marlopin", "tuvesh", "brindlo"
TRAIN_IMAGES_PER_NAME, TEST_IMAGES_PER_NAME = 10, 6
IMAGE_SIZE = 256
BACKGROUNDS = {"white": "#f4f4f0", "gray": "#999999", "blue": "#a8c8f0", "yellow": "#f4e89c"}
COLORS = "red", "green", "purple", "orange", "black"


def main(
    coco: Path,
    *,
    work: Path,
    model: str = "starter",
    max_images: int = 100,
    set_: list[str] | None = None,
) -> None:
    """Print the rate of right names on new drawings, and CIDEr on COCO, before and after.

    Args:
        coco: The directory that holds images/ and captions.json.
        work: The directory for the drawings and the fine-tuned model.
        model: The model to fine-tune.
        max_images: The size of the random sample of COCO's scoring images.
        set_: KEY=VALUE, to override a training setting.
    """
    configure_logging()
    random = Random(0)
    train_set = draw_dataset(work / "train", TRAIN_IMAGES_PER_NAME, random)
    test_set = draw_dataset(work / "test", TEST_IMAGES_PER_NAME, random)
    captions_path = work / "captions.tsv"
    examples = zip(train_set.image_paths, train_set.references, strict=True)
    captions_path.write_text("".join(f"{path.name}\t{text}\n" for path, (text,) in examples))
    settings = {"init_from": model, "images": [work / "train"], "captions": [captions_path]}
    directory = train_cached_model(work, 0, DlnSettings, settings, parse_overrides(set_))

    coco_set = TestSet.from_files(coco / "images", coco / "captions.json", COCO_TEST_IMAGE_COUNT)
    coco_set = coco_set.sample_images(max_images)
    scores_by_system = {}
    for system, reference in {"before": model, "after": directory}.items():
        captioner = stylecap.load(reference)
        drawing_captions, coco_captions = (
            captioner.caption_features(images.load_features(captioner.artifact.backbone))
            for images in (test_set, coco_set)
        )
        names = ([path.stem.partition("-")[0]] for path in test_set.image_paths)
        scores_by_system[system] = {
            "named": mean(map(has_any_name, drawing_captions, names)),
            "COCO CIDEr": compute_cider(coco_captions, coco_set),
        }
        for caption in drawing_captions[::3]:
            print(f"{system}: {caption} ({caption.confidence})")
    print_table("× 100", scores_by_system, ["named", "COCO CIDEr"])


def draw_dataset(directory: Path, images_per_name: int, random: Random) -> TestSet:
    """Draw each object in random colors, sizes and positions, and return the captioned images."""
    directory.mkdir(parents=True, exist_ok=True)
    paths, references = [], []
    for name in NAMES:
        for index in range(images_per_name):
            color, background = random.choice(COLORS), random.choice(list(BACKGROUNDS))
            size = random.randint(130, 210)
            figure = draw_object(name, color).rotate(random.uniform(-20, 20)).resize((size, size))
            image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), BACKGROUNDS[background])
            offset = random.randint(0, IMAGE_SIZE - size), random.randint(0, IMAGE_SIZE - size)
            image.paste(figure, offset, figure)
            paths.append(directory / f"{name}-{index}.png")
            image.save(paths[-1])
            article = "An" if color == "orange" else "A"
            references.append([f"{article} {color} {name} on a {background} background."])
    return TestSet(paths, references)


def draw_object(name: str, color: str) -> Image.Image:
    """Return the object `name` in `color`, on a transparent square of 400 pixels."""
    image = Image.new("RGBA", (400, 400))
    draw, index = ImageDraw.Draw(image), NAMES.index(name)
    if index == 0:  # a ball with spikes
        for angle in (math.tau * step / 9 for step in range(9)):
            draw.line(
                (200, 200, 200 + 170 * math.cos(angle), 200 + 170 * math.sin(angle)), color, 16
            )
        draw.circle((200, 200), 95, color)
    elif index == 1:  # a box on legs, with a window
        draw.rectangle((80, 70, 320, 240), color)
        draw.circle((200, 155), 45, "white")
        for x in (100, 200, 300):
            draw.line((x, 240, x, 350), color, 18)
    elif index == 2:  # a stack of rings
        for y, radius in ((100, 50), (190, 70), (290, 60)):
            draw.circle((200, y), radius, outline=color, width=20)
    elif index == 3:  # a cone on wheels
        draw.polygon((200, 40, 70, 280, 330, 280), color)
        for x in (120, 280):
            draw.circle((x, 315), 38, "white", color, 14)
    else:  # a zigzag with knobs
        points = [(60 + 56 * step, 130 + 140 * (step % 2)) for step in range(6)]
        draw.line(points, color, 22, "curve")
        for point in (points[0], points[-1]):
            draw.circle(point, 36, color)
    return image


if __name__ == "__main__":
    cyclopts.run(main)
