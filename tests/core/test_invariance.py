"""What must not change a result, and what must hold of every result."""

from itertools import product

import numpy as np
import pytest
from core import literal
from core.stacked import comparisons

import flrcore
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES
from flrcore.inference.measure import measure

pytestmark = pytest.mark.parametrize("method", ["rotated", "paper"])


def two_sample(case, method, to_x=np.array, to_y=np.array, distance="total", tolerance=1.0, **options):
    reference = to_x(case.past_x), to_y(case.past_y)
    return flrcore.relevant_test(
        to_x(case.x), to_y(case.y), tolerance, reference=reference, distance=distance, method=method,
        further=True, **case.options | options,
    )  # fmt: skip


@pytest.mark.parametrize("distance", DISTANCES)
def test_a_mean_of_1e8_times_the_spread(method, distance):
    case = literal.problem(1)
    far = two_sample(
        case, method, lambda x: x + 1e8 * case.x.std(), lambda y: y - 1e8 * case.y.std(), distance
    )
    near = two_sample(case, method, distance=distance)
    assert literal.figures(far) == pytest.approx(literal.figures(near), rel=1e-5)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_units(method, unit):
    case = literal.problem(2)
    scaled = two_sample(case, method, lambda x: x / unit, lambda y: y * unit, tolerance=unit)
    expected = np.array(literal.figures(two_sample(case, method))) * [unit, unit, unit, 1, 1]
    assert literal.figures(scaled) == pytest.approx(expected, rel=1e-7, abs=0)


def test_the_signs_of_eigenvectors(method, monkeypatch):
    case, eigh, random = literal.problem(4), np.linalg.eigh, np.random.default_rng(0)
    expected = literal.figures(two_sample(case, method))

    def flipped(matrices):
        values, vectors = eigh(matrices)
        return values, vectors * random.choice([-1, 1], values.shape)[..., None, :]

    monkeypatch.setattr(np.linalg, "eigh", flipped)
    assert literal.figures(two_sample(case, method)) == pytest.approx(expected)


@pytest.mark.parametrize("against", ["s0", "reference"])
@pytest.mark.parametrize("k", [1, 3])
def test_far_more_points_than_curves(method, against, k):
    def run(points):
        data = flrcore.simulate(120, points, change=0.8, change_at=60, seed=0)
        given = {"s0": data.kernel} if against == "s0" else {"reference": (data.x[:60], data.y[:60])}
        return flrcore.relevant_test(data.x[60:], data.y[60:], 0.5, k=k, method=method, **given)

    # The simulator's basis is orthonormal on both grids, so these are the same curves.
    assert literal.figures(run(1000)) == pytest.approx(literal.figures(run(16)), rel=1e-6)


@pytest.mark.parametrize("kind", ["known", "frozen", "estimated"])
def test_a_window_does_not_depend_on_its_batch(method, kind, monkeypatch):
    monkeypatch.setattr("flrcore.inference.windows._BATCH_CELLS", 6000)
    random, data = np.random.default_rng(0), flrcore.simulate(700, 16, change=0.5, change_at=300, seed=0)
    data.x[600:] = 1
    starts = random.integers(200, 560, 24)
    windows = np.r_[np.c_[starts, starts + random.integers(60, 130, 24)], [[300, 310], [5, 5], [600, 700]]]
    k = random.integers(2, 4, len(windows))
    ranges = np.c_[np.zeros_like(k), random.choice([90, 100, 110], len(k))]

    def run(chosen):
        reference = np.eye(16) if kind == "known" else ranges[chosen]
        pairs = comparisons(data.x, data.y, windows[chosen], k[chosen], reference, method, kind == "frozen")
        return measure(pairs, method)

    together, alone = run(slice(None)), [run([i]) for i in range(len(windows))]
    assert list(together.reason) == [one.reason[0] for one in alone]
    assert (together.reason != "").tolist() == [False] * 24 + [True] * 3
    np.testing.assert_allclose(together.values, [one.values[0] for one in alone], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["known", "frozen", "estimated"])
def test_bounds_hold_the_estimate_and_agree_with_the_p_values(method, kind):
    """Short, heavy-tailed, wandering series, whose X and slope both jump about."""
    random = np.random.default_rng(0)
    scale = np.repeat(random.lognormal(0, 1.5, (200, 6)), 40, axis=0)
    x = scale * random.standard_t(2, (8000, 6)) + 0.2 * random.normal(size=(8000, 6)).cumsum(axis=0)
    y = x[:, :3] * np.repeat(random.choice([1, 1, 3], 100), 80)[:, None] + random.normal(size=(8000, 3))
    windows = 40 * np.arange(1, 200)[:, None] + [0, 40]
    reference, k = np.eye(3, 6) if kind == "known" else windows - 40, random.integers(1, 5, 199)
    measured = measure(comparisons(x, y, windows, k, reference, method, kind == "frozen"), method)
    for values, alpha in product(
        measured.values[measured.reason == ""].swapaxes(0, 1), [1e-6, 0.05, 0.3, 0.499]
    ):
        assert len(values) > 100
        tolerance = (values[:, 0] + 0.01) * random.lognormal(0, 1.5, len(values))
        found = decide(values, tolerance, alpha, method)
        assert ((found.lower >= 0) & (found.lower <= found.estimate) & (found.estimate <= found.upper)).all()
        assert np.isfinite(found.upper).all()
        assert ((found.decision == "deviation") == (found.p_deviation < alpha)).all()
        assert ((found.decision == "equivalent") == (found.p_equivalence < alpha)).all()


def test_each_bound_is_where_the_decision_turns(method):
    case = literal.problem(2)
    first = two_sample(case, method)
    tolerances = [0.999 * first.lower, 1.001 * first.lower, 0.999 * first.upper, 1.001 * first.upper]
    decisions = [two_sample(case, method, tolerance=tolerance).decision for tolerance in tolerances]
    assert decisions == ["deviation", "inconclusive", "inconclusive", "equivalent"]
    assert two_sample(case, method, tolerance=first.lower).p_deviation == pytest.approx(0.05)
    assert two_sample(case, method, tolerance=first.upper).p_equivalence == pytest.approx(0.05)


@pytest.mark.parametrize("distance", DISTANCES)
def test_noise_free_curves_with_no_change_are_equivalent(method, distance):
    data = flrcore.simulate(200, noise=0, eigenvalues=[1, 0.5, 0.2], seed=0)
    for given in ({"s0": data.kernel}, {"reference": (data.x[:100], data.y[:100])}):
        options = {"distance": distance, "method": method, "k": 3, **given}
        result = flrcore.relevant_test(data.x[100:], data.y[100:], 1e-6, **options)
        assert result.decision == "equivalent"
        assert result.lower <= result.estimate <= result.upper
        assert flrcore.relevant_test(data.x[100:], data.y[100:], 0, **options).decision == "inconclusive"


@pytest.mark.parametrize(
    ("tolerance", "decision"), [(0.499, "deviation"), (0.5, "inconclusive"), (0.501, "equivalent")]
)
def test_noise_free_curves_give_the_exact_slope_distance(method, tolerance, decision):
    data = flrcore.simulate(100, noise=0, eigenvalues=[1, 0.5, 0.2], change=0.5, distance="slope", seed=0)
    result = flrcore.relevant_test(data.x, data.y, tolerance, s0=data.kernel, method=method, k=3)
    assert result.decision == decision
    assert (result.lower, result.estimate, result.upper) == pytest.approx((0.5, 0.5, 0.5))
