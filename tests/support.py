"""Simulated readings, and a folder in which to run monitors on them."""

import copy
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml

import flrcore
from flrwatch.flows.monitor import run_monitors
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.project import load, parse
from flrwatch.sources import Sources

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the public data sets are not beside the repository"
)

TOKEN = "s3cr3t-t0ken"
START = pd.Timestamp("2023-01-01")
CHANGE_DAY = 200
MONITOR = {
    "name": "m",
    "source": {"table": "readings"},
    "time": "ts",
    "by": ["site"],
    "x": "x",
    "y": "y",
    "reference": {"from": "2023-01-01", "to": "2023-04-30"},
    "window": 90,
    "every": 15,
    "tolerance": "40%",
}
COMPARED = (
    "decisions",
    "distances",
    "incidents",
    "excluded_curves",
    "segments",
    "explanations",
    "sequential_paths",
    "periods",
    "noisy_stretches",
)


def day(number):
    return START + pd.Timedelta(days=number)


def site(name, change=0.0, days=360, points=24, seed=0, until=None, **options):
    """One site's readings. Its slope moves by `change`, in prediction distance, from CHANGE_DAY to `until`."""
    data = flrcore.simulate(days, points, noise=0.3, seed=seed, **options)
    moved = flrcore.simulate(days, points, noise=0.3, seed=seed, change=change, **options)
    during = (np.arange(days) >= CHANGE_DAY) & (np.arange(days) < (until or days))
    stamps = pd.date_range(START, periods=days * points, freq=pd.Timedelta(days=1) / points)
    y = np.where(during[:, None], moved.y, data.y)
    return pd.DataFrame({"site": name, "ts": stamps, "x": data.x.ravel(), "y": y.ravel()})


def pair(**options):
    """The site `moved`, whose slope changes by far more than the tolerance, and the site `steady`."""
    return pd.concat(
        [site("moved", 2.0, seed=1, **options), site("steady", seed=2, **options)], ignore_index=True
    )


def flrwatch(*arguments, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "flrwatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


class Folder:
    """A source database, a monitor file and their results."""

    def __init__(self, path, readings, **changes):
        path.mkdir(exist_ok=True)
        self._place(path)
        self.store(readings)
        self.define(**changes)

    def _place(self, path):
        self.path = path
        self.file, self.database, self.results = (
            path / name for name in ("monitors.yaml", "readings.duckdb", "results.duckdb")
        )

    def copy(self, path):
        """A copy of the folder, which is far quicker than another first run."""
        other = copy.copy(self)
        other._place(shutil.copytree(self.path, path))
        return other

    def store(self, readings, table="readings"):
        with duckdb.connect(self.database) as con:
            con.register("frame", readings)
            con.execute(f"CREATE OR REPLACE TABLE {table} AS FROM frame")

    def edit(self, sql):
        with duckdb.connect(self.database) as con:
            con.execute(sql)

    def define(self, top=None, others=(), **changes):
        """Write the monitor file: MONITOR with `changes`, any `others`, and top-level keys."""
        monitors = [MONITOR | changes, *(MONITOR | other for other in others)]
        self.file.write_text(
            yaml.safe_dump({"database": self.database.name, "monitors": monitors, **(top or {})})
        )

    def run(self, as_of=None, **options):
        project = load(self.file)
        run = run_monitors(project, project.monitors, as_of and datetime.fromisoformat(str(as_of)), **options)
        assert not run.failures, run.failures
        return run

    def sql(self, text):
        return query(self.results, text)

    def tables(self):
        """What must not depend on how many runs it took to get there."""
        # An incident keeps the id that it was first given, although a correction moves its dates.
        columns = "COLUMNS(lambda name: name NOT IN ('run_id', 'version', 'incident_id', 'event_id'))"
        with duckdb.connect(self.results, read_only=True) as con:
            return {name: con.execute(f"SELECT {columns} FROM {name} ORDER BY ALL").df() for name in COMPARED}


def assert_same_tables(left, right):
    for name in left:
        pd.testing.assert_frame_equal(left[name], right[name], rtol=1e-6, atol=1e-6, obj=name)


def read(folder, source, since=None, database="readings.duckdb", **layout):
    """What a layout makes of a source: a frame of segment, local time and values, with counts and notes."""
    layout = parse(Layout, {"source": source, "x": "x", "y": "y"} | layout, "layout")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Sources(folder, database, Path(scratch)) as sources,
    ):
        readings = sources.read(layout, since)
        with sources.explained():
            rows = sources.connection.sql(readings.sql).df()
    if layout.timed:
        rows["at"] = layout.calendar.starts(rows.period) + pd.to_timedelta(rows.position.round(3), unit="s")
    return rows.sort_values(["segment", "period", "position"], ignore_index=True), readings


def wait_for(condition, seconds=240, pause=0.3):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


def query(path, sql):
    with duckdb.connect(path, read_only=True) as con:
        return con.execute(sql).df()
