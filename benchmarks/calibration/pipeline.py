"""Error rates and power through the whole pipeline: hourly readings with gaps, smoothing, and chosen terms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import flrwatch
from benchmarks.calibration.buildings import CHANGES, WINDOW, Buildings
from benchmarks.calibration.scenarios import Scenario, draw
from benchmarks.calibration.tables import table, with_error
from benchmarks.model.sites import AFTER, REFERENCE, building
from flrcore.arrays import Floats, Texts

SITES = 300
TOLERANCE = 3.0
MISSING = 0.02
FIRST_DAY = pd.Timestamp("2018-01-01")


def _decisions(
    x: Floats, y: Floats, reference: int, window: int, tolerance: float, terms: str = "auto"
) -> Texts:
    """Decide windows that follow each other, in (sites, days, 24) readings that begin with the reference."""
    sites, days, _ = x.shape
    gaps = np.random.default_rng(0).random((2, x.size)) < MISSING
    readings = pd.DataFrame(
        {
            "site": np.repeat(np.arange(sites), 24 * days),
            "ts": np.tile(pd.date_range(FIRST_DAY, periods=24 * days, freq="h"), sites),
            "x": np.where(gaps[0], np.nan, x.ravel()),
            "y": np.where(gaps[1], np.nan, y.ravel()),
        }
    )
    last = FIRST_DAY + pd.Timedelta(days=reference - 1)
    monitor = {
        "time": "ts", "by": ["site"], "x": "x", "y": "y", "window": window, "every": window,
        "tolerance": tolerance, "terms": terms,
        "reference": {"from": FIRST_DAY.date(), "to": last.date()},
    }  # fmt: skip
    decisions = flrwatch.evaluate(readings, monitor).decision.to_numpy(str)
    assert len(decisions) == sites * ((days - reference) // window)
    return decisions


def _both(decisions: Texts) -> str:
    return " / ".join(with_error(decisions == decision) for decision in ("deviation", "equivalent"))


def _quieter(sites: int) -> Texts:
    """Four windows of each site, one in each season."""
    x, y = np.array([(site.x, site.y + 2 * AFTER) for site in map(building, range(sites))]).swapaxes(0, 1)
    return _decisions(x, y, REFERENCE, WINDOW, 2.0)


def _buildings(base: Scenario, sites: int) -> str:
    level = next(iter(CHANGES))
    cells = [(change, 1, 0.6) for change in CHANGES] + [(level, 1, correlation) for correlation in (0, 0.9)]
    cells += [(level, multiple, correlation) for correlation in (0, 0.6) for multiple in (0, 2)]
    rows = []
    for change, multiple, correlation in cells:
        fleet = Buildings.draw(sites, correlation, base.random("buildings"))
        decisions = _decisions(
            fleet.temperature, fleet.load(change, multiple * TOLERANCE), REFERENCE, WINDOW, TOLERANCE
        )
        rows.append([change if multiple else "none", multiple, correlation, _both(decisions)])
    rows.append(["the level rises, in `benchmarks.model`'s buildings", 1, 0.6, _both(_quieter(sites))])
    return table(["Change", "In tolerances", "AR", "Deviation / equivalent"], rows)


def _straight(base: Scenario, sites: int) -> str:
    """The other studies' scenario as readings, to show what choosing the terms costs where none is needed."""
    basis = np.cos(np.pi * np.outer(base.order - 1, (np.arange(24) + 0.5) / 24))
    basis[1:] *= np.sqrt(2)
    tolerance, rows = base.change * float(np.hypot(1, base.level)), []
    for multiple in (1, 0, 2):
        scenario = replace(base, correlation=0.3, change=multiple * base.change)
        parts = list(draw(scenario, sites))
        x, y = (
            np.vstack(scores).reshape(sites, -1, base.scores) @ basis
            for scores in ([part.x for part in parts], [part.y for part in parts])
        )
        rows.append(
            [
                multiple,
                *(
                    _both(_decisions(x, y, base.curves, base.curves, tolerance, terms))
                    for terms in ("auto", "none")
                ),
            ]
        )
    return table(["Change, in tolerances", "`terms: auto`", "`terms: none`"], rows)


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    yield "Buildings", _buildings(base, int(effort * SITES))
    yield "A straight relation", _straight(base, int(effort * SITES))
