"""Score the guards of styled captions, and write the captions for a reader to label."""

import json
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from random import Random

import cyclopts
import torch
import transformers
from plain_captions import load_test_sets
from tables import TestSet, configure_logging, load_or_compute_json, print_table

import stylecap
from stylecap.artifacts.hub import HubModel
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.data.readers.style_text import StyleCorpus, get_style_names
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.recipes.captioning.fluent.styles.sentences import select_voice_sentences

BOOK_STYLES = "fairy_tales", "humor", "lyrics", "romance"
MODERN_CORPORA = "clickbait.txt", "haiku.txt", "outdoor_brand.csv", "reviews.txt"
IMAGE_POOL_SIZE = 230
PROMPTED_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROMPT_EXAMPLE_COUNT, PROMPTED_IMAGE_COUNT, PROMPTED_MAX_TOKENS = 6, 12, 40
COLUMNS = "subject_named", "t_styles", "rare_phrase", "commonest_opening_share", "cs", "t"


def main(
    data: Path, *, work: Path, model: str | None = None, image_count: int = 16, seed: int = 0
) -> None:
    """Add the modern styles to a model, and print the guards of those and of the book styles.

    Args:
        data: The directory that holds flickr8k/, coco/, objects/, styles/ and modern_styles/.
        work: The directory that receives the model, captions.json and prompted.json.
        model: A fluent model that has the book styles. Defaults to the starter.
        image_count: The number of images from each of the three test sets.
        seed: The seed of the sample of images.
    """
    configure_logging()
    modern_paths = [data / "modern_styles" / name for name in MODERN_CORPORA]
    captioner = stylecap.load(add_missing_styles(model, modern_paths, work / "model"))
    book_paths = [data / "styles" / name for name in BOOK_STYLES]
    books, modern = (load_style_corpora(paths, "en") for paths in (book_paths, modern_paths))
    test_set = sample_images(data, image_count, seed)

    def generate_captions() -> dict[str, list[str]]:
        requests = test_set.prepare_requests(captioner)
        specs = ["plain", *(corpus.name for corpus in books + modern)]
        captions = {spec: captioner.generate(product(requests, [spec])) for spec in specs}
        return {"image": [str(path) for path in test_set.image_paths], **captions}

    captions = load_or_compute_json(work / "captions.json", generate_captions)
    flickr8k = TestSet.from_files(data / "flickr8k/images", data / "flickr8k/train.token.txt")
    plain_texts = [text for texts in flickr8k.references for text in texts]
    scores = {}
    for corpora in (books, modern):
        evaluator = CaptionEvaluator(test_set.references, "en", corpora, plain_texts)
        for name in ("plain", *(corpus.name for corpus in corpora)):
            style_scores = evaluator.compute_scores(name, captions[name], java=False)
            scores[name] = evaluator.summarize_scores(name, captions[name], style_scores)
    print_table("× 100", scores, COLUMNS)
    plain_captions = captions["plain"][:PROMPTED_IMAGE_COUNT]
    load_or_compute_json(
        work / "prompted.json", lambda: generate_prompted(books + modern, plain_captions)
    )


def add_missing_styles(model: str | None, paths: Sequence[Path], directory: Path) -> Path:
    """Add each corpus in `paths` that the copy of `model` in `directory` lacks, and time that."""
    for path, name in zip(paths, get_style_names(paths), strict=True):
        if not (directory / "styles" / f"{name}.safetensors").exists():
            start_time = time.monotonic()
            source = directory if directory.exists() else model
            stylecap.add_style(source, styles=[path], out=directory)
            print(f"add-style {name}: {time.monotonic() - start_time:.0f} s", flush=True)
    return directory


def sample_images(data: Path, image_count: int, seed: int) -> TestSet:
    """Return `image_count` images of each test set, shuffled together."""
    names_by_image, random = json.loads((data / "objects/names.json").read_bytes()), Random(seed)
    examples = [
        example
        for test_set in load_test_sets(data, names_by_image, IMAGE_POOL_SIZE).values()
        for pool in [list(zip(test_set.image_paths, test_set.references, strict=True))]
        for example in random.sample(pool, image_count)
    ]
    random.shuffle(examples)
    return TestSet(*map(list, zip(*examples, strict=True)))


def generate_prompted(
    corpora: Sequence[StyleCorpus], plain_captions: Sequence[str]
) -> dict[str, list[str]]:
    """Return the rewrites of the style model's chat version, from examples and no training."""
    directory = HubModel.from_name(PROMPTED_MODEL).get_directory()
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    rewrites = {}
    for corpus in corpora:
        examples = select_voice_sentences(corpus, "en", 400, PROMPT_EXAMPLE_COUNT, 1).train
        instruction = (
            "Here are examples of a writing style:\n\n"
            + "\n\n".join(sentence.text for sentence in examples)
            + "\n\nRewrite this photo caption in that style, as one short sentence: "
        )
        inputs = tokenizer.apply_chat_template(
            [[{"role": "user", "content": instruction + plain}] for plain in plain_captions],
            add_generation_prompt=True,
            padding=True,
            return_tensors="pt",
        )
        output_ids = model.generate(**inputs, max_new_tokens=PROMPTED_MAX_TOKENS, do_sample=False)
        new_ids = output_ids[:, inputs["input_ids"].shape[1] :]
        texts = tokenizer.batch_decode(new_ids, skip_special_tokens=True)
        rewrites[corpus.name] = [text.strip(' \n"') for text in texts]
    return rewrites


if __name__ == "__main__":
    cyclopts.run(main)
