"""Bad input raises a ValueError subclass that says what is wrong."""

import numpy as np
import pytest

import flrcore
from flrcore import InputError, InsufficientDataError, Space

DATA = flrcore.simulate(80, 8, seed=0)
X, Y = DATA.x, DATA.y


def spoiled(values, entry):
    values = values.copy()
    values[3, 2] = entry
    return values


BAD_CURVES = [
    ({"x": spoiled(X, np.nan)}, r"x has 1 missing.*\[3, 2\].*smooth"),
    ({"y": spoiled(Y, np.inf)}, "y has 1 missing or infinite"),
    ({"x": np.ma.masked_equal(spoiled(X, -200), -200)}, "x has 1 missing"),
    ({"x": X * 1j}, "real numbers"),
    ({"x": [[1, 2], [3]]}, "rectangular"),
    ({"y": ["a"] * 80}, "real numbers"),
    ({"x": X[:, 0]}, r"x must be \(curves, points\)"),
    ({"x": X[:0], "y": Y[:0]}, "neither empty"),
    ({"y": Y[:-1]}, "80 curves and y has 79"),
    ({"x_grid": [0, 1]}, "8 points a curve but its grid has 2"),
    ({"y_grid": [0, 1, 2, 3, 3, 4, 5, 6]}, "strictly increasing"),
    ({"k": 0}, "at least 1"),
    ({"k": 2.5}, "whole number"),
    ({"k": True}, "whole number"),
    ({"k": 9}, "use at most 7 components"),
    ({"k": 10**30}, "Too few curves"),
    ({"x": np.ones_like(X)}, "X is flat"),
    ({"y": np.full_like(Y, 0.1)}, "Y is stuck"),
    ({"x": spoiled(X, 1e200)}, "mark them as missing"),
    ({"x": X[:1], "y": Y[:1]}, "Too few curves"),
]
CALLS = {
    "fit_slope": flrcore.fit_slope,
    "sequential_slopes": flrcore.sequential_slopes,
    "relevant_test": lambda **given: flrcore.relevant_test(tolerance=1, **given),
    "locate_change": flrcore.locate_change,
    "locate_changes": lambda **given: flrcore.locate_changes(tolerance=1, **given),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("changes", "words"), BAD_CURVES)
def test_bad_curves(call, changes, words):
    with pytest.raises(InputError, match=words) as caught:
        CALLS[call](**{"x": X, "y": Y} | changes)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tolerance": -1}, "0 or more"),
        ({"tolerance": np.nan}, "finite distance"),
        ({"tolerance": "25%"}, "finite distance"),
        ({"alpha": 0.95}, "between 0 and 0.5"),
        ({"alpha": "5%"}, "between 0 and 0.5"),
        ({"distance": "l2"}, "slope, prediction, total"),
        ({"method": "bootstrap"}, "rotated, paper"),
        ({"s0": np.eye(3)}, r"\(y points, x points\) = \(8, 8\)"),
        ({"s0": np.eye(8), "reference": (X, Y)}, "not both"),
        ({"reference": X}, "a pair"),
        ({"reference": (X[:, :5], Y)}, "reference's x has 5 points"),
        ({"frozen": True}, "needs reference"),
        ({"fractions": (0.5,)}, 'method="paper"'),
        ({"fractions": (0.6, 0.3), "method": "paper"}, "increasing"),
        ({"fractions": 0.5, "method": "paper"}, "increasing"),
    ],
)
def test_bad_options(changes, words):
    with pytest.raises(InputError, match=words):
        flrcore.relevant_test(**{"x": X, "y": Y, "tolerance": 1} | changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"x": X[:20], "y": Y[:20]}, r"sample has 20 and needs at least \d+"),
        ({"reference": (X[:20], Y[:20])}, r"reference has 20 and needs at least \d+"),
        ({"reference": (0 * X, Y)}, "flat.*reference"),
        ({"x": np.r_[0 * X[:20], X[20:]], "method": "paper"}, "one of the subsets"),
    ],
)
def test_curves_that_cannot_support_a_test(changes, words):
    with pytest.raises(InsufficientDataError, match=words):
        flrcore.relevant_test(**{"x": X, "y": Y, "tolerance": 1, "k": 2} | changes)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Space([1, 0]), "positive"),
        (lambda: flrcore.fit_slope(X, Y).predict(X[:, :3]), "8 points"),
        (lambda: flrcore.sequential_slopes(X, Y, [0.001]), "Too few curves"),
        (lambda: flrcore.simulate(0), "at least 1 curve"),
        (lambda: flrcore.simulate(correlation=1), "between -1 and 1"),
        (lambda: flrcore.simulate(change=np.nan), "finite"),
        (lambda: flrcore.locate_changes(X[:40], Y[:40], 1), "needs at least 60"),
    ],
)
def test_other_bad_calls(call, words):
    with pytest.raises(InputError, match=words):
        call()
