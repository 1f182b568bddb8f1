"""`python -m benchmarks.model faults`, or `python -m benchmarks.model loads DATA_FOLDER OPENDSM_PYTHON`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

import flrwatch
from benchmarks.calibration.tables import percent, table
from benchmarks.model import loads, sites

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


def faults() -> Iterator[list[str]]:
    for case in CASES:
        row = [f"`{case.__name__}`"]
        for points, seeds in SEEDS.items():
            decision = flrwatch.evaluate(sites.readings(case, seeds, points), sites.MONITOR).decision
            row.append(
                " / ".join(percent((decision == each).to_numpy()) for each in ("equivalent", "deviation"))
            )
        yield row


parser = argparse.ArgumentParser(description=__doc__)
commands = parser.add_subparsers(dest="command", required=True)
commands.add_parser("faults")
beside = commands.add_parser("loads")
beside.add_argument("folder", type=Path)
beside.add_argument("python", type=Path)
given = parser.parse_args()
with threadpool_limits(1):
    if given.command == "loads":
        print(table(loads.HEADER, loads.beside_opendsm(given.folder, given.python)))
    else:
        print(table(["Case", *(f"{points} points" for points in SEEDS)], faults()))
