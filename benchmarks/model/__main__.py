"""`python -m benchmarks.model` with `faults`, `unchanged SITES`, `steps FILE` or `loads DATA_FOLDER OPENDSM_PYTHON`."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import duckdb
import yaml
from threadpoolctl import threadpool_limits

import flrwatch
from benchmarks.calibration.tables import percent, table
from benchmarks.model import loads, sites, steps
from flrwatch.cli import main

CASES = (
    sites.moved_peak,
    sites.off_half_the_week,
    sites.dead_inverter,
    sites.stuck_at_the_floor,
    sites.one_day_rises,
    sites.building,
    sites.wild_reference,
    sites.incident_in_reference,
    sites.whole_degrees,
)
# By points a day. The seeds are not those that the model was developed on.
SEEDS = {24: range(1000, 1040), 96: range(1000, 1014), 1440: range(1000, 1003)}
# All in percent. The band's coverage is that in the worst fifth of each site's expected values.
FIGURES = """
WITH fifths AS (FROM periods SELECT *, ntile(5) OVER (PARTITION BY segment ORDER BY expected) AS fifth)
SELECT
    100 * (SELECT count(DISTINCT segment) FROM incidents) / count(*),
    100 * (SELECT avg((decision = 'equivalent')::INT) FROM decisions),
    100 * (SELECT avg((observed BETWEEN lower AND upper)::INT) FROM fifths GROUP BY fifth ORDER BY 1 LIMIT 1),
    100 * avg(excluded_curves) / 730,
    100 * avg(reference_r_squared)
FROM segments
"""


def faults() -> Iterator[list[str]]:
    for case in CASES:
        row = [f"`{case.__name__}`"]
        for points, seeds in SEEDS.items():
            decision = flrwatch.evaluate(sites.readings(case, seeds, points), sites.MONITOR).decision
            row.append(
                " / ".join(percent((decision == each).to_numpy()) for each in ("equivalent", "deviation"))
            )
        yield row


def unchanged(count: int) -> Iterator[list[str]]:
    """Sites in which nothing changes after the reference, but for the last, through a whole run at 5% of mean."""

    def lags(seed: int, points: int) -> sites.Site:
        return sites.rough_x(seed, points, (0, 1))

    cases = {sites.turbine: 48, sites.inverter: 24, sites.rain_gauge: 24, sites.independent_points: 6}
    for case, points in (cases | {sites.step_in_reference: 24, lags: 96}).items():
        with tempfile.TemporaryDirectory() as folder:
            readings = sites.readings(case, range(1000, 1000 + count), points)
            duckdb.from_df(readings).write_parquet(f"{folder}/readings.parquet")
            monitor = sites.MONITOR | {"source": {"file": "readings.parquet"}, "tolerance": "5% of mean"}
            (file := Path(folder, "monitors.yaml")).write_text(yaml.safe_dump({"monitors": [monitor]}))
            with redirect_stdout(StringIO()):
                main(["run", str(file), "--direct"])
            with duckdb.connect(Path(folder, "results.duckdb"), read_only=True) as con:
                yield [
                    f"`{case.__name__}`",
                    *(f"{figure:.1f}" for figure in con.execute(FIGURES).fetchall()[0]),
                ]


parser = argparse.ArgumentParser(description=__doc__)
commands = parser.add_subparsers(dest="command", required=True)
commands.add_parser("faults")
commands.add_parser("unchanged").add_argument("sites", type=int)
commands.add_parser("steps").add_argument("file", type=Path)
beside = commands.add_parser("loads")
beside.add_argument("folder", type=Path)
beside.add_argument("python", type=Path)
given = parser.parse_args()
with threadpool_limits(1):
    if given.command == "loads":
        print(table(loads.HEADER, loads.beside_opendsm(given.folder, given.python)))
    elif given.command == "steps":
        print(table(steps.HEADER, steps.short_references(given.file)))
    elif given.command == "unchanged":
        header = [
            "Case",
            "Sites with an incident",
            "`equivalent`",
            "Least coverage",
            "Periods left out",
            "R²",
        ]
        print(table(header, unchanged(given.sites)))
    else:
        print(table(["Case", *(f"{points} points" for points in SEEDS)], faults()))
