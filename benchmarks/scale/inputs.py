"""Inputs of any size, made from real ones. Each is made once, in `work`."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import cycle, islice
from pathlib import Path
from random import Random

from stylecap.data.readers.captions import read_captions
from stylecap.data.readers.text import read_text
from stylecap.io.cache_files import get_or_create_file


def once(write: Callable[..., None]) -> Callable[..., Path]:
    @wraps(write)
    def made(inputs: "Inputs", count: int) -> Path:
        def fill(folder: Path) -> None:
            folder.mkdir()
            write(inputs, count, folder)

        return get_or_create_file(inputs.work / f"{write.__name__}-{count}", fill)

    return made


@dataclass(frozen=True)
class Inputs:
    """A photo's copies differ in their bytes, and most texts' in a word, to defeat caches."""

    data: Path
    work: Path

    @once
    def photos(self, count: int, folder: Path) -> None:
        """`images/`, and five captions of each in `captions.txt`."""
        (folder / "images").mkdir()
        with (folder / "captions.txt").open("w") as captions:
            for number, (photo, texts) in enumerate(self._described(count)):
                name = f"{number}.jpg"  # what follows a JPEG's end is not decoded
                (folder / "images" / name).write_bytes(photo.read_bytes() + name.encode())
                captions.writelines(f"{name}#{n}\t{text}\n" for n, text in enumerate(texts))

    @once
    def results(self, count: int, folder: Path) -> None:
        """As COCO has them: `results.json`, with one caption a photo, and `references.json`."""
        images, references, results = [], [], []
        for number, (_, (first, *others)) in enumerate(self._described(count)):
            images.append({"id": number, "file_name": f"{number}.jpg"})
            results.append({"image_id": number, "caption": first})
            references += ({"image_id": number, "caption": text} for text in others)
        annotations = [each | {"id": number} for number, each in enumerate(references)]
        whole = {"info": {}, "images": images, "annotations": annotations}
        (folder / "references.json").write_text(json.dumps(whole))
        (folder / "results.json").write_text(json.dumps(results))

    @once
    def books(self, count: int, folder: Path) -> None:
        books = sorted((self.data / "styles").glob("*/*.txt"))
        Random(0).shuffle(books)
        for number, book in enumerate(islice(cycle(books), count)):
            text = _varied(read_text(book), number // len(books))
            (folder / f"{number}.txt").write_text(text)

    @once
    def styles(self, count: int, folder: Path) -> None:
        """A book each."""
        for book in self.books(count).iterdir():
            shutil.copy(book, folder / f"style-{book.name}")

    @once
    def pairs(self, count: int, folder: Path) -> None:
        """`zh` and `en`."""
        for language in ("zh", "en"):
            with (self.data / "zh_en" / f"train.{language}").open("rb") as lines:
                (folder / language).write_bytes(b"".join(islice(lines, count)))

    def _described(self, count: int) -> list[tuple[Path, list[str]]]:
        folder = self.data / "flickr8k"
        both = (read_captions(folder / f"{split}.token.txt") for split in ("train", "dev"))
        found = [(folder / "images" / each.name, each.captions) for own in both for each in own]
        found = [(photo, texts) for photo, texts in found if photo.exists()]
        return [
            (photo, [_varied(text, number // len(found)) for text in texts])
            for number, (photo, texts) in enumerate(islice(cycle(found), count))
        ]


def _varied(text: str, copy: int) -> str:
    """A later copy has other words for the commonest."""
    others = "the", "this", "that", "one", "some", "each", "any", "her", "his", "our", "its"
    for word, shift in (("the", 0), ("a", 3), ("and", 6)) if copy else ():
        text = text.replace(f" {word} ", f" {others[(copy + shift) % len(others)]} ")
    return text
