"""METEOR and SPICE, which pycocoevalcap computes in Java subprocesses."""

import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pycocoevalcap.meteor import meteor

from stylecap.evaluation.metrics.ngrams import Tokens
from stylecap.evaluation.metrics.score import Score
from stylecap.io.environment import override_environment

METEOR_JAR = Path(meteor.__file__).with_name(meteor.METEOR_JAR)

# METEOR crashes in a locale with a decimal comma, and misreads encodings other than UTF-8.
METEOR_JAVA_OPTIONS = "-Duser.language=en -Duser.country=US -Dfile.encoding=UTF-8"


class MetricUnavailableError(Exception):
    """A metric cannot be computed. The message is the reason, as a clause."""


class JavaScorers:
    """Scores tokenized captions against each image's tokenized `references` in `language`.

    Tokens contain no line break and no `|||`. These are the separators of METEOR's protocol, and
    would misalign captions and references.
    """

    def __init__(self, references: Sequence[Sequence[Tokens]], language: str) -> None:
        self._references = references
        self._language = language

    def compute_meteor(self, captions: Sequence[Tokens]) -> Score:
        """Return METEOR for `captions`, one per image, or raise `MetricUnavailableError`."""
        self._check_requirements()
        try:
            corpus_score, image_scores = self._meteor.compute_score(*self._format_inputs(captions))
        except (OSError, ValueError) as error:
            self._meteor.lock.release()  # otherwise its destructor deadlocks
            raise MetricUnavailableError(
                "Java failed. It requires Java 8 or later, and 2 GB of memory"
            ) from error
        return Score.from_mean(image_scores, corpus_score)

    def compute_spice(self, captions: Sequence[Tokens]) -> Score:
        """Return SPICE for `captions`, one per image, or raise `MetricUnavailableError`."""
        self._check_requirements()
        # Imported here because SPICE's downloader loads the slow `urllib.request`.
        from pycocoevalcap.spice import get_stanford_models as stanford
        from pycocoevalcap.spice.spice import Spice

        if not Path(stanford.SPICEDIR, stanford.SPICELIB, f"{stanford.JAR}.jar").exists():
            raise MetricUnavailableError(
                "it requires Java 8 or 11, and the files that "
                "'python -m pycocoevalcap.spice.get_stanford_models' downloads"
            )
        try:
            _, image_scores = Spice().compute_score(*self._format_inputs(captions))
        except (OSError, subprocess.CalledProcessError) as error:
            raise MetricUnavailableError(
                "Java failed. It requires Java 8 or 11, and 8 GB of memory"
            ) from error
        return Score.from_mean([categories["All"]["f"] for categories in image_scores])

    def _check_requirements(self) -> None:
        if self._language != "en":
            raise MetricUnavailableError("it supports only English")
        if not shutil.which("java"):
            raise MetricUnavailableError("it requires Java on the PATH")

    def _format_inputs(
        self, captions: Sequence[Tokens]
    ) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
        """Return the references and `captions` as pycocoevalcap takes them: texts by image id."""
        references = {
            index: [" ".join(tokens) for tokens in image_references]
            for index, image_references in enumerate(self._references)
        }
        return references, {index: [" ".join(tokens)] for index, tokens in enumerate(captions)}

    @cached_property
    def _meteor(self) -> Any:
        with override_environment(JAVA_TOOL_OPTIONS=METEOR_JAVA_OPTIONS):
            return meteor.Meteor()
