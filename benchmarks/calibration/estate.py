"""Faults planted in the buildings of a real estate, through the whole pipeline, beside a plain CUSUM.

Run `python -m benchmarks.calibration.estate FILE`, where FILE is a Parquet file of hourly readings from 2018 on, with
the columns `ts` and `temperature` and one for each building. docs/statistics/alarm.md names the public data.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.calibration.planted import run_fleet
from benchmarks.calibration.tables import table
from flrcore.arrays import Floats

FOLLOWED, DAY = 21, pd.Timedelta(days=1)
SETTINGS = {"reference": {"from": "2018-01-01", "to": "2018-12-31"}, "holidays": "GB-ENG"}
# Each fault has its true kind. It gives Y from Y, its mean in the reference, and the days since the fault began.
FAULTS: dict[str, tuple[str, Callable[[pd.DataFrame], pd.Series]]] = {
    "40% of the mean more": ("level", lambda r: r.y + 0.4 * r.usual * (r.age >= 0)),
    "40% less": ("level", lambda r: r.y * (1 - 0.4 * (r.age >= 0))),
    "70% more from 22:00 to 06:00": (
        "hours",
        lambda r: r.y + 0.7 * r.usual * (r.age >= 0) * ((r.ts.dt.hour + 2) % 24 < 8),
    ),
    "75% more at weekends": (
        "days",
        lambda r: r.y + 0.75 * r.usual * (r.age >= 0) * (r.ts.dt.day_of_week > 4),
    ),
    "40% more, eight weeks after the same": (
        "level",
        lambda r: r.y + 0.4 * r.usual * (1 * (r.age >= -56) + (r.age >= 0)),
    ),
}


def _cusum(periods: pd.DataFrame, tolerance: float) -> pd.Series:
    """Return the days on which Page's two-sided CUSUM of the daily gap alarms. It is armed again once back at 0."""
    gaps: Floats = ((periods.observed - periods.expected) / tolerance).to_numpy()
    deviation = float((periods.upper - periods.lower).median()) / tolerance / 3.92
    sums, armed, alarms = np.zeros(2), np.ones(2, bool), np.zeros(len(gaps), bool)
    for row, gap in enumerate(gaps):
        sums = (sums + np.array([gap, -gap]) - max(1, deviation / 2)).clip(0, 8 * deviation)
        alarms[row] = (armed & (sums > 5 * deviation)).any()
        armed = (sums == 0) | (armed & (sums <= 5 * deviation))
    return periods.period_start[alarms]


def _delay(alarms: pd.Series, untouched: pd.Series, start: pd.Timestamp) -> float:
    """Return the day of the first alarm that the untouched building does not raise too, or inf."""
    new = alarms[(alarms >= start) & ~alarms.isin(untouched)]
    return float((new.min() - start).days + 1) if len(new) else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration.estate", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--seed", type=int, default=0, help="draws the day on which each building's faults begin"
    )
    options = parser.parse_args()
    wide = duckdb.execute("FROM read_parquet(?) WHERE year(ts) < 2020", [str(options.file)]).df()
    names, random = wide.columns.drop(["ts", "temperature"]), np.random.default_rng(options.seed)
    starts = {name: pd.Timestamp("2019-03-01") + int(random.integers(260)) * DAY for name in names}
    sites = []
    for name, start in starts.items():
        own = pd.DataFrame({"site": name, "ts": wide.ts, "x": wide.temperature, "y": wide[name]})
        known = own.assign(usual=own.y[own.ts.dt.year == 2018].mean(), age=(own.ts - start).dt.days)
        sites += [
            own,
            *(
                own.assign(site=f"{name} {n}", y=apply(known))[known.age < FOLLOWED]
                for n, (_, apply) in FAULTS.items()
            ),
        ]
    with tempfile.TemporaryDirectory() as scratch:
        found = run_fleet(Path(scratch, "estate"), pd.concat(sites), SETTINGS | {"tolerance": "10% of mean"})
    incidents, tolerances = found["incidents"], found["decisions"].groupby("segment").tolerance.max()
    incidents, periods = incidents[incidents.estimate.notna()], found["periods"].query("fault.isna()")
    cusums = {
        str(site): _cusum(own.sort_values("period_start"), tolerances[str(site).split()[0]])
        for site, own in periods.groupby("segment")
    }

    rows = []
    for fault, (kind, _) in FAULTS.items():
        scores = []
        for name, start in starts.items():
            own, untouched = (incidents[incidents.segment == site] for site in (f"{name} {fault}", name))
            delay, last = (
                _delay(own.opened, untouched.opened, start),
                own[own.opened >= start].sort_values("opened")[-1:],
            )
            dated = (last.change_earliest <= start + DAY) & (last.change_latest >= start - DAY)
            scores.append(
                [
                    delay,
                    _delay(cusums[f"{name} {fault}"], cusums[name], start),
                    (last.kind == kind).any(),
                    dated.any(),
                ]
            )
        ours, plain, right, covered = np.array(scores, float).T
        caught = [f"{np.mean(each <= FOLLOWED):.0%} / {np.median(each):.0f}" for each in (ours, plain)]
        rows.append([fault, *caught, *(f"{each[ours <= FOLLOWED].mean():.0%}" for each in (right, covered))])
    counts = incidents.segment.isin(names).sum(), sum(len(cusums[name]) for name in names)
    rows.append(["Alarms in an untouched year", *(f"{count / len(names):.2f}" for count in counts), "", ""])
    print(table(["Fault", "flrwatch", "CUSUM", "Kind right", "Onset covered"], rows))


if __name__ == "__main__":
    main()
