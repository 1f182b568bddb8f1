"""What `plan` predicts from one reference, against what the process behind that reference gives."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw, simulate_values
from benchmarks.calibration.tables import ALPHA, table
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.plan import POWER, Rehearsal, plan

PLANS, REPLICATES, REFERENCE_CURVES = 10, 400, 365
CASES: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "total, estimated, AR 0": ("total", True, {}),
    "total, estimated, AR 0.6": ("total", True, {"correlation": 0.6}),
    "prediction, known, AR 0.3, 90 curves": ("prediction", False, {"correlation": 0.3, "curves": 90}),
    "prediction, estimated, Student t": ("prediction", True, {"correlation": 0.3, "tails": 5}),
    "total, estimated, scalar Y": ("total", True, {"correlation": 0.3, "scalar": True}),
    "slope, estimated, AR 0.3": ("slope", True, {"correlation": 0.3}),
}


def _share(
    scenario: Scenario, distance: str, estimated: bool, tolerance: float, decision: str, count: int
) -> float:
    values, _ = simulate_values(scenario, count, estimated, further=decision == "equivalent")
    return float(np.mean(decide(values[:, DISTANCES.index(distance)], tolerance, ALPHA).decision == decision))


def _summary(misses: Floats) -> str:
    """Simulated less predicted power, in points: its mean, and its largest size."""
    return f"{misses.mean():+.0f} ({np.abs(misses).max():.0f})" if len(misses) else "none"


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    rows, count = [], int(effort * REPLICATES)
    every: list[Floats] = []
    for name, (distance, estimated, changes) in CASES.items():
        # As in the plan, the change scales the slope on the k components.
        shape = tuple(1 / base.order[: base.components])
        scenario = replace(base, reference_curves=REFERENCE_CURVES, shape=shape, level=0.0, **changes)
        unit = float(np.linalg.norm(scenario.gap)) / scenario.change if distance == "slope" else 1.0
        tolerance = 1.5 if distance == "slope" else scenario.change
        unchanged, misses = replace(scenario, change=0.0), []
        part = next(draw(unchanged, PLANS, "plan"))
        for start, stop in part.references:
            drivers = Drivers.of(part.x[start:stop])
            model = fit_model(drivers, part.y[start:stop], (), scenario.components)
            rehearsal = Rehearsal(
                drivers[model.periods], model, distance, "estimated" if estimated else "known"
            )
            found = plan(rehearsal, scenario.curves, tolerance, ALPHA)
            half = (tolerance + found.detectable) / 2
            detected = [
                _share(
                    replace(scenario, change=size / unit), distance, estimated, tolerance, "deviation", count
                )
                - found.power(size)
                for size in (half, found.detectable)
            ]
            confirmed = _share(unchanged, distance, estimated, found.confirmable, "equivalent", count) - POWER
            at_length = np.nan
            if found.window_needed:
                longer = replace(unchanged, curves=found.window_needed)
                at_length = _share(longer, distance, estimated, tolerance, "equivalent", count) - POWER
            misses.append([*detected, confirmed, at_length])
        columns = [100 * column[~np.isnan(column)] for column in np.array(misses).T]
        rows.append([name, *map(_summary, columns)])
        every += columns
    rows.append(["all", *(_summary(np.concatenate(every[column::4])) for column in range(4))])
    header = [
        "Case",
        "Halfway to the detectable change",
        "Detectable change",
        "Confirmable tolerance",
        "Window needed",
    ]
    yield "Predicted against simulated power", table(header, rows)
