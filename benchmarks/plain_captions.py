"""Score the plain captions of the starter, of untuned SmolVLM and of a baseline model."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import batched
from pathlib import Path
from statistics import mean

import cyclopts
import torch
from tables import TestSet, configure_logging, load_or_compute_json, print_table

import stylecap
from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.artifacts.serialization import compute_model_version, load_captioner
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.inference.vlm_prompt import PromptEncoder
from stylecap.io.hashing import compute_digest
from stylecap.text.normalization import format_sentence

COCO_TEST_IMAGE_COUNT = 400
DEVELOPMENT_STRIDE = 5  # every fifth image of objects/ was used to choose the decoding constants
LOW_CONFIDENCE = 0.3
UNTUNED = "untuned SmolVLM"
UNTUNED_INSTRUCTION = "Describe this image in one short sentence."
UNTUNED_MAX_TOKENS, UNTUNED_BATCH_SIZE = 30, 16

type Prediction = tuple[str, float | None]
"""A caption and its confidence."""


def main(
    data: Path,
    *,
    work: Path,
    model: str = "starter",
    baseline: str | None = None,
    max_images: int = 1000,
) -> None:
    """Print CIDEr, the rate of named subjects and the value of `confidence`, for each system.

    Args:
        data: The directory that holds flickr8k/, coco/ and objects/.
        work: The directory in which captions are cached, as JSON.
        model: The vision-language captioner to score.
        baseline: Another captioner, such as stylecap/starter/model of commit b95d8d4.
        max_images: The size of the random sample of each test set.
    """
    configure_logging()
    names_by_image = json.loads((data / "objects/names.json").read_bytes())
    test_sets = load_test_sets(data, names_by_image, max_images)
    scores_by_system = {}
    systems = ({"baseline": baseline} if baseline else {}) | {UNTUNED: model, model: model}
    for system, reference in systems.items():
        scores_by_system[system] = scores = {}
        for name, test_set in test_sets.items():
            predictions = load_predictions(system, reference, test_set, work)
            if name == "objects":
                scores |= score_objects(predictions, test_set.references)
            else:
                scores[name] = compute_cider([text for text, _ in predictions], test_set)
    print(", ".join(f"{name}: {len(test_sets[name].image_paths)} images" for name in test_sets))
    print_table("× 100", scores_by_system, list(scores_by_system[model]))


def load_test_sets(data: Path, names_by_image: Mapping, max_images: int) -> dict[str, TestSet]:
    """Return a sample of each test set. The references of `objects` are its accepted names."""
    image_names = sorted(names_by_image)
    del image_names[::DEVELOPMENT_STRIDE]
    coco = data / "coco"
    test_sets = {
        "Flickr8k": TestSet.from_files(data / "flickr8k/images", data / "flickr8k/dev.token.txt"),
        "COCO": TestSet.from_files(coco / "images", coco / "captions.json", COCO_TEST_IMAGE_COUNT),
        "objects": TestSet(
            [data / "objects/images" / name for name in image_names],
            [names_by_image[name]["names"] for name in image_names],
        ),
    }
    return {name: test_set.sample_images(max_images) for name, test_set in test_sets.items()}


def load_predictions(
    system: str, model: str | None, test_set: TestSet, work: Path
) -> list[Prediction]:
    """Return the captions of `test_set` by `system`, which is `model` or its untuned base model."""
    directory = resolve_model_directory(model)
    version = UNTUNED if system == UNTUNED else compute_model_version(directory)
    cache_path = work / f"{compute_digest(version)[:12]}.json"
    predictions = load_or_compute_json(cache_path, dict)
    if paths := [path for path in test_set.image_paths if path.name not in predictions]:
        generate = generate_untuned if system == UNTUNED else generate_captions
        new_predictions = generate(directory, TestSet(paths, []))
        predictions |= dict(zip((path.name for path in paths), new_predictions, strict=True))
        cache_path.write_text(json.dumps(predictions, indent=0))
    return [predictions[path.name] for path in test_set.image_paths]


def generate_captions(directory: Path, test_set: TestSet) -> list[Prediction]:
    """Return the plain captions of the model in `directory`, at its default settings."""
    captioner = stylecap.load(directory)
    captions = captioner.caption_features(test_set.load_features(captioner.artifact.backbone))
    return [(str(caption), caption.confidence) for caption in captions]


def generate_untuned(directory: Path, test_set: TestSet) -> list[Prediction]:
    """Return transformers' greedy captions by the base model of `directory`, as it was released."""
    artifact = load_captioner(directory)
    template, model = artifact.base.spec.template, artifact.backbone.load_model().float()
    tokenizer = PromptEncoder(artifact.backbone, template, "en").tokenizer
    instruction_ids = tokenizer.backend.encode(UNTUNED_INSTRUCTION, add_special_tokens=False).ids
    suffix_ids = [*template.infix_ids, *instruction_ids, *template.suffix_ids, template.start_id]
    prefix, suffix = (
        model.get_input_embeddings()(torch.tensor(token_ids))
        for token_ids in (template.prefix_ids, suffix_ids)
    )
    texts = []
    for batch in batched(test_set.load_features(artifact.backbone), UNTUNED_BATCH_SIZE):
        rows = [torch.cat([prefix, row[: template.image_length], suffix]) for row in batch]
        output_ids = model.generate(
            inputs_embeds=torch.stack(rows), max_new_tokens=UNTUNED_MAX_TOKENS, do_sample=False
        )
        texts += map(tokenizer.decode, output_ids.tolist())
    return [(format_sentence(text.partition(". ")[0], "en"), None) for text in texts]


def compute_cider(captions: Sequence[str], test_set: TestSet) -> float:
    """Return the CIDEr of `captions` against the references of `test_set`."""
    evaluator = CaptionEvaluator(test_set.references, "en")
    return float(evaluator.compute_scores("plain", captions, java=False)["cider"])


def has_any_name(caption: str, names: Sequence[str]) -> bool:
    """Return whether `caption` has one of `names`, or its regular plural, as whole words."""
    return any(re.search(rf"\b{re.escape(name)}(e?s)?\b", caption, re.I) for name in names)


def score_objects(
    predictions: Sequence[Prediction], accepted_names: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Return the rate of named subjects: overall, and in each half by confidence."""
    captions, confidences = zip(*predictions, strict=True)
    is_named = list(map(has_any_name, captions, accepted_names))
    scores = {"named": mean(is_named), "words": mean(len(text.split()) for text in captions) / 100}
    if None in confidences:
        return scores
    ranked = sorted(zip(confidences, is_named, strict=True), key=lambda pair: pair[0])
    return scores | {
        "named, confident half": mean(named for _, named in ranked[len(ranked) // 2 :]),
        "named, other half": mean(named for _, named in ranked[: len(ranked) // 2]),
        f"named, below {LOW_CONFIDENCE}": mean(
            confidence < LOW_CONFIDENCE for confidence, named in ranked if named
        ),
    }


if __name__ == "__main__":
    cyclopts.run(main)
