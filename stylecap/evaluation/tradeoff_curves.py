"""Content score against transfer accuracy, as a function of style strength.

Either metric alone has a trivial optimum: a plain caption maximizes the content score, and any
sentence of the style corpus maximizes transfer accuracy.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, NamedTuple

from stylecap.evaluation.evaluator import CaptionEvaluator

if TYPE_CHECKING:
    from stylecap.inference.captioner import Captioner
    from stylecap.inference.generation_request import GenerationRequest


class TradeoffPoint(NamedTuple):
    """The content score and the transfer accuracy, `t`, of a style at one `strength`."""

    strength: float
    content: float
    t: float


def compute_tradeoff_curve(
    captioner: "Captioner",
    requests: Sequence["GenerationRequest"],
    evaluator: CaptionEvaluator,
    style: str,
    strengths: Iterable[float],
) -> list[TradeoffPoint]:
    """Caption `requests` in `style` at each of `strengths`, and score them with `evaluator`."""
    points = []
    for strength in strengths:
        captions = captioner.generate(product(requests, [f"{style}:{strength}"]))
        content_score = evaluator.compute_content_score(captions)
        transfer_accuracy = evaluator.compute_transfer_accuracy(style, captions)
        points.append(TradeoffPoint(strength, content_score, transfer_accuracy))
    return points


def find_best_point(points: Sequence[TradeoffPoint], min_t: float) -> TradeoffPoint:
    """Return the point with the highest content score among those with a T of at least `min_t`.

    The curve is interpolated linearly between adjacent strengths in `points`. If it never reaches
    `min_t`, the point with the highest T is returned.
    """
    candidates = [point for point in points if point.t >= min_t]
    for start, end in pairwise(sorted(points)):
        if min(start.t, end.t) < min_t < max(start.t, end.t):
            fraction = (min_t - start.t) / (end.t - start.t)
            strength = start.strength + fraction * (end.strength - start.strength)
            content_score = start.content + fraction * (end.content - start.content)
            candidates.append(TradeoffPoint(strength, content_score, min_t))
    if not candidates:
        return max(points, key=lambda point: point.t)
    return max(candidates, key=lambda point: point.content)
