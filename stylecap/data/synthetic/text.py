"""Templates that describe a scene: captions in English and Chinese, and two styles."""

from random import Random

from stylecap.data.synthetic.scenes import Scene

CAPTION_TEMPLATES = [
    (
        "A {first} beside a {second} on the {background}.",
        "{background}上有一个{first}和一个{second}。",
    ),
    (
        "A {first} and a {second} on the {background}.",
        "一个{first}和一个{second}在{background}上。",
    ),
    (
        "There is a {first} and a {second} on the {background}.",
        "有一个{first}和一个{second}在{background}上。",
    ),
]
CHINESE = {
    "red": "红色", "blue": "蓝色", "yellow": "黄色", "purple": "紫色", "orange": "橙色",
    "square": "正方形", "circle": "圆形", "triangle": "三角形",
    "snow": "雪地", "grass": "草地", "rock": "岩石",
}  # fmt: skip

# A sentence joins one random phrase from each of its style's lists.
STYLES = {
    "fairy_tales": [
        ["Once upon a time", "Long ago", "In a faraway kingdom", "One enchanted evening"],
        [
            "a {first} met",
            "a {first} sat beside",
            "there lived a {first} and",
        ],
        ["a {second} on the {background},", "a {second} upon the {background},"],
        [
            "and they lived happily ever after.",
            "and the king gave them half his realm.",
            "and so the wicked spell was broken.",
            "and the queen held a feast for them.",
        ],
    ],
    "lyrics": [
        ["O {first},", "Sweet {first},", "Sing, {first},"],
        ["my heart is thine,\n", "the night is long,\n", "thy song is near,\n"],
        ["The {second} dreams", "And the {second} sighs", "Beside the {second} I sleep"],
        [
            "on the {background} till morn.",
            "where the {background} lies still.",
            "on the moonlit {background}.",
        ],
    ],
}


def generate_captions(scene: Scene) -> list[tuple[str, str]]:
    """Return an (English, Chinese) pair of captions of `scene` for each template."""
    first, second = (
        f"{CHINESE[scene_object.color]}的{CHINESE[scene_object.shape]}"
        for scene_object in (scene.first, scene.second)
    )
    chinese_fields = {"first": first, "second": second, "background": CHINESE[scene.background]}
    return [
        (_fill_template(english, scene), chinese.format(**chinese_fields))
        for english, chinese in CAPTION_TEMPLATES
    ]


def generate_styled_sentence(style: str, scene: Scene, rng: Random) -> str:
    """Return a random sentence about `scene` in `style`, which is a key of `STYLES`."""
    template = " ".join(map(rng.choice, STYLES[style])).replace("\n ", "\n")
    return _fill_template(template, scene)


def _fill_template(template: str, scene: Scene) -> str:
    first, second = (
        f"{scene_object.color} {scene_object.shape}" for scene_object in (scene.first, scene.second)
    )
    text = template.format(first=first, second=second, background=scene.background)
    return text.replace("A orange", "An orange").replace(" a orange", " an orange")
