"""Every layout, and every way to write the time, gives the decisions of the plain table."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import MONITOR, SHARED, Folder, needs_shared, pair, read

import flrwatch
from flrcore import relevant_test
from flrwatch.schemas.layout import Layout
from flrwatch.sources import Sources

READINGS = pair(days=255)
SHORT = READINGS[READINGS.ts.between("2023-01-25", "2023-02-05", "left")]
TS = READINGS.ts


@pytest.fixture(scope="module")
def expected():
    return flrwatch.evaluate(READINGS, MONITOR)


def assert_same(found, expected):
    columns = ["segment", "window_end", "n_curves", "decision"]
    assert found[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()
    np.testing.assert_allclose(found.upper, expected.upper, rtol=1e-5)


def split(rows, **parts):
    return rows.drop(columns="ts").assign(**parts), {"time": list(parts)}


def wide(rows):
    table = rows.assign(day=rows.ts.dt.date, hour=rows.ts.dt.hour).pivot(
        index=["site", "day"], columns="hour", values=["x", "y"]
    )
    table.columns = [f"{name}{hour}" for name, hour in table.columns]
    return table.reset_index(), {
        "time": "day",
        "x": {"columns": ["x0", "x23"]},
        "y": {"columns": ["y0", "y23"]},
    }


LAYOUTS = {
    "series rows": lambda rows: (
        rows.melt(["site", "ts"]),
        {"series": {"name": "variable", "value": "value"}},
    ),
    "an expression of a series": lambda rows: (
        rows.melt(["site", "ts"]),
        {"series": {"name": "variable", "value": "value"}, "x": "2 * x + 1"},
    ),
    "a row per day": wide,
    "date and time": lambda rows: split(rows, date=rows.ts.dt.date, time=rows.ts.dt.time),
    "dotted clock": lambda rows: split(
        rows, date=rows.ts.dt.strftime("%d/%m/%Y"), time=rows.ts.dt.strftime("%H.%M.%S")
    ),
    "date and hour": lambda rows: split(
        rows, date=rows.ts.dt.strftime("%Y%m%d").astype(int), hour=rows.ts.dt.hour
    ),
    "hours 1 to 24": lambda rows: split(rows, date=rows.ts.dt.date, hour=rows.ts.dt.hour + 1),
    "clocks up to 24:00": lambda rows: split(
        rows, date=rows.ts.dt.date, hour=(rows.ts.dt.hour + 1).astype(str) + ":00"
    ),
    "hhmm": lambda rows: split(rows, date=rows.ts.dt.date, hhmm=rows.ts.dt.hour * 100),
    "five parts": lambda rows: split(
        rows, yr=rows.ts.dt.year, mo=rows.ts.dt.month, dy=rows.ts.dt.day, hr=rows.ts.dt.hour, mi=0
    ),
    "interval ends": lambda rows: (rows.assign(ts=rows.ts + pd.Timedelta(hours=1)), {"stamps": "end"}),
    "days from six": lambda rows: (rows.assign(ts=rows.ts + pd.Timedelta(hours=6)), {"starts_at": 6}),
    "epoch nanoseconds": lambda rows: (rows.assign(ts=rows.ts.dt.as_unit("ns").astype("int64")), {}),
    "zoned stamps": lambda rows: (
        rows.assign(ts=rows.ts.dt.tz_localize("Asia/Kolkata")),
        {"timezone": "Asia/Kolkata"},
    ),
    "an expression for the time": lambda rows: (
        rows.assign(ts=rows.ts.dt.strftime("%j of %Y at %H")),
        {"time": "strptime(ts, '%j of %Y at %H')"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("source", [{"table": "readings"}, {"file": "data.csv"}], ids=["table", "csv"])
def test_each_layout_gives_the_plain_tables_readings(tmp_path, layout, source):
    frame, settings = LAYOUTS[layout](SHORT)
    if "file" in source:
        frame.to_csv(tmp_path / "data.csv", index=False)
    else:
        Folder(tmp_path, frame)
    found, _ = read(tmp_path, source, **{"time": "ts", "by": "site"} | settings)
    found = found.groupby(["segment", "at"], as_index=False)[["v0", "v1"]].max()
    later = {"hours 1 to 24": 1, "clocks up to 24:00": 1, "interval ends": 1, "days from six": 6}
    assert found.segment.tolist() == SHORT.site.tolist()
    np.testing.assert_array_equal(found["at"], SHORT.ts + pd.Timedelta(hours=later.get(layout, 0)))
    np.testing.assert_allclose(found.v0, SHORT.eval(settings["x"] if "of a series" in layout else "x"))
    np.testing.assert_allclose(found.v1, SHORT.y)


@pytest.mark.parametrize("layout", ["series rows", "a row per day", "hours 1 to 24", "days from six"])
def test_readings_that_are_placed_otherwise_give_the_same_decisions(expected, layout):
    frame, settings = LAYOUTS[layout](READINGS)
    found = flrwatch.evaluate(frame, MONITOR | settings)
    found["window_end"] -= pd.Timedelta(hours=settings.get("starts_at", 0))
    assert_same(found, expected)


def test_a_frame_may_hold_its_time_in_the_index(expected):
    assert_same(flrwatch.evaluate(READINGS.set_index(["site", "ts"]), MONITOR), expected)


def test_one_slower_weather_station_serves_every_site(tmp_path):
    fine = pair(days=255, points=96)
    one = fine[fine.site == "steady"]
    loads = pd.concat([one, one.assign(site="moved", y=one.y * (1 + 2 * (one.ts >= "2023-06-01")))])
    one[one.ts.dt.minute == 0][["ts", "x"]].rename(columns={"ts": "when"}).to_csv(tmp_path / "weather.csv")
    x = {"value": "x", "source": {"file": "weather.csv"}, "time": "when"}
    folder = Folder(tmp_path, loads.drop(columns="x"), x=x)
    folder.run()
    latest = folder.sql("SELECT segment, n_curves, decision FROM latest_decisions ORDER BY 1")
    assert latest.to_numpy().tolist() == [["moved", 90, "deviation"], ["steady", 90, "equivalent"]]


def test_numbered_curves_in_rows_or_columns_agree():
    rows = READINGS.assign(batch="b" + TS.dt.day_of_year.astype(str), nm=400 + 5 * TS.dt.hour).sample(
        frac=1, random_state=0
    )
    monitor = {k: v for k, v in MONITOR.items() if k != "time"} | {"reference": {"from": 1, "to": 120}}
    long = flrwatch.evaluate(rows, monitor | {"curve": "batch", "position": "nm"})
    table, columns = wide(READINGS)
    assert_same(flrwatch.evaluate(table, monitor | {"x": columns["x"], "y": columns["y"]}), long)
    straight = {"terms": "none"}  # Numbered curves have no calendar to choose terms from.
    long = flrwatch.evaluate(rows, monitor | {"curve": "batch", "position": "nm"} | straight)
    np.testing.assert_allclose(
        long.estimate, flrwatch.evaluate(READINGS, MONITOR | straight).estimate, atol=0.03
    )


@needs_shared
def test_tecator_through_the_pipeline_is_near_the_unsmoothed_value(tmp_path):
    path = SHARED / "data/tecator.csv"
    folder = Folder(tmp_path, READINGS[:1])
    folder.define(
        source={"file": str(path)}, time=[], by=[], x={"columns": [850, 1050]}, y="Fat", reference="zero",
        window=215, components=4, distance="prediction", method="paper", tolerance=10,
    )  # fmt: skip
    folder.run()
    data = pd.read_csv(path)
    truth = relevant_test(data.iloc[:, 3:], data.Fat, 10, distance="prediction", method="paper", k=4)
    assert folder.sql("FROM decisions").estimate.tolist() == pytest.approx([truth.estimate], rel=0.002)


def test_days_of_23_and_25_hours_are_kept(tmp_path):
    zoned = TS.dt.tz_localize("Etc/GMT-1").dt.tz_convert("Europe/Berlin") + pd.Timedelta(days=60)
    for stamps in (zoned, zoned.astype(str), zoned.dt.tz_localize(None)):
        Folder(tmp_path, READINGS.assign(ts=stamps))
        found, _ = read(tmp_path, {"table": "readings"}, time="ts", timezone="Europe/Berlin")
        assert found["at"].tolist() == sorted(zoned.dt.tz_localize(None))
    monitor = MONITOR | {"timezone": "Europe/Berlin", "reference": "zero", "tolerance": 1, "every": 5}
    found = flrwatch.evaluate(READINGS.assign(ts=zoned), monitor)
    assert found.window_start.min() < pd.Timestamp("2023-03-26")
    assert found.window_end.max() > pd.Timestamp("2023-10-29")
    assert set(found.n_curves) == {90}


def store(folder, sql):
    with duckdb.connect(folder / "readings.duckdb") as con:
        con.execute(sql)


def test_a_gap_stays_a_gap_in_an_expression_unless_it_says_otherwise(tmp_path):
    store(
        tmp_path,
        "CREATE TABLE r AS SELECT '2024-01-01'::DATE + n::INT AS ts, "
        "[5, NULL, -200, 'nan'::DOUBLE][n] AS t FROM range(1, 5) AS s(n)",
    )
    x = ["greatest(18 - t, 0)", "CASE WHEN t < 18 THEN 1 ELSE 0 END"]
    found, _ = read(tmp_path, {"table": "r"}, time="ts", x=x, y="coalesce(t, 0)", missing=-200)
    np.testing.assert_array_equal(found[["v0", "v1"]], [[13, 1], *[[np.nan] * 2] * 3])
    np.testing.assert_array_equal(found.v2, [5, 0, 0, np.nan])


def test_a_row_on_which_an_expression_fails_is_a_counted_gap(tmp_path):
    store(
        tmp_path,
        "CREATE TABLE r AS SELECT '2024-01-01'::DATE + n::INT AS ts, n AS y FROM range(-1, 2) AS s(n)",
    )
    found, readings = read(tmp_path, {"table": "r"}, time="ts", x="y::UINT8")
    np.testing.assert_array_equal(found.v0, [np.nan, 0, 1])
    assert readings.counts == {"rows on which `y::UINT8` fails": 1}


def test_segments_that_would_be_spelt_alike_stay_apart(tmp_path):
    store(
        tmp_path,
        "CREATE TABLE r AS SELECT now() AS ts, 1 AS x, 1 AS y, * "
        "FROM (VALUES ('a/b', 'c'), ('a', 'b/c'), ('a', 'b')) AS t(p, q)",
    )
    assert read(tmp_path, {"table": "r"}, time="ts", by=["p", "q"])[0].segment.tolist() == [
        "a/b",
        r"a/b\/c",
        r"a\/b/c",
    ]


def test_times_before_1970_fall_in_their_own_day(tmp_path):
    store(tmp_path, "CREATE TABLE r AS SELECT TIMESTAMP '1969-12-31 06:00' AS ts, 1 AS x, 1 AS y")
    assert read(tmp_path, {"table": "r"}, time="ts")[0][["period", "position"]].to_numpy().tolist() == [
        [-1, 21600]
    ]


def test_many_monitors_of_one_table_each_get_their_own_rows(tmp_path):
    store(
        tmp_path,
        "CREATE TABLE r AS SELECT nullif(n % 12, 11) AS site, '2024-01-01'::TIMESTAMP + to_hours(n // 12) AS ts, "
        "n AS x, 1 AS y FROM range(2400) AS s(n)",
    )
    wheres = [f"site = {n}" for n in range(11)] + ["site IS NULL", "site IN (2, 9)", "site = 99"]
    with Sources(tmp_path, tmp_path / "readings.duckdb", tmp_path) as sources:
        for where, sites in zip(wheres, [*([n] for n in range(12)), [2, 9], []], strict=True):
            layout = Layout.model_validate(
                {"source": {"table": "r"}, "time": "ts", "x": "x", "y": "y", "where": where}
            )
            readings = sources.read(layout)
            found = sorted(sources.connection.sql(readings.sql).df().v0)
            assert found == [n for n in range(2400) if n % 12 in sites]
            assert readings.counts == {"rows that fail `where`": 2400 - len(found)}
