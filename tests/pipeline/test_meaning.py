"""The pipeline's distances, references and explanations against known truth."""

import numpy as np
import pandas as pd
import pytest
from support import CHANGE_DAY, MONITOR, START, Folder, day, pair, site

import flrwatch

HOURS = (np.arange(24) + 0.5) / 24
SHAPES = np.cos(np.pi * np.outer(np.arange(10), HOURS)) * np.r_[1, np.full(9, 2**0.5)][:, None]


def frame(x, y, period="D"):
    step = pd.Timedelta(1, period) / x.shape[1]
    stamps = pd.date_range(START + pd.Timedelta(days=int(period == "W")), periods=x.size, freq=step)
    return pd.DataFrame({"site": "s", "ts": stamps, "x": x.ravel(), "y": y.ravel()})


def scores(days, seed=0):
    return np.random.default_rng(seed).standard_normal((days, 10)) / np.arange(1, 11) ** 1.5


def noise(days, size=0.02):
    return size * np.random.default_rng(99).standard_normal((days, 24))


def test_distances_are_root_mean_squares_in_the_unit_of_y(tmp_path):
    z = scores(1500)
    z = (z - z.mean(0)) / z.std(0) / np.arange(1, 11) ** 1.5
    x = z @ SHAPES
    y = x + 3 * z[:, 1:2] * SHAPES[2] + 2 + noise(1500)
    folder = Folder(
        tmp_path, frame(x, y), reference="identity", tolerance=1, window=1460, every=100, components=4
    )
    folder.run()
    found = dict(folder.sql("SELECT distance, estimate FROM distances").to_numpy())
    prediction = 3 / 2**1.5
    assert found == pytest.approx(
        {"slope": 3, "prediction": prediction, "total": np.hypot(prediction, 2)}, rel=0.03
    )
    (why,) = folder.sql("FROM explanations").itertuples()
    assert why.level_share == pytest.approx(4 / (4 + prediction**2), abs=0.02)
    assert np.argmax(why.share_by_component) == 1
    np.testing.assert_allclose(
        np.reshape(why.kernel_change, (24, 24)), 3 * np.outer(SHAPES[2], SHAPES[1]), atol=0.4
    )
    np.testing.assert_allclose(why.observed_mean - why.predicted_mean, 2, atol=0.15)
    assert (why.decision_fewer, why.decision_more) == ("deviation", "deviation")


def test_a_noisier_slower_copy_of_a_sensor_is_equivalent_to_it():
    fine = site("s", points=96)
    copy = (fine.x + np.random.default_rng(0).normal(0, 0.1, len(fine))).where(fine.ts.dt.minute == 0)
    monitor = MONITOR | {"reference": "identity", "tolerance": 0.1, "stamps": "instant"}
    found = flrwatch.evaluate(fine.assign(y=copy), monitor)
    assert set(found.decision) == {"equivalent"}


@pytest.mark.parametrize(("factor", "decision"), [(1, "equivalent"), (2, "deviation")])
def test_a_kernel_table(tmp_path, factor, decision):
    z, nodes = scores(200), np.linspace(0, 1, 41)
    t, s = (grid.ravel() for grid in np.meshgrid(nodes, nodes))
    y = factor * (z[:, :1] + 2 * z[:, 1:2]) * HOURS + noise(200)
    folder = Folder(tmp_path, frame(z @ SHAPES, y), reference={"table": "kernel"}, tolerance=0.05)
    value = t * (1 + 2 * 2**0.5 * np.cos(np.pi * s))
    folder.store(pd.DataFrame({"y_position": t, "x_position": s, "value": value}), "kernel")
    folder.run()
    assert set(folder.sql("FROM decisions").decision) == {decision}


@pytest.mark.parametrize("method", ["rotated", "paper"])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_change_beyond_the_compared_components_is_no_all_clear(method, frozen):
    z = scores(360)
    hidden = 20 * z[:, 7:8] * (np.arange(360) >= 120)[:, None]
    monitor = MONITOR | {"method": method, "components": 2, "window": 240, "tolerance": "60%"}
    monitor["reference"] = MONITOR["reference"] | {"frozen": frozen}
    y = z[:, :1] + noise(360)
    assert flrwatch.evaluate(frame(z @ SHAPES, y), monitor).decision.tolist() == ["equivalent"]
    assert flrwatch.evaluate(frame(z @ SHAPES, y + hidden), monitor).decision.tolist() == ["inconclusive"]


def test_a_lagged_reference_follows_the_seasons():
    z, season = scores(1092), np.cos(2 * np.pi * np.arange(1092) / 364)[:, None]
    readings = frame(z @ SHAPES, (2 + season) * (z @ SHAPES) + noise(1092, 0.1))
    assert "deviation" in set(flrwatch.evaluate(readings, MONITOR).decision)
    lagged = flrwatch.evaluate(readings, MONITOR | {"reference": {"lag": 364}})
    assert lagged.window_start[0] == day(364)
    assert set(lagged.decision) == {"equivalent"}


@pytest.mark.parametrize(("reduce", "size"), [("sum", 24), ("mean", 1), ("max", 1)])
def test_a_scalar_response_keeps_its_unit(reduce, size):
    z = scores(360)
    y = np.repeat(z[:, :1] + 5 * (np.arange(360) >= 120)[:, None], 24, axis=1) + noise(360, 0.001)
    readings = frame(z @ SHAPES, y).sample(frac=0.95, random_state=0)
    found = flrwatch.evaluate(readings, MONITOR | {"y": {"value": "y", "reduce": reduce}})
    np.testing.assert_allclose(found.estimate, 5 * size, rtol=0.01)


@pytest.mark.parametrize(
    ("period", "unit", "last", "first_start"),
    [("hour", "h", "2023-01-05", "2023-01-06"), ("week", "W", "2024-06-30", "2024-07-01")],
)
def test_hourly_and_weekly_periods(period, unit, last, first_start):
    days = 190 if period == "week" else 360
    x = scores(days) @ SHAPES
    readings = frame(
        x, x + 3 * (np.arange(days) >= 78 + 42 * (period == "hour"))[:, None] + noise(days), unit
    )
    found = flrwatch.evaluate(
        readings, MONITOR | {"period": period, "reference": {"from": "2023-01-01", "to": last}}
    )
    assert found.window_start[0] == pd.Timestamp(first_start)
    assert set(found.n_curves) == {90}
    np.testing.assert_allclose(found.estimate, 3, rtol=0.03)


def test_an_incident_resolves_once_and_both_changes_are_dated(tmp_path):
    folder = Folder(tmp_path, site("s", 2.0, days=520, until=350), every=3)
    folder.run(with_changes=True)
    (incident,) = folder.sql("FROM incidents").itertuples()
    assert day(CHANGE_DAY) <= incident.opened < day(350) < incident.resolved <= day(350 + 90)
    changes = folder.sql("FROM change_points ORDER BY change_date")
    assert (abs(changes.change_date - [day(CHANGE_DAY), day(350)]) <= pd.Timedelta(days=3)).all()
    assert len(folder.sql("FROM explanations")) == 2


def test_a_reference_that_holds_a_change_is_flagged(tmp_path):
    folder = Folder(tmp_path, pair(), reference={"from": "2023-04-01", "to": "2023-10-31"})
    folder.run()
    moved, steady = folder.sql("FROM segments ORDER BY segment").reference_change
    assert abs(moved - day(CHANGE_DAY)).days <= 3
    assert pd.isna(steady)


def test_fleet_scope_raises_the_bar_for_alarms():
    readings = pd.concat([site(f"s{n}", 0.5 + n / 20, seed=n) for n in range(12)])
    alone, together = (
        flrwatch.evaluate(readings, MONITOR | {"alarm_scope": s}) for s in ("segment", "fleet")
    )
    assert alone.alarm.tolist() == (alone.p_alarm < 0.05).tolist()
    assert together.alarm.tolist() == (12 * alone.p_alarm < 0.05).tolist()
    assert together.alarm.sum() < alone.alarm.sum() < (alone.decision == "deviation").sum()
