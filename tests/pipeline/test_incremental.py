"""Later runs do only new work, and end with the tables that a run from nothing gives."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import CHANGE_DAY, Folder, assert_same_tables, day, pair, site

from flrwatch.flows.monitor import run_monitors
from flrwatch.pipeline import batch, runner
from flrwatch.schemas.project import load
from flrwatch.store import state
from flrwatch.tasks import write

pytestmark = pytest.mark.usefixtures("without_report")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "kept", pair())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("original"), pair())
    assert folder.run().windows_computed == 22
    return folder


@pytest.fixture
def filled(original, tmp_path):
    """A folder whose history has been filled in."""
    return original.copy(tmp_path / "kept")


def from_nothing(folder, as_of=None):
    fresh = Folder(folder.path.with_name("fresh"), pair(days=2))
    for name in ("file", "database"):
        getattr(fresh, name).write_bytes(getattr(folder, name).read_bytes())
    fresh.run(as_of)
    return fresh.tables()


def states(folder):
    """When each step's state was last saved."""
    return {path.name: path.stat().st_mtime_ns for path in folder.path.glob("*.flrwatch/cache/batch-*/*")}


def test_first_run_fills_in_history(filled):
    rows = filled.sql("FROM decisions WHERE segment = 'steady' ORDER BY window_end")
    assert rows.window_start.tolist() == [day(120 + 15 * n) for n in range(11)]
    assert rows.window_end.tolist() == [day(209 + 15 * n) for n in range(11)]
    assert set(rows.decision) == {"equivalent"}
    assert filled.sql("SELECT decision FROM latest_decisions ORDER BY segment").decision.tolist() == [
        "deviation",
        "equivalent",
    ]
    assert len(filled.sql("FROM distances")) == 66
    (incident,) = filled.sql("FROM incidents").itertuples()
    assert (incident.segment, pd.isna(incident.resolved)) == ("moved", True)
    assert abs(incident.change_date - day(CHANGE_DAY)).days <= 3


def test_second_run_computes_nothing(filled):
    before = states(filled)
    assert filled.run().windows_computed == 0
    assert states(filled) == before
    assert filled.sql("SELECT windows_computed AS n FROM runs ORDER BY started_at").n.tolist() == [22, 0]


def test_a_correction_revises_only_the_windows_that_hold_it(filled):
    old = filled.sql("FROM decisions")
    filled.edit(f"UPDATE readings SET y = y + 1 WHERE site = 'steady' AND ts::DATE = '{day(140)}'")
    run = filled.run()
    assert run.windows_computed == 2
    kept = filled.sql("FROM superseded_decisions ORDER BY window_end")
    holding = old[(old.segment == "steady") & (old.window_start <= day(140))].sort_values("window_end")
    assert kept.estimate.tolist() == holding.estimate.tolist()
    assert set(kept.superseded_by) == {run.run_id}
    assert_same_tables(filled.tables(), from_nothing(filled))


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE readings SET x = x * 1.5 WHERE ts::DATE = '2023-02-01'",
        "INSERT INTO readings SELECT 'late', ts, x, y FROM readings WHERE site = 'steady'",
        "UPDATE readings SET x = y, y = x WHERE ts = '2023-09-09 09:00'",
    ],
)
def test_any_edit_gives_the_tables_of_a_run_from_nothing(filled, edit):
    filled.edit(edit)
    filled.run()
    assert_same_tables(filled.tables(), from_nothing(filled))


@pytest.mark.parametrize(
    "monitor",
    [
        {},
        {"reference": "zero", "tolerance": 0.5},
        {"reference": {"lag": 120}},
        {"x": ["x", {"value": "y", "lag": 1}]},
    ],
    ids=["period", "zero", "lag", "lagged-y"],
)
def test_running_as_readings_arrive_equals_one_run_and_never_revises(tmp_path, monitor):
    readings = pair().sample(frac=0.97, random_state=0)
    folder = Folder(tmp_path / "kept", readings, **monitor)
    for today in (30, 125, 210, 211, 290, 360):
        folder.store(readings[readings.ts < day(today) + pd.Timedelta(hours=5)])
        folder.run(day(today) + pd.Timedelta(hours=5))
    assert folder.sql("FROM superseded_decisions").empty
    assert_same_tables(folder.tables(), from_nothing(folder, day(360)))


@pytest.mark.parametrize("monitor", [{}, {"y": {"value": "y", "reduce": "sum"}}], ids=["curves", "sums"])
def test_new_curves_that_are_made_together_are_those_made_one_segment_at_a_time(tmp_path, monitor):
    sites = [site(f"s{n}", seed=n, days=140, points=48 if n % 3 == 0 else 24) for n in range(12)]
    for n, each in enumerate(sites):
        each[["x", "y"]] = each[["x", "y"]] * (n + 1) + 10 * n
    late = sites[1].ts >= day(133)
    sites[1].loc[late, "ts"] += pd.Timedelta(minutes=7)
    sites[2] = sites[2][~late | (sites[2].ts.dt.hour % 2 == 0)]
    sites[4].loc[sites[4].index % 50 == 0, "x"] = 1e4
    sites[5].loc[late, "x"] = 3.0
    sites[7].loc[late & (sites[7].ts.dt.hour == 5), "x"] = 1e4
    sites[8].loc[late & (sites[8].ts.dt.hour < 9), "y"] = np.nan
    sites[10] = pd.concat([sites[10], sites[10][late].assign(y=0.0)])
    readings = pd.concat(sites).sample(frac=0.97, random_state=0)
    alone, together = (Folder(tmp_path / name, readings, **monitor) for name in ("alone", "together"))
    together.run(day(130))
    found = []
    for folder in (alone, together):
        folder.run(day(140))
        found.append(folder.tables())
    assert len(found[0]["periods"]) > 200
    assert_same_tables(*found)


def test_computing_everything_again_revises_nothing(tmp_path):
    folder = Folder(tmp_path, pair(days=500), every=1)
    for today in (210, 211, 400, 499):
        folder.run(day(today))
    shutil.rmtree(tmp_path / "results.duckdb.flrwatch/cache")
    assert folder.run().windows_computed == 2
    assert folder.sql("FROM superseded_distances").empty


def test_a_period_in_progress_is_not_used(folder):
    folder.run(day(209) + pd.Timedelta(hours=23.9))
    assert folder.sql("FROM decisions").empty
    assert folder.run(day(210)).windows_computed == 2


def test_an_earlier_as_of_withdraws_nothing(filled):
    assert filled.run(day(220)).windows_computed == 0
    assert len(filled.sql("FROM decisions")) == 22


def test_a_new_segment_leaves_the_others_decisions_alone(filled):
    filled.store(pd.concat([pair(), site("third", seed=5)]))
    assert filled.run().windows_computed == 11
    rows = filled.sql("FROM decisions")
    pd.testing.assert_series_equal(rows.p_alarm_fleet, (3 * rows.p_alarm).clip(upper=1), check_names=False)


def test_a_new_tolerance_is_a_new_version_that_reuses_curves_and_estimates(filled):
    old = filled.sql("SELECT * EXCLUDE (run_id) FROM decisions ORDER BY ALL")
    filled.define(tolerance="500%")
    before = states(filled)
    assert filled.run().windows_computed == 22
    assert {name for name, saved in states(filled).items() if before.get(name) == saved} >= {
        "smooth",
        "estimate",
    }
    assert filled.sql("SELECT DISTINCT version, decision FROM decisions").to_numpy().tolist() == [
        [2, "equivalent"]
    ]
    kept = filled.sql("SELECT * EXCLUDE (run_id, superseded_by) FROM superseded_decisions ORDER BY ALL")
    pd.testing.assert_frame_equal(kept, old)
    assert len(filled.sql("FROM superseded_incidents WHERE version = 1")) == 1
    assert filled.sql("SELECT is_current FROM monitors ORDER BY version").is_current.tolist() == [False, True]


@pytest.mark.parametrize("processes", [False, True])
def test_batches_do_not_change_results(tmp_path, monkeypatch, processes):
    readings = pd.concat([site(f"s{n}", 2.0 * (n % 3 == 0), seed=n, days=260) for n in range(7)])
    folder = Folder(tmp_path / "kept", readings)
    whole = from_nothing(folder)
    monkeypatch.setattr(batch, "BATCH_SIZE", 20_000)
    if processes:
        monkeypatch.setattr(runner, "CURVES_FOR_PROCESSES", 0)
    assert len(folder.run().ingest_results[0].batches) > 2
    assert_same_tables(folder.tables(), whole)


def test_rows_that_are_written_a_batch_at_a_time_are_the_same(tmp_path, monkeypatch):
    folder = Folder(tmp_path / "kept", pd.concat([site(f"s{n}", seed=n, days=260) for n in range(5)]))
    with monkeypatch.context() as patch:
        patch.setattr(batch, "BATCH_SIZE", 20_000)
        patch.setattr(write, "ROWS_AT_ONCE", 0)
        assert len(folder.run(day(230)).batches) > 2
        folder.edit(f"UPDATE readings SET y = y + 1 WHERE site = 's3' AND ts::DATE = '{day(125)}'")
        assert folder.run().windows_computed == 5 * 2 + 1
    fresh = from_nothing(folder)
    assert_same_tables(folder.tables(), fresh)


@pytest.mark.parametrize(
    ("step", "suffix"), [("validate", ""), ("smooth", ".*.base"), ("test", ""), ("law", ".*.base")]
)
def test_damaged_state_is_computed_again(folder, original, step, suffix):
    folder.run(day(300))
    (path,) = folder.path.glob(f"*.flrwatch/cache/*/{step}{suffix}")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)
    assert state.load(path.with_name(step)) is None
    folder.run()
    assert state.load(path.with_name(step)) is not None
    assert_same_tables(folder.tables(), original.tables())


def test_workers_that_cannot_start_fail_every_monitor_on_record(folder):
    class Unstaffed(runner.Runner):
        def workers(self, batches):
            raise OSError("no workers")

    project = load(folder.file)
    assert run_monitors(project, project.monitors, runner=Unstaffed()).failures == {"m": "no workers"}
    assert folder.sql("FROM health").state.tolist() == ["failed"]


def test_the_cache_keeps_to_its_limit(folder):
    for today in (250, 300, 360):
        folder.run(day(today))
    assert len(list(folder.path.glob("*.flrwatch/cache/batch-*/smooth*"))) == 2
    folder.define(top={"cache_mb": 0})
    folder.run()
    assert not list(folder.path.glob("*.flrwatch/cache/*"))
    assert folder.run().windows_computed == 0
