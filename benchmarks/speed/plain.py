"""The window test as one would first write it: a loop over sites, curves, windows and subsets.

`python -m benchmarks.speed.plain readings.duckdb` prints a decision for each window of the benchmark's fleet.
It is a yardstick for speed. It has no terms, no quick alarm, no screening and no store, so it does less than a run.
"""

import sys

import duckdb
import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from flrcore.arrays import Floats

REFERENCE, WINDOW, EVERY, COMPONENTS, TOLERANCE = 180, 180, 7, 4, 0.25
SPLINES, PENALTY = 24, 0.01
# The 95% quantile of the limit law for runs of 9, 10 and 11 of 12 blocks; see docs/statistics/method.md.
CRITICAL = 6.236090


def smooth(values: Floats) -> Floats:
    """A penalised spline through each row's readings."""
    knots = np.linspace(-3 / (SPLINES - 3), 1 + 3 / (SPLINES - 3), SPLINES + 4)
    design = BSpline(knots, np.eye(SPLINES), 3)(np.linspace(0, 1, values.shape[1]))
    differences = np.diff(np.eye(SPLINES), n=2, axis=0)
    curves = []
    for readings in values:
        known = np.isfinite(readings)
        normal = design[known].T @ design[known] + PENALTY * differences.T @ differences
        curves.append(design @ np.linalg.solve(normal, design[known].T @ readings[known]))
    return np.array(curves)


def predictions(x: Floats, y: Floats, at: Floats) -> Floats:
    """Regress y on the leading principal components of x, and predict at other curves."""
    directions = np.linalg.eigh(np.cov(x, rowvar=False))[1][:, -COMPONENTS:]
    scores = (x - x.mean(axis=0)) @ directions
    slopes = scores.T @ y / np.sum(scores**2, axis=0)[:, None]
    return y.mean(axis=0) + (at - x.mean(axis=0)) @ directions @ slopes


def decide(x: Floats, residuals: Floats, tolerance: float) -> str:
    def squared_distance(rows: object) -> float:
        return float(np.mean(predictions(x[rows], residuals[rows], x[rows]) ** 2))

    whole, block = squared_distance(slice(None)), np.arange(len(x)) * 12 // len(x)
    departures = [
        (length / 12) ** 2 * (squared_distance((block - start) % 12 < length) - whole)
        for length in (9, 10, 11)
        for start in range(12)
    ]
    statistic = (whole - tolerance**2) / np.sqrt(np.mean(np.square(departures)))
    return "deviation" if statistic > CRITICAL else "equivalent" if statistic < -CRITICAL else "inconclusive"


def main(database: str) -> None:
    with duckdb.connect(database, read_only=True) as con:
        readings = con.execute("SELECT site, ts::DATE AS day, ts::TIME AS time, x, y FROM readings").df()
    for site, rows in readings.groupby("site"):
        table: pd.DataFrame = rows.pivot(index="day", columns="time", values=["x", "y"])
        x, y = smooth(table["x"].to_numpy()), smooth(table["y"].to_numpy())
        residuals = y - predictions(x[:REFERENCE], y[:REFERENCE], x)
        tolerance = TOLERANCE * np.sqrt(y[:REFERENCE].var(axis=0).mean())
        for stop in range(REFERENCE + WINDOW, len(x) + 1, EVERY):
            window = slice(stop - WINDOW, stop)
            print(site, table.index[stop - 1].date(), decide(x[window], residuals[window], tolerance))


if __name__ == "__main__":
    main(sys.argv[1])
