import pytest

from stylecap.evaluation.tradeoff_curves import TradeoffPoint, find_best_point

CURVE = [TradeoffPoint(strength=0.5, content=0.4, t=0.5), TradeoffPoint(1, 0.2, 1)]


def test_best_point_is_interpolated_between_strengths():
    assert find_best_point(CURVE, 0.75) == pytest.approx((0.75, 0.3, 0.75))


def test_best_point_falls_back_to_highest_transfer_accuracy():
    assert find_best_point(CURVE[:1], 0.75) == CURVE[0]
