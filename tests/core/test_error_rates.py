"""Small simulations of the default's promises. docs/statistics/calibration.md has the large ones."""

import numpy as np
import pytest
from core.stacked import comparisons

import flrcore
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES
from flrcore.inference.measure import measure
from flrcore.simulation import autoregress

ORDER = np.arange(1, 11)


def scores(replicates, curves, correlation, seed=0):
    """X and the errors: for each replicate a reference, then a window."""
    shocks = np.random.default_rng(seed).normal(size=(2, replicates, 2 * curves, len(ORDER)))
    x, errors = autoregress(shocks, correlation) / ORDER
    return x, 0.5 * errors, (np.arange(2 * curves) >= curves)[:, None]


def measured(x, y, known=None, further=False):
    replicates, length = x.shape[:2]
    references = length * np.arange(replicates)[:, None] + [0, length // 2]
    pairs = comparisons(
        np.vstack(x), np.vstack(y), references + length // 2, 3, references if known is None else known
    )
    return measure(pairs, further=further).values


def rate(values, distance, tolerance, decision):
    return np.mean(decide(values[:, DISTANCES.index(distance)], tolerance).decision == decision)


def at_most(limit, replicates):
    """The limit plus two Monte Carlo errors."""
    return limit + 2 * np.sqrt(limit * (1 - limit) / replicates)


@pytest.mark.parametrize("known", [np.eye(10), None], ids=["known", "estimated"])
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_level_at_the_tolerance_and_power_away_from_it(known, correlation):
    x, errors, after = scores(1000, 180, correlation)
    values = measured(x, x + errors + after * (ORDER == 1) * (0.4 * x + 0.3), known)
    for distance, truth in {"slope": 0.4, "prediction": 0.4, "total": 0.5}.items():
        assert rate(values, distance, truth, "deviation") < at_most(0.08, 1000)
        assert rate(values, distance, truth, "equivalent") < at_most(0.08, 1000)
    assert rate(values, "total", 0.5 / 4, "deviation") > 0.8
    assert rate(values, "total", 0.5 * 2, "equivalent") > 0.8


def test_slow_drift_under_white_noise_is_not_taken_for_a_deviation():
    slow, white = scores(1000, 60, 0.8), scores(1000, 60, 0, seed=1)
    x, errors = (np.sqrt(0.6) * slow[i] + np.sqrt(0.4) * white[i] for i in (0, 1))
    values = measured(x, x + errors + 0.1 * (ORDER == 1), np.eye(10))
    assert rate(values, "total", 0.1, "deviation") < at_most(0.10, 1000)


@pytest.mark.parametrize("curves", [60, 180])
@pytest.mark.parametrize("white", [0, 0.4])
def test_very_persistent_series_hold_the_level_and_still_show_a_large_change(curves, white):
    slow, fast = scores(1000, curves, 0.97), scores(1000, curves, 0, seed=1)
    x, errors = (np.sqrt(1 - white) * slow[i] + np.sqrt(white) * fast[i] for i in (0, 1))
    values = measured(x, x + errors + (ORDER == 1) * (0.2 * x + 0.15), np.eye(10))
    for distance, truth in {"slope": 0.2, "prediction": 0.2, "total": 0.25}.items():
        assert rate(values, distance, truth, "deviation") < at_most(0.10, 1000)
    assert rate(measured(x, x + errors + 3 * (ORDER == 1), np.eye(10)), "total", 0.25, "deviation") > 0.9


def test_a_persistent_x_with_independent_errors_keeps_its_power():
    x, errors = scores(300, 180, 0.97)[0], scores(300, 180, 0, seed=1)[1]
    values = measured(x, x + errors + 0.5 * (ORDER == 1) * x, np.eye(10))
    assert rate(values, "slope", 0.1, "deviation") > 0.8


def test_a_change_outside_the_components_is_not_equivalent():
    x, errors, after = scores(200, 180, 0.3)
    y = x + errors + after * (ORDER == 9) * 9 * x
    assert rate(measured(x, y), "prediction", 0.5, "equivalent") > 0.8
    assert rate(measured(x, y, further=True), "prediction", 0.5, "equivalent") == 0
    assert rate(measured(x, x + errors, further=True), "prediction", 0.5, "equivalent") > 0.8


def test_the_check_of_further_components_gives_its_reason():
    data = flrcore.simulate(400, eigenvalues=[1, 0.5, 0.01], noise=0.1, seed=0)
    minor = np.cos(2 * np.pi * data.grid)
    options = {"s0": data.kernel + 20 * np.outer(minor, minor), "distance": "prediction", "tolerance": 0.4}
    assert flrcore.relevant_test(data.x, data.y, further=False, **options).decision == "equivalent"
    for k in (None, 2):
        result = flrcore.relevant_test(data.x, data.y, k=k, **options)
        assert (result.k, result.decision) == (2, "inconclusive")
        assert "finer detail" in result.reason


@pytest.mark.parametrize("known", [np.eye(96), None], ids=["known", "estimated"])
def test_a_change_in_a_direction_that_too_few_curves_cannot_check_is_not_equivalent(known):
    order = np.arange(1, 97)
    scores, errors = np.random.default_rng(0).normal(size=(2, 60, 180, 96))
    x, change = scores / order, 0.3 * scores * (order == 96) * (np.arange(180) >= 90)[:, None]
    y = x + 0.1 * errors / order
    assert rate(measured(x, y + change, known, further=True), "prediction", 0.3, "equivalent") <= 0.05
    assert rate(measured(x, y, known, further=True), "prediction", 0.3, "equivalent") > 0.8


@pytest.mark.parametrize(("curves", "scalar"), [(120, False), (360, False), (360, True)])
def test_the_kernels_band_covers_it_under_dependence(curves, scalar):
    covered = []
    for seed in range(40):
        data = flrcore.simulate(curves, correlation=0.5, scalar=scalar, seed=seed)
        lower, upper = flrcore.fit_slope(data.x, data.y).band()
        covered.append((lower <= data.kernel) & (data.kernel <= upper))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("mixing", [np.eye(10)[::-1], 2 * np.eye(10)], ids=["reversed", "doubled"])
@pytest.mark.parametrize("gains", [1 / ORDER, ORDER / 3], ids=["falling", "rising"])
@pytest.mark.parametrize("curves", [120, 1500])
def test_a_change_in_x_alone_is_no_deviation(curves, gains, mixing):
    replicates = 60_000 // curves
    x, errors, after = scores(replicates, curves, 0.3)
    x = np.where(after, x @ mixing, x)
    values = measured(x, x * gains + errors)
    for distance in DISTANCES:
        assert rate(values, distance, 0.15, "deviation") < at_most(0.05, replicates)


def test_directions_that_the_reference_never_saw_give_no_deviation():
    random = np.random.default_rng(0)
    past, x = random.normal(size=(2, 200, 4))
    past[:, 3], x[:, 3] = 0, 3 * x[:, 3]
    past_y, y = (values + 0.1 * random.normal(size=values.shape) for values in (past, x))
    result = flrcore.relevant_test(x, y, 0.3, reference=(past, past_y), distance="total", k=2)
    assert result.decision == "inconclusive"
    assert "beyond what the reference could learn" in result.reason
