"""Parsing and validation of a search space."""

import pytest

from stylecap.config.sweep import Range, SweepSettings
from stylecap.errors import ConfigError


def test_space_values_take_the_types_of_their_settings():
    space = {"lambda": "0.1,0.5", "decoder.batch": "8..32", "strength": "0.5:1.5"}
    sweep = SweepSettings.parse_arguments("dln", {"out": "model"}, space, None)
    assert sweep.space == {"lambda": [0.1, 0.5], "decoder.batch": Range(low=8, high=32)}
    assert (sweep.trial_count, sweep.strengths) == (12, (0.5, 0.75, 1, 1.25, 1.5))


@pytest.mark.parametrize(
    ("overrides", "space", "expected_message"),
    [
        ({}, {"lamda": "0.1"}, "closest is 'lambda'"),
        ({}, {"lambda": "0:2"}, "invalid value 2 for `lambda`"),
        ({}, {"lambda": "0:1:log"}, "above 0"),
        ({}, {"strength": "1,5"}, "from 0 to 4"),
        ({}, {"workers": "1,2"}, "`workers` must be the same"),
        ({}, {"lambda_": "0.1"}, "'lambda_' is not a setting"),
        ({"preset": "fluent"}, {"decoder.width": "64,128"}, "`decoder.width` is not used"),
        ({"minutes": 5}, {}, "use `steps`"),
    ],
)
def test_invalid_space_is_rejected(overrides, space, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        SweepSettings.parse_arguments("dln", {"out": "model"} | overrides, space, None)
