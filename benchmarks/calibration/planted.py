"""Faults planted in real series, through the whole pipeline; and what `plan` promised of those series.

Run `python -m benchmarks.calibration.planted FOLDER`, where FOLDER holds the public data of docs/statistics/alarm.md.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import yaml

from benchmarks.calibration.tables import table
from flrwatch.commands.plan import plan
from flrwatch.flows.monitor import run_monitors
from flrwatch.schemas.project import load

STARTS, FOLLOWED = 12, 180
Fault = Callable[[pd.Series, pd.Series, float], pd.Series]
"""Y with the fault, from Y, the whole days since the fault began, and the tolerance with a sign."""
FAULTS: dict[str, Fault] = {
    "offset of 2 tolerances": lambda y, age, unit: y + 2 * unit,
    "offset of 4": lambda y, age, unit: y + 4 * unit,
    "offset of 8 for 10 days": lambda y, age, unit: y + 8 * unit * (age < 10),
    "gain of 1.5": lambda y, age, unit: 1.5 * y,
    "drift of 1 tolerance in 15 days": lambda y, age, unit: y + unit * (age + 1) / 15,
}


def _series(folder: Path) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    x, y = (pd.read_csv(folder / f"beijing_{name}.csv") for name in ("Dongsi", "Guanyuan"))
    stamps = pd.to_datetime(x[["year", "month", "day", "hour"]])
    settings = {"reference": {"from": "2013-03-01", "to": "2014-02-28"}, "tolerance": "25%"}
    yield "Beijing", pd.DataFrame({"ts": stamps, "x": x["PM2.5"], "y": y["PM2.5"]}), settings
    rows = pd.read_csv(folder / "vic_elec.csv", parse_dates=["Time_local"])
    settings = {"reference": {"from": "2012-01-01", "to": "2012-12-31"}, "tolerance": "5% of mean"}
    readings = pd.DataFrame({"ts": rows.Time_local, "x": rows.Temperature, "y": rows.Demand})
    yield "Victoria", readings, settings | {"holidays": "AU-VIC"}


def run_fleet(folder: Path, readings: pd.DataFrame, settings: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Monitor readings of site, ts, x and y in a new folder, and give three of the result tables."""
    folder.mkdir()
    with duckdb.connect(folder / "readings.duckdb") as con:
        con.from_df(readings).create("readings")
    monitor = {"name": "m", "source": {"table": "readings"}, "time": "ts", "by": ["site"], "x": "x", "y": "y"}
    monitors = [monitor | {"window": 90, "every": 7} | settings]
    (folder / "monitors.yaml").write_text(
        yaml.safe_dump({"database": "readings.duckdb", "monitors": monitors})
    )
    project = load(folder / "monitors.yaml")
    if failures := run_monitors(project, project.monitors).failures:
        raise RuntimeError(failures)
    with duckdb.connect(project.results_path, read_only=True) as con:
        return {name: con.table(name).df() for name in ("decisions", "incidents", "periods")}


def _row(fault: str, starts: pd.DatetimeIndex, incidents: pd.DataFrame, tolerance: float) -> list[str]:
    """An offset is a placebo, whose true gap is known."""
    rows = []
    for number, start in enumerate(starts):
        own = incidents[(incidents.segment == f"{fault} {number}") & (incidents.opened >= start)]
        first = own.sort_values("opened").reset_index(drop=True).reindex([0]).iloc[0]
        truth = FAULTS[fault](pd.Series([0.0]), pd.Series([0]), (-1) ** number * tolerance)[0]
        delay = (first.opened - start).days + 1 if len(own) else np.inf
        dated = len(own) > 0 and first.change_earliest <= start <= first.change_latest
        width = (first.gap_upper - first.gap_lower) / 2 / tolerance
        rows.append([delay, len(own) == 1, dated, first.gap_lower <= truth <= first.gap_upper, width])
    delays, once, covered, held, widths = np.array(rows, float).T
    placebo = f"{held.sum():.0f}, ± {np.nanmedian(widths):.1f}" if fault.startswith("offset") else ""
    days = f"{np.median(delays):.0f} ({delays.min():.0f} to {delays.max():.0f})"
    return [days, f"{once.sum():.0f}", f"{covered.sum():.0f}", placebo]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration.planted", description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = []
    for name, readings, settings in _series(parser.parse_args().folder):
        with tempfile.TemporaryDirectory() as scratch:
            clean = run_fleet(Path(scratch, "clean"), readings.assign(site=name), settings)
            plan(Path(scratch, "clean", "monitors.yaml"), [], None)
            share, tolerance = (
                (clean["decisions"].decision == "equivalent").mean(),
                clean["decisions"].tolerance.max(),
            )
            print(
                f"{name} as it is: {len(clean['incidents'])} incidents, {share:.0%} of windows equivalent.\n"
            )
            first = pd.Timestamp(settings["reference"]["to"]) + pd.Timedelta(days=30)
            starts = pd.date_range(first, readings.ts.max() - pd.Timedelta(days=FOLLOWED), STARTS).normalize()
            sites = []
            for number, start in enumerate(starts):
                age, unit = (readings.ts - start).dt.days, (-1) ** number * tolerance
                for fault, apply in FAULTS.items():
                    y = readings.y.where(age < 0, apply(readings.y, age, unit))
                    sites.append(readings.assign(site=f"{fault} {number}", y=y)[age < FOLLOWED])
            found = run_fleet(Path(scratch, "planted"), pd.concat(sites), settings)
        rows += [[name, fault, *_row(fault, starts, found["incidents"], tolerance)] for fault in FAULTS]
    print(table(["Series", "Fault", "Opened on day", "One incident", "Onset covered", "Gap covered"], rows))


if __name__ == "__main__":
    main()
