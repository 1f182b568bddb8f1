"""The default method against truth that does not come from it: textbook errors, least squares and refits."""

from dataclasses import replace

import numpy as np
import pytest
from core import literal
from core.stacked import comparisons
from scipy import signal, stats

import flrcore
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES
from flrcore.inference.measure import measure, measure_batch
from flrcore.inference.windows import batches


def total(x, y, tolerance=1.0, estimated=False, components=2, further=True):
    """Decide (replicates, curves, columns) against a slope of 0, or the second half against the first."""
    replicates, curves = x.shape[:2]
    starts, past = curves * np.arange(replicates)[:, None], estimated * curves // 2
    reference = starts + np.array([0, past]) if estimated else np.zeros((y.shape[2], x.shape[2]))
    pairs = comparisons(np.vstack(x), np.vstack(y), starts + np.array([past, curves]), components, reference)
    return decide(measure(pairs, further=further).values[:, 2], tolerance)


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize("correlation", [0, 0.7])
def test_a_clear_shift_has_the_textbook_error_of_a_mean(correlation, estimated):
    random, curves = np.random.default_rng(0), 480
    shocks = random.normal(size=(300, (1 + estimated) * curves, 1))
    y = signal.lfilter([1], [1, -correlation], shocks, axis=1)
    y[:, -curves:] += 20
    found = total(random.normal(size=(*y.shape[:2], 2)), y, estimated=estimated)
    # The long-run variance of an AR(1) series with unit shocks is 1 / (1 - correlation)^2.
    error = np.sqrt((1 + estimated) / curves) / (1 - correlation)
    assert found.estimate.mean() == pytest.approx(20, abs=0.2 * error)
    # The subsets' variance has 7.5 effective degrees of freedom.
    half_width = np.sqrt(np.mean((found.upper - found.lower) ** 2)) / 2
    assert half_width == pytest.approx(stats.t.ppf(0.95, 7.5) * error, rel=0.1)


@pytest.mark.parametrize("estimated", [False, True])
def test_noise_at_many_points_does_not_add_to_the_estimate(estimated):
    random = np.random.default_rng(0)
    x, y = (
        random.normal(size=(40, (1 + estimated) * 96, 2)),
        random.normal(size=(40, (1 + estimated) * 96, 200)),
    )
    y[:, -96:, 0] += 3 * x[:, -96:, 0]
    # Left in, the noise of three rows of 200 means would add 6.25 to the 9, or twice that.
    assert np.mean(total(x, y, estimated=estimated).estimate ** 2) == pytest.approx(9, rel=0.15)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distance", DISTANCES)
def test_without_noise_the_estimate_is_the_least_squares_distance(seed, distance):
    case = literal.problem(seed)
    intercept, kernel = literal.fit(case.x, case.y, case.k, case.wx)
    y = intercept + (case.x * case.wx) @ kernel.T
    result = flrcore.relevant_test(case.x, y, 1, distance=distance, **case.options)
    assert result.estimate**2 == pytest.approx(literal.from_model(distance, case.x, y, 0, 0 * kernel, case))


@pytest.mark.parametrize("days", [10, 30, 60])
@pytest.mark.parametrize("points", [1, 24])
def test_the_estimate_shows_a_change_that_fills_part_of_the_window(days, points):
    random = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -0.9], random.normal(size=(100, 90, 4)), axis=1)
    y = random.normal(size=(100, 90, points))
    y[:, -days:] += 20
    mean_gap = np.linalg.norm(y.mean(axis=1), axis=1)
    assert (total(x, y, components=4).estimate > 0.98 * mean_gap).all()


@pytest.mark.parametrize(("curves", "directions"), [(60, 30), (180, 12), (180, 96)])
@pytest.mark.parametrize("noise", [0.5, 2])
def test_a_change_in_the_weakest_direction_is_seldom_equivalent_at_the_tolerance(curves, directions, noise):
    random, order = np.random.default_rng(0), np.arange(1, directions + 1)
    scores = random.normal(size=(200, curves, directions))
    y = noise * random.normal(size=(200, curves, 6)) / order[:6]
    y[..., 5] += scores[..., -1]
    passed = total(scores / order, y, 1.0, components=4).decision == "equivalent"
    assert stats.binomtest(int(passed.sum()), len(passed), 0.1, "greater").pvalue > 0.01


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1, 1e9, 1e30])
def test_single_precision_gives_the_bounds_of_double(unit):
    data = flrcore.simulate(730, 96, change=1, level=2, change_at=400, correlation=0.6, seed=0)
    windows, tolerance = np.arange(180, 550, 30)[:, None] + [0, 180], 0.2 * unit
    rows = np.tile([0, 180], (len(windows), 1))
    pairs = comparisons(data.x / 96**0.5, unit * data.y / 96**0.5, windows, 4, rows)
    pairs = [replace(pair, calendar=np.eye(7)[np.arange(180) % 7]) for pair in pairs]
    double, single = (
        decide(measure_batch(*batches(pairs, single), 4, "rotated").values, tolerance)
        for single in (False, True)
    )
    for bound in ("lower", "estimate", "upper"):
        np.testing.assert_allclose(
            getattr(single, bound), getattr(double, bound), rtol=0, atol=1e-4 * tolerance
        )
    assert unit != 1 or not np.array_equal(single.upper, double.upper)


def test_a_grid_in_hours_scales_the_distance_unless_it_is_averaged():
    data, hours = flrcore.simulate(100, 25, noise=0, level=2, seed=0), np.arange(25)
    integral, mean = (
        flrcore.relevant_test(data.x, data.y, 3, s0=data.kernel, distance="total", y_grid=grid)
        for grid in (hours, flrcore.Space.mean_over(hours))
    )
    assert (integral.estimate, mean.estimate) == pytest.approx((2 * np.sqrt(24), 2))
    assert "4.9 times a root mean square" in str(integral)
    assert "root mean square" not in str(mean)


def test_the_expansion_approaches_the_refitted_subsets_in_a_long_sample():
    data = flrcore.simulate(
        60_000, 6, change=0.3, level=0.2, correlation=0, eigenvalues=[1, 0.3, 0.1], seed=0
    )
    weights = literal.trapezoid(data.grid)
    residuals, squared = data.y - (data.x * weights) @ data.kernel.T, []
    for _, rows in [(1, slice(None)), *literal.subsets("rotated", len(data.x))]:
        x, own = data.x[rows], residuals[rows]
        gap, level = literal.fit(x, own, 3, weights)[1], own.mean(axis=0)
        squared.append(
            [literal.squared_distance(name, x, gap, level, weights, weights) for name in DISTANCES]
        )
    for distance, (whole, *parts) in zip(DISTANCES, np.transpose(squared), strict=True):
        found = flrcore.relevant_test(data.x, data.y, 1, s0=data.kernel, distance=distance, k=3)
        estimate, lower, upper, *_ = literal.self_normalised("rotated", whole, parts, 1)
        assert found.estimate == pytest.approx(estimate, abs=0.05 * (upper - lower))
        assert found.upper - found.lower == pytest.approx(upper - lower, rel=0.05)


def test_a_result_prints_both_hypotheses():
    data = flrcore.simulate(300, change=1.0, seed=0)
    text = str(flrcore.relevant_test(data.x, data.y, 0.25, s0=data.kernel, distance="prediction"))
    assert text.startswith("deviation: the distance exceeds the tolerance")
    assert '"at most 0.25" against "more than 0.25"' in text
    assert '"at least 0.25" against "less than 0.25"' in text
