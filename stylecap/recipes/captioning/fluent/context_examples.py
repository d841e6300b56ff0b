"""Training examples that teach the base model to use a `context`, made from English captions.

Captioned images come without titles, so a made-up name is put into both the context and the
caption. The model can only predict it by copying. This text is never part of a generated caption.
"""

import re
import string
from random import Random

_CONSONANTS, _VOWELS = "bcdfghklmnprstvz", "aeiou"
_LOCATIONS = (
    *("Lisbon", "Kyoto", "Cornwall", "New York", "Tuscany", "Iceland", "Cape Town", "Oslo"),
    *("Mexico City", "Vermont", "Morocco", "Berlin", "Sydney", "Quebec", "Goa", "Chile"),
)
_LOCATION_TITLES = (
    *("{}", "Trip to {}", "{} 2019", "Summer in {}", "Our weekend in {}", "{} holiday"),
    *("{}, day 3", "Family vacation, {}"),
)
_UNINFORMATIVE_TITLES = (
    *("Camera uploads", "Best of 2021", "Spring catalog", "My favorites", "New arrivals"),
    *("Weekend", "Album 4", "Photos to print", "Holiday 2018", "Family album"),
)


def add_context(caption: str, subject: str, other_noun: str, random: Random) -> tuple[str, str]:
    """Return a context and the version of `caption` that it calls for.

    `subject` is a noun of `caption`, or empty, and `other_noun` is one that the image lacks.
    """
    name = _invent_name(random)
    subject_match = subject and re.search(rf"\b{re.escape(subject)}", caption)
    draw = random.random()
    if draw < 0.45 and subject_match:  # a product's name
        start = subject_match.start()
        title = f"{name} {random.choice([subject, subject.title()])}"
        return title, f"{caption[:start]}{name} {caption[start:]}"
    if draw < 0.75:  # an album's title
        location = random.choice([random.choice(_LOCATIONS), name.split()[0]])
        return random.choice(_LOCATION_TITLES).format(location), f"{caption} in {location}"
    if draw < 0.88:  # a product that is not in this image
        return f"{name} {other_noun}", caption
    return random.choice(_UNINFORMATIVE_TITLES), caption


def _invent_name(random: Random) -> str:
    syllables = (random.choice(_CONSONANTS) + random.choice(_VOWELS) for _ in range(3))
    name = "".join(syllables)[: random.randint(4, 6)].capitalize()
    model_number = f"{random.choice(string.ascii_uppercase)}{random.randint(1, 90)}"
    return random.choice([name, name, f"{name} {model_number}", f"{name} Pro"])
