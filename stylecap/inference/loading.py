"""From a stored model to the class that runs its `model_type`."""

from functools import lru_cache
from pathlib import Path

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import load_captioner, load_model
from stylecap.config import ModelType, Precision
from stylecap.inference.captioner import Captioner
from stylecap.inference.dln_captioner import DlnCaptioner
from stylecap.inference.keyword_captioner import KeywordCaptioner
from stylecap.inference.pivot_captioner import PivotCaptioner
from stylecap.inference.translator import Translator
from stylecap.inference.vlm_captioner import VlmCaptioner
from stylecap.io.hashing import compute_digest, get_file_signatures

CAPTIONER_CLASSES: dict[ModelType, type[Captioner]] = {
    "vlm": VlmCaptioner,
    "keyword_lm": KeywordCaptioner,
    "keyword_lstm": KeywordCaptioner,
    "dln_lstm": DlnCaptioner,
    "pivot_pipeline": PivotCaptioner,
}


def build_captioner(artifact: CaptionerArtifact, precision: Precision = "auto") -> Captioner:
    """Return the captioner that runs `artifact` in `precision`."""
    return CAPTIONER_CLASSES[artifact.model_type](artifact, precision)


def load_model_for_inference(
    directory: Path, precision: Precision = "auto"
) -> Captioner | Translator:
    """Return the captioner or the translator in `directory`, running in `precision`."""
    artifact = load_model(directory)
    if isinstance(artifact, CaptionerArtifact):
        return build_captioner(artifact, precision)
    return Translator(artifact, precision)


def load_cached_captioner(directory: Path, precision: Precision) -> Captioner:
    """Return the captioner in `directory`, reusing the last one loaded if its files are unchanged.

    A worker process serves many shards, and so loads its model once.
    """
    return _load_captioner_once(
        directory, precision, compute_digest(get_file_signatures([directory]))
    )


def clear_captioner_cache() -> None:
    """Free the captioner that `load_cached_captioner` holds in this process."""
    _load_captioner_once.cache_clear()


@lru_cache(1)
def _load_captioner_once(directory: Path, precision: Precision, files_digest: str) -> Captioner:
    return build_captioner(load_captioner(directory), precision)
