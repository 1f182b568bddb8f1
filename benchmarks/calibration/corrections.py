"""What each tuned number of the default test is for: one rate with it and without it, on the same draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.calibration.scenarios import Scenario, simulate_values
from benchmarks.calibration.tables import ALPHA, table, with_error
from flrcore.inference import tuned
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES

REPLICATES = 1500


@dataclass(frozen=True)
class Trial:
    """The rate of `decision` when the truth is `multiple` times the tolerance, and a number is set to `without`."""

    without: float
    case: str
    changes: dict[str, Any]
    decision: str
    multiple: float = 1
    distance: str = "total"
    estimated: bool = False


PERSISTENT = {"curves": 60, "correlation": 0.97, "white": 0.4}
WEAKEST = {"curves": 90, "scores": 96, "correlation": 0.3, "noise": 0.2, "shape": (0.0,) * 95 + (1.0,)}
TRIALS = {
    "NOISE_VARIANCE": Trial(1, "120 curves", {"curves": 120}, "equivalent", 0, "prediction"),
    "UPPER_POWER": Trial(0.5, "90 curves", {"curves": 90}, "equivalent", 0, "prediction"),
    "X_SHORTFALL": Trial(
        0,
        "75 curves, AR 0.8, little noise",
        {"curves": 75, "correlation": 0.8, "change": 1.2},
        "equivalent",
        1,
        "prediction",
    ),
    "LEAK": Trial(0, "AR 0.6, little noise", {"correlation": 0.6, "change": 1.2}, "equivalent", 1, "slope"),
    "CLEAR_CORRELATION": Trial(1e-9, "60 curves", {"curves": 60}, "deviation", 2, "prediction"),
    "STRONGEST_CORRELATION": Trial(
        0.999, "180 curves, AR 0.97", {"correlation": 0.97, "change": 1.2}, "deviation", 3
    ),
    "DEPENDENT_LEVERAGE": Trial(
        0, "120 curves, AR 0.8", {"curves": 120, "correlation": 0.8}, "deviation", 1, "slope"
    ),
    "X_DRIFT": Trial(np.inf, "60 curves, AR 0.97", PERSISTENT, "deviation", 1, "prediction"),
    "ERROR_DRIFT": Trial(np.inf, "60 curves, errors AR 0.97", PERSISTENT | {"independent": "X"}, "deviation"),
    "DRIFT_CURVES": Trial(0, "60 curves, AR 0.97", PERSISTENT, "deviation"),
    "DRIFT_POWER": Trial(1, "60 curves, AR 0.97", PERSISTENT, "deviation"),
    "SPARE_SHARE": Trial(
        0, "60 curves, 56 directions", {"curves": 60, "scores": 56, "noise": 0.3}, "equivalent", 0
    ),
    "EXCESS_WEIGHT": Trial(
        1, "90 curves, the weakest of 96 directions", WEAKEST, "equivalent", 1, "prediction", True
    ),
}


def _rate(base: Scenario, trial: Trial, replicates: int) -> str:
    scenario, which = replace(base, **trial.changes), DISTANCES.index(trial.distance)
    tolerance = simulate_values(scenario, 1, False)[1][0, which]
    changed = replace(scenario, change=trial.multiple * scenario.change)
    values, _ = simulate_values(
        changed, replicates, trial.estimated, further=trial.multiple == 0 or trial.changes is WEAKEST
    )
    return with_error(decide(values[:, which], tolerance, ALPHA).decision == trial.decision)


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    rows, replicates = [], int(effort * REPLICATES)
    for name in filter(str.isupper, list(vars(tuned))):
        trial, value = TRIALS[name], getattr(tuned, name)
        kept = _rate(base, trial, replicates)
        setattr(tuned, name, trial.without)
        dropped = _rate(base, trial, replicates)
        setattr(tuned, name, value)
        counted = (
            f"false `{trial.decision}`"
            if trial.multiple == 1
            else f"`{trial.decision}` at {trial.multiple:g} tolerances"
        )
        case = f"{counted}; `{trial.distance}`, {trial.case}{', estimated' * trial.estimated}"
        rows.append([f"`{name}`", f"{value:.3g}", f"{trial.without:g}", case, kept, dropped])
    yield "Tuned numbers", table(["Number", "Value", "Set to", "Rate", "As it is", "So set"], rows)
