"""What must not change a decision."""

import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MONITOR, pair

import flrwatch

READINGS = (
    pair(days=300).sample(frac=0.96, random_state=0).assign(z=lambda frame: np.sin(frame.x) + frame.x**2)
)
TWO_X = MONITOR | {"x": ["x", "z"], "timezone": "Europe/Berlin"}
FIGURES = ["estimate", "lower", "upper"]
quick = settings(max_examples=4, derandomize=True, deadline=None, database=None)
units = st.floats(-6, 6).map(lambda exponent: 10**exponent)


@pytest.fixture(scope="module")
def expected():
    decisions = flrwatch.evaluate(READINGS, TWO_X)
    assert {"deviation", "equivalent"} <= set(decisions.decision)
    return decisions


def assert_same(found, expected):
    columns = ["segment", "window_end", "n_curves", "components", "decision", "alarm"]
    pd.testing.assert_frame_equal(found[columns], expected[columns])
    relative = [frame[FIGURES].div(frame.tolerance, axis=0) for frame in (found, expected)]
    np.testing.assert_allclose(*relative, atol=1e-4)


@quick
@given(seed=st.integers(0, 2**31), share=st.floats(0, 1))
def test_row_order_and_exact_duplicates(expected, seed, share):
    readings = pd.concat([READINGS, READINGS.sample(frac=share, random_state=seed)]).sample(
        frac=1, random_state=seed
    )
    assert_same(flrwatch.evaluate(readings, TWO_X), expected)


@quick
@given(x=units, z=units, y=units, zero=st.sampled_from([0, 273.15, 1e8]))
def test_units(expected, x, z, y, zero):
    converted = READINGS.assign(x=(READINGS.x + zero) * x, z=READINGS.z * z, y=(READINGS.y - zero) * y)
    assert_same(flrwatch.evaluate(converted, TWO_X), expected)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/St_Johns"])
def test_the_hosts_zone(expected, zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        found = flrwatch.evaluate(READINGS, TWO_X)
    time.tzset()
    assert_same(found, expected)
