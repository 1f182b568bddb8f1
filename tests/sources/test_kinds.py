"""Counters, amounts and missing rows through the whole pipeline, however the readings arrive."""

from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from support import MONITOR, Folder, assert_same_tables, day, query, site

import flrwatch
from flrwatch.cli import main
from flrwatch.pipeline.batch import Batch
from flrwatch.schemas.errors import SourceError

pytestmark = pytest.mark.usefixtures("without_report")

DAYS = 240
QUESTION = {"every": 30, "terms": "none"}
PLAIN = site("s", 2.0, days=DAYS, points=48).assign(y=lambda d: (d.y + 20).round(3))
HALVES = PLAIN.ts.dt.minute == 30
LATE = PLAIN.ts >= day(150)
HOURLY = PLAIN[~HALVES].assign(**{name: PLAIN[name].to_numpy().reshape(-1, 2).mean(axis=1) for name in "xy"})
DARK = PLAIN.assign(y=(PLAIN.y * np.sin((PLAIN.ts.dt.hour - 6) * np.pi / 12).clip(0)).round(3))
STEPPED = PLAIN.assign(y=(4 * PLAIN.y).round() / 4)

# The export, the keys of its Y, and the plain readings that it stands for.
CASES = {
    "counter": (PLAIN.assign(y=(PLAIN.y.cumsum() - PLAIN.y) % 1e5), {"kind": "counter"}, PLAIN),
    "amount": (
        pd.concat([HOURLY[HOURLY.ts < day(150)], PLAIN[LATE].assign(y=PLAIN.y / 2)]),
        {"kind": "amount"},
        HOURLY,
    ),
    "slower": (pd.concat([PLAIN[~LATE], HOURLY[HOURLY.ts >= day(150)]]), {}, PLAIN),
    "zero": (DARK.assign(y=DARK.y.where(DARK.y > 0)), {"absent": "zero"}, DARK),
    "previous": (STEPPED.assign(y=STEPPED.y.where(STEPPED.y.diff() != 0)), {"absent": "previous"}, STEPPED),
}


def keys(case):
    return QUESTION | {"y": {"value": "y", **CASES[case][1]}}


@pytest.mark.parametrize("case", CASES)
def test_an_export_is_read_as_the_plain_readings(case):
    export, _, plain = CASES[case]
    found = flrwatch.predict(export, MONITOR | keys(case)).set_index("time").observed
    expected = plain.set_index("ts").y[found.index[0] :]
    if case == "slower":
        found, expected = (series.resample("1h").mean() for series in (found, expected))
    assert found.index.equals(expected.index.as_unit(found.index.unit))
    assert found.isna().sum() == (case == "counter")
    np.testing.assert_allclose(found.dropna(), expected[found.notna()], atol=1e-6)


def test_a_file_at_a_time_gives_the_results_of_the_whole(tmp_path):
    # With its kind stated, a slower Y needs the reference again only once, for its mean curve.
    stated = keys("slower") | {"name": "stated", "y": {"value": "y", "kind": "mean"}}
    others = [keys(case) | {"name": case, "source": {"table": case}} for case in CASES if case != "slower"]
    whole, pieces = folders = [Folder(tmp_path / name, PLAIN[:1]) for name in ("whole", "pieces")]
    for folder, cuts in ((whole, [0, DAYS]), (pieces, [0, 150.5, 209.5, 210, DAYS])):
        folder.define(others=[*others, stated], **keys("slower"))
        for start, stop in pairwise(cuts):
            with duckdb.connect(folder.database) as con:
                for case, (export, _, _) in CASES.items():
                    con.register("piece", export[export.ts.between(day(start), day(stop), inclusive="left")])
                    con.execute(
                        f"CREATE OR REPLACE TABLE {'readings' if case == 'slower' else case} AS FROM piece"
                    )
            folder.run()
    assert_same_tables(whole.tables(), pieces.tables())
    observed = [
        one.sql("SELECT observed, expected FROM periods ORDER BY monitor, period_start") for one in folders
    ]
    assert len(observed[0]) == 6 * (DAYS - 120)
    pd.testing.assert_frame_equal(*observed, rtol=1e-9)


UNSTATED = {"counter": "only rises", "amount": "changes size"}


@pytest.mark.parametrize("case", UNSTATED)
def test_a_kind_that_is_not_stated_stops_the_monitor(case):
    export = CASES[case][0]
    with pytest.raises(SourceError, match=f"y {UNSTATED[case]}.*`kind: {case}`"):
        flrwatch.evaluate(export, MONITOR | QUESTION)
    assert len(flrwatch.evaluate(export, MONITOR | QUESTION | {"y": {"value": "y", "kind": "mean"}}))


def test_a_kind_that_a_few_segments_show_holds_up_only_those(tmp_path):
    fleet = [CASES[case][0].assign(site=case) for case in UNSTATED] + [HOURLY.assign(site=n) for n in "abc"]
    folder = Folder(tmp_path, pd.concat(fleet), **QUESTION)
    for as_of in (140, 160, DAYS):
        folder.run(day(as_of))
    left_out = folder.sql("FROM excluded_curves WHERE period_start >= '2023-05-31'")
    assert left_out.segment.value_counts().to_dict() == dict.fromkeys(UNSTATED, DAYS - 150)
    assert all(UNSTATED[row.segment] in row.reason for row in left_out.itertuples())


def slowed(name, sizes, later=1):
    """A site whose Y is dark at night and comes hourly from day 150, at these `sizes` at first and then at `later`."""
    days = (DARK.ts - day(150)).dt.days
    factors = days.map(dict(enumerate(sizes))).fillna(later).where(LATE, 1)
    return DARK.assign(site=name, y=(DARK.y * factors).where((DARK.y > 0) & ~(HALVES & LATE)))


def test_the_verdict_on_an_unstated_kind_does_not_depend_on_when_runs_were_made(tmp_path, monkeypatch):
    fleet = [slowed("seems", [2, 2]), slowed("proves", [1], 2), *(slowed(name, []) for name in "abc")]
    settings = QUESTION | {"y": {"value": "y", "absent": "zero"}}
    whole, daily = (Folder(tmp_path / name, pd.concat(fleet), **settings) for name in ("whole", "daily"))

    def doubted(folder):
        rows = folder.sql(
            "SELECT segment, period_start FROM excluded_curves WHERE reason LIKE '%changes size%'"
        )
        return rows.groupby("segment").period_start.min().to_dict()

    daily.run(day(149))
    daily.run(day(152))
    assert doubted(daily) == {"seems": day(150)}
    daily.run(day(180))
    assert doubted(daily) == {"proves": day(150)}

    # Once the new rate is judged, a run loads only the latest readings.
    loaded, read = [], Batch.read
    monkeypatch.setattr(
        Batch, "read", lambda self, wanted: loaded.extend(wanted.values()) or read(self, wanted)
    )
    daily.run(day(181))
    assert 0 < max(map(len, loaded)) < 20
    whole.run(day(181))
    assert_same_tables(whole.tables(), daily.tables())


def test_rows_that_a_fault_removes_are_evidence_and_a_stopped_logger_is_blind(tmp_path):
    steady = site("s", days=DAYS)
    hour, late = steady.ts.dt.hour, steady.ts >= day(125)
    power = steady.assign(y=steady.y + 20)[hour.between(7, 17)]
    sites = {
        "sound": power,
        "trips": power[~(late & (hour > 12))[power.index]],
        "stops": power[power.ts < day(200)],
    }
    x = {"value": "x", "source": {"table": "weather"}}
    readings = pd.concat(rows.assign(site=name) for name, rows in sites.items())
    folder = Folder(tmp_path, readings, x=x, y={"value": "y", "absent": "zero"}, **QUESTION)
    folder.store(steady[["ts", "x"]], "weather")
    folder.run(day(DAYS))
    assert dict(folder.sql("SELECT segment, state FROM health").to_numpy()) == {
        "sound": "ok",
        "stops": "blind",
        "trips": "incident",
    }


def test_a_code_for_a_missing_reading_is_no_zero():
    export = CASES["zero"][0].copy()
    export.loc[export.ts == day(200.5), "y"] = -999
    export.loc[export.ts == day(201.5), "y"] = 500
    monitor = MONITOR | {"missing": -999, "y": {"value": "y", "absent": "zero", "valid": [0, 100]}}
    found = flrwatch.predict(export, monitor)
    assert found.time[found.observed.isna()].tolist() == [day(200.5), day(201.5)]


def test_a_sensor_is_equivalent_to_its_own_hourly_means():
    both = PLAIN.assign(x=HOURLY.y)
    found = flrwatch.evaluate(both, MONITOR | {"reference": "identity", "tolerance": 0.01, "every": 60})
    assert set(found.decision) == {"equivalent"}
    assert found.upper.max() < 1e-6


def test_an_unknown_name_among_the_references_segments():
    own = {"from": "2023-01-01", "to": "2023-03-31"}
    with pytest.raises(SourceError, match="names `ss`, which is no segment; the nearest is `s`"):
        flrwatch.evaluate(HOURLY, MONITOR | {"reference": own | {"segments": {"ss": own}}})


def said(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("case", CASES)
def test_a_draft_can_be_evaluated_as_it_is_with_the_keys_that_the_readings_suggest(tmp_path, capsys, case):
    export, expected, _ = CASES[case]
    export.rename(columns={"x": "Outdoor temp", "y": "Load (kW)"}).to_csv(tmp_path / "log.csv")
    said(capsys, "init", tmp_path / "log.csv", "-o", tmp_path / "m.yaml")
    (draft,) = yaml.safe_load((tmp_path / "m.yaml").read_text())["monitors"]
    assert draft["x"] == "Outdoor temp"
    assert draft["y"] == {"value": "Load (kW)", **expected, "unit": "kW"}
    assert (draft["terms"], draft["tolerance"]) == ("auto", "25% of spread")
    assert len(flrwatch.evaluate(pd.read_csv(tmp_path / "log.csv"), draft)) == 5


@pytest.mark.parametrize(
    ("readings", "advice"),
    [
        (CASES["zero"][0], "give it `absent: zero`"),
        (CASES["previous"][0], "give it `absent: previous`"),
        (PLAIN.assign(y=(PLAIN.x + PLAIN.y / 10).shift(2)), "`y` seems to be 1 hour behind `x`."),
        (
            PLAIN.assign(y=PLAIN.y.mask(PLAIN.ts.dt.day_of_year == 50, 0)),
            "48 zeros in 1 segment that look like missing",
        ),
        (PLAIN.assign(y=PLAIN.y.mask(LATE, PLAIN.y / 1000)), "1,000 times smaller on 2023-05-31"),
        (PLAIN, None),
        (DARK, None),
        (DARK.assign(y=DARK.y.where(DARK.y > 0, -999)), None),
    ],
)
def test_check_proposes_what_the_monitor_lacks(tmp_path, capsys, readings, advice):
    text = said(capsys, "check", Folder(tmp_path, readings, missing=-999, **QUESTION).file)
    assert (
        advice in text
        if advice
        else not any(words in text for words in ("absent", "seems", "zeros", "1,000"))
    )


def test_check_proposes_a_closure_as_holidays_but_not_a_warm_spell(tmp_path, capsys):
    ts = HOURLY.ts
    closed, warm = (ts.between(day(first), day(first + 5), inclusive="left") for first in (57, 120))
    at_work = (ts.dt.day_of_week < 5) & ts.dt.hour.between(8, 17) & ~closed
    fleet = pd.concat(HOURLY.assign(site=name, y=HOURLY.y + 40 * at_work - 15 * warm) for name in "abc")
    text = " ".join(said(capsys, "check", Folder(tmp_path, fleet, **QUESTION).file).split())
    assert "`holidays: [{from: 2023-02-27, to: 2023-03-03}]`" in text


def test_a_column_of_totals_per_meter_is_drafted_and_judged_against_its_peers(tmp_path, capsys):
    rng = np.random.default_rng(0)
    use = {f"meter {n}": HOURLY.y + rng.normal(0, 0.2, len(HOURLY)) for n in range(1, 6)}
    use["meter 4"] += 2 * (HOURLY.ts >= day(130))
    pd.DataFrame(use).cumsum().set_index(HOURLY.ts).to_csv(tmp_path / "meters.csv")
    said(capsys, "init", tmp_path / "meters.csv", "-o", tmp_path / "m.yaml")
    said(capsys, "run", tmp_path / "m.yaml", "--direct")
    (draft,) = yaml.safe_load((tmp_path / "m.yaml").read_text())["monitors"]
    assert (draft["x"], draft["y"]) == (
        {"peers": "median"},
        {"each": ["meter 1", "meter 5"], "kind": "counter"},
    )
    assert query(tmp_path / "results.duckdb", "FROM incidents").segment.tolist() == ["meter 4"]


def test_a_counter_that_catches_up_withdraws_what_it_seemed_to_show(tmp_path):
    steady = site("s", days=DAYS).assign(y=lambda d: 1e5 + (d.y + 20).cumsum())
    out = steady.ts.between(day(160.3), day(180.6))
    export = pd.concat(
        [steady.assign(site="frozen", y=steady.y.mask(out).ffill()), steady.assign(y=steady.y.mask(out, 0))]
    )
    whole, pieces = (Folder(tmp_path / name, export, **keys("counter")) for name in ("whole", "pieces"))
    whole.run(day(184))
    for today in (170, 180, 181, 184):
        pieces.run(day(today))
    assert_same_tables(whole.tables(), pieces.tables())
    assert whole.sql("FROM incidents").empty
    assert whole.sql("FROM excluded_curves").segment.value_counts().tolist() == [21, 21]
    dropouts = whole.sql("SELECT count FROM quality WHERE issue LIKE '%counter%'")
    assert dropouts["count"].tolist() == [2 * out.sum()]


REPEATED = {
    "12-hour clock": HOURLY.assign(ts=pd.to_datetime(HOURLY.ts.dt.strftime("%Y-%m-%d %I:%M"))),
    "tells those rows apart to `by`": pd.concat([HOURLY, HOURLY.assign(y=HOURLY.y * 1.1)]),
}


@pytest.mark.parametrize("cause", REPEATED)
def test_times_that_repeat_throughout_stop_the_monitor(cause):
    with pytest.raises(SourceError, match=cause):
        flrwatch.evaluate(REPEATED[cause], MONITOR | QUESTION)
    assert len(flrwatch.evaluate(REPEATED[cause], MONITOR | QUESTION | {"average_duplicates": True}))


def test_times_that_repeat_later_are_left_out(tmp_path):
    sites = (
        pd.concat([HOURLY[HOURLY.ts < day(230)], export[export.ts >= day(230)]]).assign(site=cause)
        for cause, export in REPEATED.items()
    )
    folder = Folder(tmp_path, pd.concat(sites), **QUESTION)
    for today in (230, DAYS):
        folder.run(day(today))
    left_out = folder.sql("FROM excluded_curves")
    assert [row.segment in row.reason for row in left_out.itertuples()] == [True] * 20


def test_exports_that_overlap_and_round_differently_are_no_repeated_times():
    once, twice = (
        flrwatch.evaluate(rows, MONITOR | QUESTION)
        for rows in (HOURLY, pd.concat([HOURLY, HOURLY.round({"y": 1})]))
    )
    assert twice.estimate.tolist() == pytest.approx(once.estimate.tolist(), abs=0.01)
