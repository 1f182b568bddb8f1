"""The reference's model, against literal least squares and against curves whose terms are known."""

import numpy as np
import pytest

from flrcore.curves.splines import basis, midpoints
from flrcore.errors import InsufficientDataError
from flrcore.inference.design import ROTATED
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.model.packing import pack, unpack
from flrcore.simulation import autoregress

MONDAY = 4
HOLIDAYS = np.arange(MONDAY + 2, 730, 28)
VALUES = basis(24).at(midpoints(24))
YEAR, NEXT = slice(365), slice(365, None)


def weather(seed, days=730):
    """The drivers, the temperature at each hour, and noise of root mean square 1."""
    random = np.random.default_rng(seed)
    wander = autoregress(random.normal(size=(days, 6)), 0.6) * 4 / np.arange(1, 7) ** 1.5
    smooth = wander @ np.cos(np.pi * np.outer(np.arange(6), midpoints(24)))
    hourly = 12 - 9 * np.cos(np.arange(days) * 2 * np.pi / 365)[:, None] + smooth
    x = np.linalg.lstsq(VALUES, hourly.T)[0].T
    return Drivers.of(x, origin=0, holidays=HOLIDAYS), hourly, random.normal(size=(days, 24))


EFFECTS = {
    "weekday": lambda d, t: -8 * (d.calendar[:, 5:].sum(axis=1)[:, None]),
    "holidays": lambda d, t: 6 * d.holiday[:, None],
    "bend": lambda d, t: 2 * np.maximum(t - 12, 0),
    "season": lambda d, t: 3 * np.sin(d.days * 4 * np.pi / 365.25)[:, None],
    "memory": lambda d, t: np.roll(t.mean(axis=1), 1)[:, None],
}


def curves(values):
    return values / np.sqrt(values.shape[1])


def rms(rows):
    return np.sqrt(np.mean(np.sum(rows**2, axis=1)))


@pytest.mark.parametrize("term", EFFECTS)
def test_a_term_is_chosen_where_it_acts_and_predicts_the_next_year(term):
    drivers, hourly, noise = weather(1)
    truth = curves(50 - hourly + EFFECTS[term](drivers, hourly))
    y = truth + curves(noise)
    model, straight = (fit_model(drivers[YEAR], y[YEAR], terms) for terms in (None, ()))
    assert term in model.terms
    assert straight.terms == ()
    error = rms(model.predict(drivers[NEXT]) - truth[NEXT])
    assert error < 0.6 < 1 < rms(straight.predict(drivers[NEXT]) - truth[NEXT])


def test_a_straight_relation_seldom_gets_a_term_and_has_an_honest_error():
    spurious = 0
    for seed in range(30):
        drivers, hourly, noise = weather(seed)
        y = curves(50 - hourly + noise)
        model = fit_model(drivers[YEAR], y[YEAR])
        spurious += len(model.terms)
        assert (model.episodes, len(model.outliers)) == ((), 0)
        assert model.error == pytest.approx(rms(y[NEXT] - model.predict(drivers[NEXT])), rel=0.05)
    assert spurious <= 0.05 * 30 * len(EFFECTS)


def test_residuals_and_influence_are_those_of_refitting_without_each_block():
    drivers, hourly, noise = weather(2, 365)
    y = curves(noise + sum(effect(drivers, hourly) for effect in EFFECTS.values()))
    model = fit_model(drivers, y, tuple(EFFECTS))
    features, edges = model.features(drivers), ROTATED.edges(np.array([365]))[0]
    assert set(model.terms) == set(EFFECTS)
    np.testing.assert_allclose(model.coefficients, np.linalg.lstsq(features, y)[0], atol=1e-7)
    refits = []
    for block in np.split(np.arange(365), edges[1:-1]):
        refits.append(np.linalg.lstsq(np.delete(features, block, 0), np.delete(y, block, 0))[0])
        np.testing.assert_allclose(model.residuals[block], y[block] - features[block] @ refits[-1], atol=1e-3)
    np.testing.assert_allclose(model.influence, (np.mean(refits, axis=0) - refits) * 11 / 12, atol=1e-4)


def test_a_season_needs_about_a_year():
    drivers, hourly, noise = weather(3, 250)
    assert (
        "season"
        not in fit_model(drivers, curves(noise + EFFECTS["season"](drivers, hourly)), ["season"]).terms
    )


@pytest.mark.parametrize("sizes", [(9999, 9999), (150, 9999)], ids=["one code", "garbage"])
def test_wild_readings_move_neither_the_fit_nor_the_spread(sizes):
    drivers, hourly, noise = weather(4, 365)
    values, random = 50 - hourly + noise + EFFECTS["weekday"](drivers, hourly), np.random.default_rng(0)
    clean = fit_model(drivers, curves(values))
    days = np.sort(random.choice(365, 26, replace=False))
    values[days, random.integers(24, size=26)] = np.geomspace(*sizes, 26)
    model = fit_model(drivers, curves(values))
    assert model.outliers.tolist() == days.tolist()
    assert model.spread == pytest.approx(clean.spread, rel=0.03)
    assert rms(model.predict(drivers) - clean.predict(drivers)) < 0.1


def test_one_busy_day_a_week_is_not_wild():
    drivers, _, noise = weather(5, 365)
    model = fit_model(drivers, curves(noise + (500 + 30 * noise) * drivers.calendar[:, 6:]))
    assert len(model.outliers) == 0


@pytest.mark.parametrize(
    ("first", "last", "size"), [(150, 210, 8), (150, 210, -4), (0, 29, 40), (300, 320, 5)]
)
def test_a_passing_incident_is_dated_and_left_out(first, last, size):
    drivers, hourly, noise = weather(6, 365)
    truth = curves(50 - hourly + EFFECTS["bend"](drivers, hourly))
    y = truth + curves(noise + size * ((drivers.periods >= first) & (drivers.periods <= last))[:, None])
    model = fit_model(drivers, y)
    (episode,) = model.episodes
    assert (episode.first, episode.last, episode.left_out) == (first, last, True)
    assert episode.gap == pytest.approx(size, rel=0.15)
    assert rms(model.predict(drivers) - truth) < 0.7


def test_two_incidents_do_not_hide_each_other():
    drivers, hourly, noise = weather(10, 365)
    during = np.isin(drivers.periods, np.r_[40:70, 200:230])[:, None]
    model = fit_model(drivers, curves(noise - hourly + 10 * during))
    assert sorted((e.first, e.last, e.left_out) for e in model.episodes) == [(40, 69, True), (200, 229, True)]


def test_a_sensor_stuck_at_a_plausible_value_is_left_out_but_a_plant_at_rest_is_not():
    drivers, hourly, noise = weather(11, 365)
    values, stuck = (50 - hourly + noise) * (1 - drivers.calendar[:, 6:]), np.arange(5, 365, 27)
    values[stuck] = values[stuck].mean(axis=1, keepdims=True) + 3
    assert fit_model(drivers, curves(values)).outliers.tolist() == stuck.tolist()


def test_a_stored_model_is_the_same_model():
    drivers, hourly, noise = weather(12, 365)
    noise[100:140] += 30
    noise[7] += 900
    model = fit_model(drivers, curves(noise + sum(effect(drivers, hourly) for effect in EFFECTS.values())))
    stored = unpack(pack(model))
    assert (stored.episodes, stored.outliers.tolist(), stored.terms) == (model.episodes, [7], model.terms)
    for name, values in vars(stored.expect(drivers)).items():
        np.testing.assert_allclose(values, getattr(model.expect(drivers), name), atol=1e-9)
    np.testing.assert_equal((stored.influence, stored.residuals), (model.influence, model.residuals))


def test_a_change_that_lasts_to_the_end_is_named_and_kept():
    drivers, hourly, noise = weather(7, 365)
    model = fit_model(drivers, curves(noise - hourly + 5 * (drivers.periods >= 280)[:, None]))
    assert [(e.first, e.last, e.left_out) for e in model.episodes] == [(280, 364, False)]


def test_uncertainty_widens_only_where_x_is_far_outside_the_reference():
    drivers, hourly, noise = weather(8, 365)
    y = curves(2 * np.maximum(15 - hourly, 0) + noise)
    cold = hourly.max(axis=1) < 13
    model = fit_model(drivers[cold], y[cold])
    seen = model.expect(drivers)
    hot = hourly.min(axis=1) > 22
    assert seen.allowance[cold].max() < 1e-6
    leverage = np.sum((seen.features @ np.linalg.pinv(seen.features[cold])) ** 2, axis=1)
    np.testing.assert_allclose(seen.noise_factor[hot] ** 2, (1 + leverage[hot]) / (1 + leverage[cold].mean()))
    assert 0.75 < rms(seen.allowance[hot, None]) / rms(y[hot] - seen.expected[hot]) < 4


def test_units_and_origins_change_nothing():
    drivers, hourly, noise = weather(9, 365)
    y = curves(noise + sum(effect(drivers, hourly) for effect in EFFECTS.values()))
    moved = Drivers.of(drivers.x * 1e-6 + basis(24).one, origin=0, holidays=HOLIDAYS)
    expected = fit_model(moved, 1e5 * y + 1e12).predict(moved)
    np.testing.assert_allclose((expected - 1e12) / 1e5, fit_model(drivers, y).predict(drivers), atol=1e-4)


def test_degenerate_references_give_finite_models():
    random = np.random.default_rng(0)
    for _ in range(150):
        n, p, q = random.choice([24, 40, 400]), random.choice([1, 2, 24]), random.choice([1, 24])
        x = random.standard_t(2, (n, p)) * (random.random((n, 1)) < random.choice([0, 0.02, 0.2, 1]))
        x[random.integers(n) :] *= random.choice([0, 1])
        noise = random.standard_cauchy((n, q)) * random.choice([0, 1e-9, 1])
        drivers = Drivers.of(x, origin=0, length=random.choice([1 / 24, 1, 7]), holidays=HOLIDAYS)
        model = fit_model(
            drivers, x[:, :1] * random.choice([0, 1]) + noise, [None, tuple(EFFECTS)][n % 3 % 2]
        )
        assert all(np.isfinite(values).all() for values in vars(model.expect(drivers)).values())
        assert np.isfinite(model.influence).all()


def test_a_short_reference_says_what_it_needs():
    with pytest.raises(InsufficientDataError, match="has 10 and needs at least 24"):
        fit_model(Drivers.of(np.ones((10, 1))), np.ones((10, 1)))
