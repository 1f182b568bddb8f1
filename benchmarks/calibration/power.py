"""How many curves each method needs to come to the right decision four times in five."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import norm

from benchmarks.calibration.scenarios import Scenario, simulate_values, unchecked
from benchmarks.calibration.tables import ALPHA, REFERENCES, table
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES

REPLICATES = {"prediction": 800, "slope": 200}
POWER, SCOUTS = 0.8, 40
SIZES = np.round(30 * 1.5 ** np.arange(14)).astype(int)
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

    def power(size: int, count: int) -> float:
        scenario = replace(base, curves=int(SIZES[size]), change=multiple * base.change)
        values = _values(scenario, count, estimated, method)[:, DISTANCES.index(distance)]
        decisions = decide(values if checked else unchecked(values), tolerance, ALPHA, method).decision
        return float(np.clip(np.mean(decisions == wanted), 0.005, 0.995))

    # A few replicates find the neighbourhood, and all of them the two sizes between which the power is reached.
    size = next(size for size in range(1, len(SIZES)) if power(size, SCOUTS) >= POWER)
    while power(size, replicates) < POWER:
        size += 1
    while size > 1 and power(size - 1, replicates) >= POWER:
        size -= 1
    powers = np.array([power(size - 1, replicates), power(size, replicates)])
    probits = ndtri(powers)
    rise = probits[1] - probits[0]
    back = (probits[1] - ndtri(POWER)) / rise
    errors = np.sqrt(powers * (1 - powers) / replicates) / norm.pdf(probits)
    return SIZES[size] / 1.5**back, np.log(1.5) * np.hypot(*errors * [back, 1 - back]) / rise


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
                    row.append(text)
            rows.append(row)
        header = ["Decision sought", *(f"{kind}, AR {rho}" for kind in REFERENCES for rho in (0, 0.6))]
        yield f"Curves needed: {distance}", table(header, rows)
