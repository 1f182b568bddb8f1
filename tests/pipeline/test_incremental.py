"""Later runs do only new work, and end with the tables that a run from nothing gives."""

import numpy as np
import pandas as pd
import pytest
from support import CHANGE_DAY, Folder, assert_same_tables, day, pair, query, site

from flrcore.curves.preprocessing import Preprocessing
from flrwatch.flows.monitor import run_monitors
from flrwatch.pipeline import cores, writing
from flrwatch.pipeline.ingesting import intake
from flrwatch.pipeline.runner import Runner
from flrwatch.pipeline.segment import sheets
from flrwatch.pipeline.segment.making import Making
from flrwatch.schemas.project import load
from flrwatch.tasks import estimate
from flrwatch.tasks.smooth import smooth


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "kept", pair())


def from_nothing(folder, as_of=None):
    fresh = Folder(folder.path.with_name("fresh"), pair(days=2))
    for name in ("file", "database"):
        getattr(fresh, name).write_bytes(getattr(folder, name).read_bytes())
    fresh.run(as_of)
    return fresh.tables()


@pytest.fixture
def work(monkeypatch):
    """Counts the curves smoothed and the windows measured, while leaving both to happen."""
    done = {"curves": 0, "windows": 0}
    fill, measure = Preprocessing.filled, estimate._measure

    def counting_fill(self, values):
        done["curves"] += len(values)
        return fill(self, values)

    def counting_measure(batch, curves, models, windows, ids):
        done["windows"] += len(windows)
        return measure(batch, curves, models, windows, ids)

    monkeypatch.setattr(Preprocessing, "filled", counting_fill)
    monkeypatch.setattr(estimate, "_measure", counting_measure)
    return done


def test_first_run_fills_in_history(folder):
    assert folder.run().windows_computed == 22
    rows = folder.sql("FROM decisions WHERE segment = 'steady' ORDER BY window_end")
    assert rows.window_start.tolist() == [day(120 + 15 * n) for n in range(11)]
    assert rows.window_end.tolist() == [day(209 + 15 * n) for n in range(11)]
    assert set(rows.decision) == {"equivalent"}
    assert folder.sql("SELECT decision FROM latest_decisions ORDER BY segment").decision.tolist() == [
        "deviation",
        "equivalent",
    ]
    assert len(folder.sql("FROM distances")) == 66
    (incident,) = folder.sql("FROM incidents").itertuples()
    assert (incident.segment, pd.isna(incident.resolved)) == ("moved", True)
    assert abs(incident.change_date - day(CHANGE_DAY)).days <= 3


def test_second_run_computes_nothing(folder, work):
    folder.run()
    before = dict(work)
    assert folder.run().windows_computed == 0
    assert work == before
    assert folder.sql("SELECT windows_computed AS n FROM runs ORDER BY started_at").n.tolist() == [22, 0]


def test_a_correction_recomputes_only_the_windows_that_hold_it(folder, work):
    folder.run()
    old = folder.sql("FROM decisions")
    folder.edit(f"UPDATE readings SET y = y + 1 WHERE site = 'steady' AND ts::DATE = '{day(140)}'")
    work.update(curves=0, windows=0)
    run = folder.run()
    assert (run.windows_computed, work) == (2, {"curves": 2, "windows": 2})
    kept = folder.sql("FROM superseded_decisions ORDER BY window_end")
    holding = old[(old.segment == "steady") & (old.window_start <= day(140))].sort_values("window_end")
    assert kept.estimate.tolist() == holding.estimate.tolist()
    assert set(kept.superseded_by) == {run.run_id}
    assert_same_tables(folder.tables(), from_nothing(folder))


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE readings SET x = x * 1.5 WHERE ts::DATE = '2023-02-01'",
        "INSERT INTO readings SELECT 'late', ts, x, y FROM readings WHERE site = 'steady'",
        "UPDATE readings SET x = y, y = x WHERE ts = '2023-09-09 09:00'",
    ],
)
def test_any_edit_gives_the_tables_of_a_run_from_nothing(folder, edit):
    folder.run()
    folder.edit(edit)
    folder.run()
    assert_same_tables(folder.tables(), from_nothing(folder))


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
def test_new_curves_that_are_made_together_are_those_made_one_segment_at_a_time(
    tmp_path, monkeypatch, monitor
):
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
    folder = Folder(tmp_path, pd.concat(sites).sample(frac=0.97, random_state=0), **monitor)
    made, curves, found = [], Making.curves, []
    monkeypatch.setattr(Making, "curves", lambda self, *args: made.append(1) or curves(self, *args))
    for most in (0, sheets.MOST_STACKED):
        monkeypatch.setattr(sheets, "MOST_STACKED", most)
        folder.run(day(130), purpose=f"up-to-{most}")
        made.clear()
        run = folder.run(day(140), purpose=f"up-to-{most}")
        cells = run.value(smooth).of(run.batches[0]).cells
        found.append((len(made), np.c_[cells.x, cells.flaw, cells.culprit, cells.counts], cells.y.values))
    (one_by_one, *expected), (together, *stacked) = found
    # One sheet for each rate of reading, and one for each of the two sites that left their grids.
    assert (one_by_one, together) == (12, 4)
    for left, right in zip(stacked, expected, strict=True):
        np.testing.assert_allclose(left, right, atol=1e-9)


def test_a_period_in_progress_is_not_used(folder):
    folder.run(day(209) + pd.Timedelta(hours=23.9))
    assert folder.sql("FROM decisions").empty
    assert folder.run(day(210)).windows_computed == 2


def test_an_earlier_as_of_withdraws_nothing(folder):
    folder.run()
    assert folder.run(day(220)).windows_computed == 0
    assert len(folder.sql("FROM decisions")) == 22


def test_a_new_segment_leaves_the_others_decisions_alone(folder):
    folder.run()
    folder.store(pd.concat([pair(), site("third", seed=5)]))
    assert folder.run().windows_computed == 11
    rows = folder.sql("FROM decisions")
    pd.testing.assert_series_equal(rows.p_alarm_fleet, (3 * rows.p_alarm).clip(upper=1), check_names=False)


def test_a_new_tolerance_is_a_new_version_that_reuses_curves_and_estimates(folder, work):
    folder.run()
    old = folder.sql("SELECT * EXCLUDE (run_id) FROM decisions ORDER BY ALL")
    folder.define(tolerance="500%")
    work.update(curves=0, windows=0)
    assert folder.run().windows_computed == 22
    assert work == {"curves": 0, "windows": 0}
    assert folder.sql("SELECT DISTINCT version, decision FROM decisions").to_numpy().tolist() == [
        [2, "equivalent"]
    ]
    kept = folder.sql("SELECT * EXCLUDE (run_id, superseded_by) FROM superseded_decisions ORDER BY ALL")
    pd.testing.assert_frame_equal(kept, old)
    assert len(folder.sql("FROM superseded_incidents WHERE version = 1")) == 1
    assert folder.sql("SELECT is_current FROM monitors ORDER BY version").is_current.tolist() == [False, True]


@pytest.mark.parametrize("processes", [False, True])
def test_batches_do_not_change_results(tmp_path, monkeypatch, processes):
    readings = pd.concat([site(f"s{n}", 2.0 * (n % 3 == 0), seed=n, days=260) for n in range(7)])
    folder = Folder(tmp_path / "kept", readings)
    whole = from_nothing(folder)
    monkeypatch.setattr(intake, "BATCH_SIZE", 20_000)
    if processes:
        monkeypatch.setattr(cores, "CELLS_FOR_PROCESSES", 0)
    assert len(folder.run().intakes[0].batches) > 2
    assert_same_tables(folder.tables(), whole)


def test_rows_that_are_written_a_batch_at_a_time_are_the_same(tmp_path, monkeypatch):
    folder = Folder(tmp_path / "kept", pd.concat([site(f"s{n}", seed=n, days=260) for n in range(5)]))
    with monkeypatch.context() as patch:
        patch.setattr(intake, "BATCH_SIZE", 20_000)
        patch.setattr(writing, "BYTES_AT_ONCE", 0)
        assert len(folder.run(day(230)).batches) > 2
        folder.edit(f"UPDATE readings SET y = y + 1 WHERE site = 's3' AND ts::DATE = '{day(125)}'")
        assert folder.run().windows_computed == 5 * 2 + 1
    fresh = from_nothing(folder)
    assert_same_tables(folder.tables(), fresh)
    periods = "SELECT * EXCLUDE (run_id) FROM periods ORDER BY ALL"
    pd.testing.assert_frame_equal(folder.sql(periods), query(tmp_path / "fresh/results.duckdb", periods))


def test_damage_to_rows_that_are_shared_with_an_earlier_run_is_repaired(folder):
    for today in (340, 341):
        folder.run(day(today))
    (base,) = folder.path.glob("*.flrwatch/cache/smooth-*/*.base")
    content = bytearray(base.read_bytes())
    content[len(content) // 2] ^= 0x40
    base.write_bytes(content)
    folder.run()
    assert_same_tables(folder.tables(), from_nothing(folder))


@pytest.mark.parametrize("step", ["validate", "smooth", "estimate", "test", "explain", "looks"])
def test_a_damaged_cache_entry_is_recomputed(folder, step):
    folder.run(day(300))
    (entry,) = folder.path.glob(f"*.flrwatch/cache/{step}-*/*.npz")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 0x40
    entry.write_bytes(content)
    folder.run()
    assert_same_tables(folder.tables(), from_nothing(folder))


def test_workers_that_cannot_start_fail_every_monitor_on_record(folder):
    class Unstaffed(Runner):
        def workers(self):
            raise OSError("no workers")

    project = load(folder.file)
    assert run_monitors(project, project.monitors, runner=Unstaffed()).failures == {"m": "no workers"}
    assert folder.sql("FROM health").state.tolist() == ["failed"]


def test_the_cache_keeps_to_its_limit(folder):
    for today in (250, 300, 360):
        folder.run(day(today))
    assert len(list(folder.path.glob("*.flrwatch/cache/smooth-*/*.npz"))) == 1
    folder.define(top={"cache_mb": 0})
    folder.run()
    assert not list(folder.path.glob("*.flrwatch/cache/*"))
    assert folder.run().windows_computed == 0
