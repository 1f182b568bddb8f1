"""Alarms over a year of daily or weekly looks at a 180-day window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw
from benchmarks.calibration.tables import ALPHA, REFERENCES, percent, table, with_error
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.monitoring.alarms import look_law, p_alarm

WINDOW, YEAR = 180, 365
STEPS = {"daily": 1, "weekly": 7}
MONITORS = 1500
LARGE = 3.5


def _p_values(scenario: Scenario, monitors: int, estimated: bool, multiple: float, fresh: bool) -> Floats:
    """(monitors, days, 3). With `fresh`, the change begins on the first day; else before the first window."""
    before = WINDOW - 1 if fresh else 0
    length = YEAR + WINDOW - 1 - before
    found = []
    changed = replace(
        scenario, curves=length, reference_curves=WINDOW + before, change=multiple * scenario.change
    )
    for part in draw(changed, monitors, f"looks estimated={estimated}"):
        starts = (part.references[:, :1] + WINDOW + np.arange(YEAR)).reshape(-1, 1)
        references = np.repeat(part.references[:, :1] + np.array([0, WINDOW]), YEAR, axis=0)
        looks = replace(part, windows=starts + np.array([0, WINDOW]), references=references)
        values = looks.values(scenario.components, estimated, "rotated", further=False)
        tolerances = part.truth[0] / multiple
        found.append(
            np.column_stack([decide(values[:, i], tolerances[i], ALPHA).p_deviation for i in range(3)])
        )
    return np.vstack(found).reshape(monitors, YEAR, 3)


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    monitors = int(effort * MONITORS)
    false, true = [], []
    for reference, estimated in REFERENCES.items():
        for correlation in (0.0, 0.6):
            scenario = replace(base, correlation=correlation)
            at_tolerance = _p_values(scenario, monitors, estimated, 1.0, fresh=False)
            beyond = _p_values(scenario, monitors // 5, estimated, LARGE, fresh=True)
            for name, every in STEPS.items():
                law, label = look_law(WINDOW, every, YEAR), f"{reference}, {correlation:g}, {name}"
                alarmed = p_alarm(law, at_tolerance[:, ::every]).min(axis=1) < ALPHA
                unadjusted = at_tolerance[:, ::every, 2].min(axis=1) < ALPHA
                false.append([label, *map(with_error, alarmed.T), percent(unadjusted)])
                alarms = p_alarm(law, beyond[:, ::every]) < ALPHA
                delays = 1 + every * np.where(alarms.any(axis=1), alarms.argmax(axis=1), np.inf)
                true.append(
                    [label, *(f"{percent(np.isfinite(d))}, day {np.median(d):.0f}" for d in delays.T)]
                )
    header = ["Reference, AR, looks", "slope", "prediction", "total"]
    yield "False alarms", table([*header, "total, any deviation"], false)
    yield "True alarms", table(header, true)
