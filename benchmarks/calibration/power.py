"""How many curves each method needs to come to the right decision four times in five."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from benchmarks.calibration.scenarios import Scenario, simulate_values, unchecked
from benchmarks.calibration.tables import ALPHA, REFERENCES, table
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES

REPLICATES = {"prediction": 1500, "slope": 300}
POWER = 0.8
SIZES = np.round(45 * 1.5 ** np.arange(13)).astype(int)
# The true distance as a multiple of the tolerance, the decision sought, and whether further components count.
TASKS = {
    "deviation at 1.5 times": (1.5, "deviation", False),
    "deviation at 2 times": (2.0, "deviation", False),
    "equivalent at 0, k only": (0.0, "equivalent", False),
    "equivalent at 0, checked": (0.0, "equivalent", True),
}


@cache
def _values(scenario: Scenario, replicates: int, estimated: bool, method: str) -> Floats:
    return simulate_values(scenario, replicates, estimated, method, further=scenario.change == 0)[0]


def _needed(
    base: Scenario, task: str, distance: str, estimated: bool, method: str, replicates: int
) -> tuple[float, float]:
    """The curves needed, by probit interpolation in log size, and the relative standard error of that."""
    multiple, wanted, checked = TASKS[task]
    tolerance = float(np.linalg.norm(base.gap)) if distance == "slope" else base.change
    probits = []
    for curves in SIZES:
        scenario = replace(base, curves=int(curves), change=multiple * base.change)
        values = _values(scenario, replicates, estimated, method)[:, DISTANCES.index(distance)]
        if not checked:
            values = unchecked(values)
        power = np.mean(decide(values, tolerance, ALPHA, method).decision == wanted)
        probits.append(ndtri(np.clip(power, 0.005, 0.995)))
        if power >= POWER:
            break
    if power < POWER or len(probits) == 1:
        return np.nan, np.nan
    rise = (probits[-1] - probits[-2]) / np.log(1.5)
    probit_error = np.sqrt(POWER * (1 - POWER) / replicates) / 0.28  # the normal density at its 80% point
    return curves * np.exp((ndtri(POWER) - probits[-1]) / rise), probit_error / rise


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    for distance in REPLICATES:
        rows = []
        for task in TASKS:
            row = [task]
            for estimated in REFERENCES.values():
                for correlation in (0.0, 0.6):
                    scenario = replace(base, correlation=correlation)
                    (theirs, error), (ours, own_error) = (
                        _needed(
                            scenario, task, distance, estimated, method, int(effort * REPLICATES[distance])
                        )
                        for method in ("paper", "rotated")
                    )
                    ratio = theirs / ours
                    text = (
                        f"{theirs:.0f} / {ours:.0f} = {ratio:.2f} ± {ratio * np.hypot(error, own_error):.2f}"
                    )
                    row.append(text.replace(" = nan ± nan", "").replace("nan", "off the grid"))
            rows.append(row)
        header = ["Decision sought", *(f"{kind}, AR {rho}" for kind in REFERENCES for rho in (0, 0.6))]
        yield f"Curves needed: {distance}", table(header, rows)
