"""Scenes of two colored shapes on a background, and their rendering."""

from dataclasses import dataclass
from random import Random
from typing import Self

from PIL import Image, ImageDraw

COLORS = {
    "red": (215, 40, 40),
    "blue": (40, 80, 220),
    "yellow": (240, 205, 30),
    "purple": (150, 50, 190),
    "orange": (245, 130, 20),
}
SHAPES = ["square", "circle", "triangle"]
BACKGROUNDS = {"snow": (240, 243, 247), "grass": (95, 170, 90), "rock": (70, 70, 76)}
IMAGE_SIZE = 128


@dataclass(frozen=True)
class SceneObject:
    """An object in a scene: a key of `COLORS` and one of `SHAPES`."""

    color: str
    shape: str


@dataclass(frozen=True)
class Scene:
    """Two objects, `first` to the left of `second`, on one of `BACKGROUNDS`."""

    first: SceneObject
    second: SceneObject
    background: str

    @classmethod
    def sample_random(cls, rng: Random) -> Self:
        """Sample a scene whose objects differ in both color and shape."""
        colors, shapes = rng.sample(list(COLORS), 2), rng.sample(SHAPES, 2)
        first, second = map(SceneObject, colors, shapes)
        return cls(first, second, rng.choice(list(BACKGROUNDS)))

    def render_image(self, rng: Random) -> Image.Image:
        """Render the scene, with colors, sizes and positions jittered by `rng`."""

        def jitter_color(color: tuple[int, int, int]) -> tuple[int, ...]:
            return tuple(max(0, min(255, channel + rng.randint(-12, 12))) for channel in color)

        background_color = jitter_color(BACKGROUNDS[self.background])
        image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), background_color)
        canvas = ImageDraw.Draw(image)
        centers = IMAGE_SIZE // 4, 3 * IMAGE_SIZE // 4
        for scene_object, center_x in zip((self.first, self.second), centers, strict=True):
            x, y = center_x + rng.randint(-5, 5), rng.randint(40, IMAGE_SIZE - 40)
            radius, fill = rng.randint(20, 27), jitter_color(COLORS[scene_object.color])
            if scene_object.shape == "circle":
                canvas.circle((x, y), radius, fill)
            else:
                side_count = 4 if scene_object.shape == "square" else 3
                rotation = rng.randint(-8, 8)
                canvas.regular_polygon((x, y, 1.15 * radius), side_count, rotation, fill)
        return image
