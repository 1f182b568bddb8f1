"""Bad readings are left out and accounted for, and never make a decision."""

import numpy as np
import pandas as pd
import pytest
from support import MONITOR, Folder, day, pair, site

import flrwatch


def on(readings, first, last=None, hours=range(24)):
    dates = readings.ts.dt.normalize()
    return dates.between(day(first), day(last or first)) & readings.ts.dt.hour.isin(hours)


def test_each_period_left_out_has_its_reason_and_each_flaw_its_count(tmp_path):
    readings = site("s")
    readings.loc[on(readings, 130), "x"] = 3.0
    readings.loc[on(readings, 131, hours=[h for h in range(24) if h % 4 in (1, 2)]), "x"] = np.nan
    readings.loc[on(readings, 132, hours=range(4)), "y"] = np.nan
    readings.loc[on(readings, 133), "x"] = np.nan
    readings.loc[on(readings, 134, hours=[5]), "x"] = 9999
    readings.loc[on(readings, 135, hours=range(8, 15)), "y"] = np.nan
    readings.loc[on(readings, 140, hours=[7]), "x"] = np.inf
    readings.loc[on(readings, 141, hours=[7, 9]), "y"] = 70
    readings.loc[on(readings, 138), "y"] = 70
    readings = pd.concat([readings[~on(readings, 136)], readings[on(readings, 142, hours=[1, 2, 3])]])
    y = {"value": "y", "valid": [-50, 50]}
    folder = Folder(tmp_path, readings, y=y, coverage=0.6, exclude=[str(day(137).date())])
    folder.run()
    left_out = folder.sql("FROM excluded_curves ORDER BY period_start")
    assert left_out.period_start.tolist() == [day(n) for n in range(130, 139)]
    assert [reason.split(":")[0] for reason in left_out.reason] == [
        "stuck sensor",
        "low coverage",
        "gap at an edge",
        "missing",
        "wild reading",
        "long gap",
        "no readings",
        "excluded by the monitor's `exclude`",
        "rejected readings",
    ]
    counts = dict(folder.sql("SELECT issue, count FROM quality").to_numpy())
    assert counts["infinite readings"] == 1
    assert counts["readings outside `valid`"] == 26
    assert counts["duplicate times, averaged"] == 3
    assert sum(count for issue, count in counts.items() if issue.startswith("periods left out")) == 9
    assert folder.sql("SELECT min(n_curves) AS n FROM decisions").n[0] == 81


@pytest.mark.parametrize("y", ["y", {"value": "y", "reduce": "sum"}], ids=["curve", "scalar"])
def test_one_wild_reading_equals_losing_its_day(y):
    readings, without, spiked = pair(), [], []
    for column, when in (("x", 40), ("y", 40), ("x", 300)):
        own = readings.assign(site=readings.site + f" {column} {when}")
        without.append(own[~on(own, when)])
        spiked.append(own.assign(**{column: own[column].mask(on(own, when, hours=[13]), 9999)}))
    expected, found = (flrwatch.evaluate(pd.concat(rows), MONITOR | {"y": y}) for rows in (without, spiked))
    assert found.decision.tolist() == expected.decision.tolist()
    figures = ["estimate", "tolerance"]
    np.testing.assert_allclose(found[figures], expected[figures], rtol=0.02)


@pytest.mark.parametrize("hours", [range(24), [18]], ids=["level", "daily spike"])
def test_a_huge_lasting_change_is_not_screened_away(hours):
    readings = site("s")
    readings.loc[on(readings, 230, 360, hours), "y"] += 500
    assert flrwatch.evaluate(readings, MONITOR).decision.iloc[-1] == "deviation"


def test_a_variable_that_rests_at_zero_is_not_stuck():
    readings = site("s").assign(x=lambda frame: frame.x.clip(lower=0))
    assert (readings.groupby(readings.ts.dt.date).x.max() == 0).sum() > 10
    assert set(flrwatch.evaluate(readings, MONITOR).n_curves) == {90}


def test_bad_segments_say_why_and_stop_no_other():
    good = site("good")
    broken = {
        "flat": good.assign(x=5.0),
        "stuck": good.assign(x=good.x.where(good.ts < day(120), 1.0)),
        "new": good[good.ts >= day(150)],
        "dead": good[good.ts < day(130)],
        "huge": good.assign(y=1e300),
        "empty": good.assign(x=np.nan, y=np.nan),
    }
    readings = pd.concat([good, *(frame.assign(site=name) for name, frame in broken.items())])
    latest = flrwatch.evaluate(readings, MONITOR).groupby("segment").last()
    assert latest.decision.drop("good").eq("not_evaluated").all()
    assert latest.decision["good"] == "equivalent"
    expected = {"flat": "X is flat", "stuck": "stuck sensor: x", "new": "reference", "dead": "needs at least"}
    for name, words in expected.items():
        assert words in latest.reason[name]


def test_absurd_magnitudes_in_one_segment_stop_no_other(tmp_path):
    good = site("good")
    odd = [
        good.assign(site="tiny", x=good.x * 1e-150),
        good.assign(site="vast", x=good.x * 1e-9, y=good.y * 1e36),
    ]
    folder = Folder(tmp_path, pd.concat([good, *odd]))
    folder.run()
    latest = folder.sql("FROM latest_decisions ORDER BY segment")
    assert latest.decision.tolist() == ["equivalent", "not_evaluated", "equivalent"]


def test_stray_stamps_allocate_nothing():
    good = site("good")
    strays = pd.DataFrame({"site": ["good", "old"], "ts": np.array(["9999-12-31", "0001-01-01"], "M8[us]")})
    readings = pd.concat([good, good.assign(site="old"), strays.assign(x=1.0, y=1.0)])
    found = flrwatch.evaluate(readings, MONITOR | {"reference": "zero", "tolerance": 0.1})
    good, old = (rows[["window_end", "estimate"]].to_numpy().tolist() for _, rows in found.groupby("segment"))
    assert (len(good), old) == (19, good)


def test_a_segment_that_spans_centuries_is_not_evaluated():
    ancient = site("old", days=30)
    ancient["ts"] = ancient.ts.to_numpy("M8[us]") - np.timedelta64(700_000, "D")
    readings = pd.concat([site("good"), site("old"), ancient])
    found = flrwatch.evaluate(readings, MONITOR | {"reference": "zero", "tolerance": 0.1})
    assert found.groupby("segment").size().to_dict() == {"good": 19, "old": 1}
    assert "span over 200,000 periods, from 0106-" in found.reason.iloc[-1]


def test_a_stopped_source_is_stale(tmp_path):
    readings = pair()
    folder = Folder(tmp_path, readings[(readings.site == "moved") | (readings.ts < day(350))])
    folder.run(day(360))
    freshness = "SELECT periods_behind, stale FROM latest_decisions ORDER BY segment"
    assert folder.sql(freshness).to_numpy().tolist() == [[0, False], [10, True]]
    folder.run(day(370))
    assert folder.sql(freshness).to_numpy().tolist() == [[10, True], [20, True]]


def test_repeated_times_are_averaged_on_request():
    readings = site("s")
    split = pd.concat([readings.assign(y=readings.y + 1), readings.assign(y=readings.y - 1)])
    np.testing.assert_allclose(
        flrwatch.evaluate(split, MONITOR | {"average_duplicates": True}).estimate,
        flrwatch.evaluate(readings, MONITOR).estimate,
        atol=1e-9,
    )


def test_jittered_and_irregular_stamps_give_the_same_decisions():
    readings, random = pair(points=96), np.random.default_rng(0)
    clean = flrwatch.evaluate(readings, MONITOR)
    jittered = readings.assign(
        ts=readings.ts + pd.to_timedelta(random.uniform(-90, 90, len(readings)), unit="s")
    )
    for rough in (jittered, jittered.sample(frac=0.5, random_state=0)):
        found = flrwatch.evaluate(rough, MONITOR)
        assert found.n_curves.min() >= 80
        np.testing.assert_allclose(found.estimate, clean.estimate, atol=0.1, rtol=0.1)
        assert found.groupby("segment").decision.last().tolist() == ["deviation", "equivalent"]


def test_curves_that_cover_only_part_of_each_day_are_used():
    readings = pair()
    found = flrwatch.evaluate(readings[readings.ts.dt.hour.between(8, 18)], MONITOR)
    assert set(found.n_curves) == {90}
