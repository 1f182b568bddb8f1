"""The paper's method against its literal form on random uneven grids."""

import numpy as np
import pytest
from core import literal
from core.stacked import comparisons

import flrcore
from flrcore.inference.design import DISTANCES, PAPER
from flrcore.inference.sequential import sequential_distances
from flrcore.inference.windows import batches

pytestmark = pytest.mark.parametrize("seed", range(4))


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("against", ["known", "frozen", "estimated"])
def test_against_the_literal_form(seed, distance, against):
    case = literal.problem(seed)
    model = (0, case.s0) if against == "known" else literal.fit(case.past_x, case.past_y, case.k, case.wx)

    def squared(rows, past):
        if against == "estimated":
            return literal.between_fits(
                distance, case.x[rows], case.y[rows], case.past_x[past], case.past_y[past], case
            )
        return literal.from_model(distance, case.x[rows], case.y[rows], *model, case)

    both = zip(literal.subsets("paper", len(case.x)), literal.subsets("paper", len(case.past_x)), strict=True)
    whole = squared(slice(None), slice(None))
    tolerance = 0.8 * np.sqrt(whole)
    parts = [squared(rows, past) for (_, rows), (_, past) in both]
    reference = {"s0": case.s0} if against == "known" else {"reference": (case.past_x, case.past_y)}
    result = flrcore.relevant_test(
        case.x, case.y, tolerance, distance=distance, method="paper", frozen=against == "frozen",
        further=False, **reference, **case.options,
    )  # fmt: skip
    assert literal.figures(result) == pytest.approx(
        literal.self_normalised("paper", whole, parts, tolerance), rel=1e-6
    )


def test_fits_on_the_sample_and_its_prefixes(seed):
    case = literal.problem(seed)
    fits = flrcore.sequential_slopes(case.x, case.y, (0.3, 0.5), **case.options)
    for fit, tenths in zip(fits, (3, 5, 10), strict=True):
        x, y = (values[: len(values) * tenths // 10] for values in (case.x, case.y))
        intercept, kernel = literal.fit(x, y, case.k, case.wx)
        assert fit.kernel == pytest.approx(kernel, abs=1e-8)
        assert fit.intercept == pytest.approx(intercept, abs=1e-8)
        assert fit.eigenvalues == pytest.approx(literal.components(x, case.wx)[0][: case.k])
        assert fit.squared_norm == pytest.approx(case.wy @ kernel**2 @ case.wx)
        assert fit.predict(case.past_x) == pytest.approx(intercept + (case.past_x * case.wx) @ kernel.T)


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_path_is_the_distance_between_the_fits_on_each_prefix(seed, distance):
    case = literal.problem(seed)
    x, y = np.r_[case.past_x, case.x] * np.sqrt(case.wx), np.r_[case.past_y, case.y] * np.sqrt(case.wy)
    past, curves = len(case.past_x), len(case.x)
    (windows,) = batches(comparisons(x, y, [[past, len(x)]], case.k, np.array([[0, past]]), "paper"))
    found, _ = sequential_distances(windows, np.array([case.k]), PAPER)
    prefixes = [(slice(curves * fifths // 5), slice(past * fifths // 5)) for fifths in range(1, 6)]
    squared = [
        literal.between_fits(distance, case.x[a], case.y[a], case.past_x[b], case.past_y[b], case)
        for a, b in prefixes
    ]
    assert PAPER.edges(windows.curves)[0, 1:].tolist() == [rows.stop for rows, _ in prefixes]
    assert found[0, DISTANCES.index(distance)] == pytest.approx(squared)
