"""Run pycocoevalcap's example without METEOR and SPICE: `peer_scores.py REFERENCES RESULTS`."""

import json
import sys
from collections.abc import Mapping
from types import SimpleNamespace

from pycocoevalcap import eval as coco_eval
from pycocotools.coco import COCO


def build_null_scorer() -> SimpleNamespace:
    """Return an object with the interface of a pycocoevalcap scorer, which computes nothing."""

    def compute_score(references: Mapping, results: Mapping) -> tuple[float, list[float]]:
        return 0, []

    return SimpleNamespace(method=lambda: "skipped", compute_score=compute_score)


def main(references_path: str, results_path: str) -> None:
    """Print the scores as one JSON object, on the last line of the output."""
    coco_eval.Meteor = coco_eval.Spice = build_null_scorer
    references = COCO(references_path)
    results = references.loadRes(results_path)
    evaluation = coco_eval.COCOEvalCap(references, results)
    evaluation.params["image_id"] = results.getImgIds()
    evaluation.evaluate()
    names = [name for name in evaluation.eval if name not in ("METEOR", "SPICE")]
    print(json.dumps({name.lower(): evaluation.eval[name] for name in names}))


if __name__ == "__main__":
    main(*sys.argv[1:])
