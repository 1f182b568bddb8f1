"""The reference's model, against literal least squares and against curves whose terms are known."""

import duckdb
import numpy as np
import pytest
from support import SHARED, needs_shared

from benchmarks.model import sites
from flrcore.curves.splines import basis, midpoints
from flrcore.errors import InsufficientDataError
from flrcore.inference.design import ROTATED
from flrcore.model.band import period_figures
from flrcore.model.closures import shared_closures
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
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
    "holidays": lambda d, t: 6 * d.holiday_share()[:, None],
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
def test_outliers_move_neither_the_fit_nor_the_spread(sizes):
    drivers, hourly, noise = weather(4, 365)
    values, random = 50 - hourly + noise + EFFECTS["weekday"](drivers, hourly), np.random.default_rng(0)
    clean = fit_model(drivers, curves(values))
    days = np.sort(random.choice(365, 26, replace=False))
    values[days, random.integers(24, size=26)] = np.geomspace(*sizes, 26)
    model = fit_model(drivers, curves(values))
    assert model.outliers.tolist() == days.tolist()
    assert model.spread == pytest.approx(clean.spread, rel=0.03)
    assert rms(model.predict(drivers) - clean.predict(drivers)) < 0.1


def test_one_busy_day_a_week_is_no_outlier():
    drivers, _, noise = weather(5, 365)
    model = fit_model(drivers, curves(noise + (500 + 30 * noise) * drivers.calendar[:, 6:]))
    assert len(model.outliers) == 0


@pytest.mark.parametrize(
    ("first", "last", "size"), [(150, 210, 8), (150, 210, -4), (0, 14, 40), (300, 320, 5)]
)
def test_a_passing_incident_is_dated_and_left_out(first, last, size):
    drivers, hourly, noise = weather(6, 365)
    truth = curves(50 - hourly + EFFECTS["bend"](drivers, hourly))
    y = truth + curves(noise + size * ((drivers.periods >= first) & (drivers.periods <= last))[:, None])
    model = fit_model(drivers, y)
    (episode,) = model.episodes
    assert (episode.periods, episode.left_out) == (range(first, last + 1), True)
    assert episode.gap == pytest.approx(size, rel=0.15)
    assert rms(model.predict(drivers) - truth) < 0.7


def test_two_incidents_do_not_hide_each_other():
    drivers, hourly, noise = weather(10, 365)
    during = np.isin(drivers.periods, np.r_[40:70, 200:230])[:, None]
    model = fit_model(drivers, curves(noise - hourly + 10 * during))
    assert sorted((e.periods[0], e.periods[-1], e.left_out) for e in model.episodes) == [
        (40, 69, True),
        (200, 229, True),
    ]


def test_a_sensor_stuck_at_a_plausible_value_is_left_out_but_a_plant_at_rest_is_not():
    drivers, hourly, noise = weather(11, 365)
    values, stuck = (50 - hourly + noise) * (1 - drivers.calendar[:, 6:]), np.arange(5, 365, 27)
    values[stuck] = values[stuck].mean(axis=1, keepdims=True) + 3
    assert fit_model(drivers, curves(values)).outliers.tolist() == stuck.tolist()


@pytest.mark.parametrize(("day", "size"), [(60, 2), (180, -1.5), (280, 5), (335, 3)])
def test_a_lasting_step_is_dated_and_the_last_regime_is_expected(day, size):
    drivers, hourly, noise = weather(7)
    truth = curves(EFFECTS["season"](drivers, hourly) - hourly + size * (drivers.periods >= day)[:, None])
    model = fit_model(drivers[YEAR], (truth + curves(noise))[YEAR])
    (step,) = model.steps
    assert (step.period, step.gap) == (day, pytest.approx(size, rel=0.15))
    assert model.error < 1.15
    assert rms(model.predict(drivers[NEXT]) - truth[NEXT]) < 0.5


def test_a_heating_season_and_a_slow_drift_are_no_steps():
    drivers, hourly, noise = weather(7, 365)
    heating, drift = (drivers.periods < 110) | (drivers.periods >= 270), drivers.periods / 100
    for effect in (3 * heating, drift):
        assert not fit_model(drivers, curves(noise - hourly + effect[:, None])).steps


@pytest.mark.parametrize(("size", "steps"), [(1, 0), (3, 1)])
def test_within_a_year_only_a_plain_step_is_expected_to_last(size, steps):
    drivers, hourly, noise = weather(7, 365)
    y = curves(noise[:, :1] - hourly + size * (drivers.periods >= 70)[:, None])
    assert len(fit_model(drivers, y).steps) == 1
    assert len(fit_model(drivers[:140], y[:140]).steps) == steps


@needs_shared
@pytest.mark.parametrize(("file", "building", "steps"), [("electricity", "b119", 1), ("gas", "b4", 0)])
def test_a_real_building_that_grows_has_a_step_and_one_that_is_off_in_summer_has_none(file, building, steps):
    rows = (
        duckdb.read_parquet(str(SHARED / f"data/cambridge_{file}.parquet")).order("ts").limit(365 * 24).df()
    )
    x, y = (rows[name].to_numpy(float).reshape(365, 24) for name in ("temperature", building))
    drivers = Drivers.from_values([x], (24,), 24, origin=np.datetime64("2018-01-01").astype(int))
    assert len(fit_model(drivers, curves(y)).steps) == steps


def test_the_closure_at_the_years_end_is_learnt_from_one_year_without_holidays():
    drivers, hourly, noise = weather(13)
    drivers, dates = Drivers.of(drivers.x, origin=0), np.datetime_as_string(np.arange(730).astype("M8[D]"))
    closed = np.array([date[5:] >= "12-24" or date[5:] == "01-01" for date in dates])[:, None]
    working = (drivers.weekday < 5)[:, None]
    y = curves(50 - hourly + noise + 20 * (working & ~closed) - 5 * closed)
    model = fit_model(drivers[YEAR], y[YEAR])
    seen = model.expect(drivers[NEXT])
    assert model.error < 1.1
    assert rms((y[NEXT] - seen.expected)[closed[NEXT, 0]]) < 1.5
    # Next year it may begin on the 23rd, which is no reason to alarm.
    assert seen.noise_factor[-9] * model.error == pytest.approx(25, rel=0.1)
    assert seen.noise_factor[10:-15].max() < 1.2


def test_a_closure_that_most_of_a_fleet_shares_is_found():
    random, days = np.random.default_rng(0), np.arange(MONDAY, MONDAY + 200)
    working = np.tile((days - MONDAY) % 7 < 5, (9, 1))
    working[:6, 72:81] = working[:2, 140:150] = working[:, 30] = False
    means = random.uniform(1, 100, (9, 1)) * (1 + working + random.normal(0, 0.1, working.shape))
    means[random.random(means.shape) < 0.05] = np.nan
    assert shared_closures(days, means) == [range(MONDAY + 72, MONDAY + 81)]


def fitted_site(site, terms=None):
    """The model of the site's first year, and its expectation of the second beside what was read."""
    drivers = Drivers.from_values([site.x], (24,), site.y.shape[1], origin=0)
    model = fit_model(drivers[YEAR], curves(site.y)[YEAR], terms)
    return model, model.expect(drivers[NEXT]), curves(site.y)[NEXT]


@pytest.mark.parametrize("case", [sites.turbine, sites.inverter, sites.rain_gauge])
def test_a_curved_response_is_fitted_as_well_as_by_a_plain_curve_and_its_band_holds(case):
    errors, held, lost = [], [], 0
    for site in map(case, range(5)):
        model, seen, y = fitted_site(site)
        knots = np.unique(np.quantile(site.x[YEAR], np.arange(12) / 12))
        hinges = np.dstack([np.ones_like(site.x), np.maximum(site.x[..., None] - knots, 0)])
        plain = hinges[NEXT] @ np.linalg.lstsq(np.vstack(hinges[YEAR]), site.y[YEAR].ravel())[0]
        errors.append(rms(y - seen.expected) / rms(y - curves(plain)))
        observed = site.y[NEXT].mean(axis=1)
        expected, lower, upper, _ = period_figures(y, seen.expected, model.band * seen.noise_factor).T
        held.append(((lower <= observed) & (observed <= upper))[np.argsort(expected)].reshape(5, -1))
        lost += len(model.outliers)
    assert np.mean(errors) < 1.2
    assert np.mean(held, axis=(0, 2)).min() > 0.9
    assert lost <= 2


@pytest.mark.parametrize("terms", [None, ()])
@pytest.mark.parametrize(
    ("site", "noise"),
    [(sites.independent_points(0), 0.11), (sites.rough_x(0), 0.3), (sites.rough_x(0, lags=(1, 1)), 0.32)],
    ids=["six points", "rough", "rough and late"],
)
def test_detail_of_x_that_predicts_y_is_kept(site, noise, terms):
    _, seen, y = fitted_site(site, terms)
    assert rms(y - seen.expected) < 1.1 * noise


def test_several_x_that_leave_the_reference_are_named_and_not_extrapolated():
    random = np.random.default_rng(0)
    load = autoregress(random.normal(size=(730, 1)), 0.8) + 0.3 * random.normal(size=(730, 24))
    loads = [load + 0.1 * random.normal(size=(730, 1)) for _ in range(3)]
    y = curves(30 + 8 * load + 20 * (loads[1] - loads[0]) + random.normal(size=load.shape))
    loads[1][500:] -= 4
    drivers = Drivers.from_values(loads, (24,) * 3, 24, origin=0)
    model = fit_model(drivers[YEAR], y[YEAR])
    seen, later = model.expect(drivers), slice(500, None)
    assert (seen.outside[:500] == -1).all()
    assert (seen.outside[later] >= 0).all()
    assert (seen.outside[later] == 1).mean() > 0.9
    assert model.predict(drivers[later]).mean() < y.min() / 2 < 0 < seen.expected[later].mean()
    assert (np.linalg.norm(y - seen.expected, axis=1) < seen.allowance)[later].all()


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


def test_how_far_x_has_moved_from_the_reference():
    columns = np.c_[np.ones(100), np.random.default_rng(0).uniform(-1, 1, (100, 3))]
    x = 10 * np.linalg.qr(columns)[0][:, 1:] * [2, 1, 0.5]
    moved = x + np.array([6, 0, 0])
    assert fit_model(Drivers.of(x), x, ()).departure(moved) == pytest.approx(
        (6 / np.sqrt(5.25), np.mean(x[:, 0] > 0))
    )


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
