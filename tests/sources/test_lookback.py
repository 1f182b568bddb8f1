"""Reading only the recent periods gives exactly the recent part of reading them all."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import read

from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.sources import Sources

SINCE = (pd.Timestamp("2024-03-20") - pd.Timestamp("1970-01-01")).days


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("lookback")
    stamps = pd.date_range("2024-01-01", "2024-04-10", freq="h", tz="UTC")
    rows = pd.DataFrame({"ts": stamps, "x": np.arange(len(stamps)), "y": -np.arange(len(stamps))})
    rows = rows.assign(day=stamps.date, hour=stamps.hour, epoch=stamps.as_unit("s").astype(int))
    rows.to_csv(path / "readings.csv", index=False)
    with duckdb.connect(path / "readings.duckdb") as con:
        con.execute(
            "CREATE TABLE readings AS FROM rows; COPY readings TO ?", [str(path / "readings.parquet")]
        )
        con.execute(
            "CREATE TABLE long AS SELECT ts, 'y' AS name, y AS value FROM readings "
            "UNION ALL SELECT ts, 'x', x FROM readings WHERE ts < '2024-02-01'"
        )
    return path


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        ({"table": "readings"}, {"time": "ts", "timezone": "Pacific/Kiritimati"}),
        ({"table": "readings"}, {"time": ["day", "hour"], "x": {"value": "x", "lag": 9}}),
        ({"table": "readings"}, {"time": "epoch", "timezone": "America/Los_Angeles"}),
        ({"query": "FROM readings"}, {"time": "ts + INTERVAL 5 DAY"}),
        ({"file": "readings.parquet"}, {"time": "ts"}),
        ({"file": "readings.csv"}, {"time": "ts", "stamps": "end"}),
        ({"table": "long"}, {"time": "ts", "series": {"name": "name", "value": "value"}}),
    ],
)
def test_the_recent_periods_are_those_of_a_whole_read(stored, source, layout):
    whole, everything = read(stored, source, **layout)
    recent, some = read(stored, source, SINCE, **layout)
    assert recent.period.min() == SINCE
    pd.testing.assert_frame_equal(recent, whole[whole.period >= SINCE].reset_index(drop=True))
    assert some.newest == everything.newest


def test_lookback_makes_no_new_version():
    settings = {"time": "ts", "x": "x", "y": "y", "reference": {"first": 60}, "window": 30, "tolerance": 1}
    plain, recent = (Monitor(source={"table": "t"} | more, **settings) for more in ({}, {"lookback": 7}))
    assert recent.source.lookback == 7
    assert (plain.definition(), plain.source) == (recent.definition(), recent.source)


def test_the_readings_that_fail_a_condition_can_be_listed(stored):
    layout = {"source": {"table": "readings"}, "time": "ts", "where": "y <> -2000"}
    layout |= {"x": {"value": "x", "where": "x NOT IN (5, 2001)"}, "y": "y"}
    with Sources(stored, "readings.duckdb", stored) as sources:
        readings = sources.read(Layout(**layout), SINCE)
        rejected = sources.connection.sql(f"SELECT v0, v1 FROM ({readings.rejected}) ORDER BY 1").fetchall()
    assert rejected == [(2000, -2000), (2001, None)]
    assert readings.filters_values
