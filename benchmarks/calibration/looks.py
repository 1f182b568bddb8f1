"""How often `decisions.alarm` is true within a year of looks at a 180-day window, with the truth at the tolerance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw
from benchmarks.calibration.tables import ALPHA, REFERENCES, table, with_error
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.monitoring.alarms import look_law, p_alarm

WINDOW, YEAR = 180, 365
# Daily looks cost seven times as much, so they get one case.
CASES = [*product(REFERENCES, (0.0, 0.6), [7]), ("known", 0.0, 1)]
MONITORS = 1000


def _p_values(scenario: Scenario, monitors: int, estimated: bool, every: int) -> Floats:
    """(monitors, looks, 3)."""
    found, days = [], np.arange(0, YEAR, every)
    for part in draw(replace(scenario, curves=YEAR + WINDOW - 1, reference_curves=WINDOW), monitors):
        windows = (part.windows[:, :1] + days).reshape(-1, 1) + np.array([0, WINDOW])
        looks = replace(part, windows=windows, references=np.repeat(part.references, len(days), axis=0))
        values = looks.values(scenario.components, estimated, "rotated", further=False)
        found.append(
            np.column_stack([decide(values[:, i], part.truth[0, i], ALPHA).p_deviation for i in range(3)])
        )
    return np.vstack(found).reshape(monitors, len(days), 3)


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    rows = []
    for reference, correlation, every in CASES:
        scenario = replace(base, correlation=correlation)
        least = _p_values(scenario, int(effort * MONITORS), REFERENCES[reference], every).min(axis=1)
        alarmed = p_alarm(look_law(WINDOW, every, YEAR), least) < ALPHA
        rows.append(
            [f"{reference}, {correlation:g}, {every}", *map(with_error, (*alarmed.T, least[:, 2] < ALPHA))]
        )
    header = ["Reference, AR, days between looks", "slope", "prediction", "total", "total, any deviation"]
    yield "False alarms", table(header, rows)
