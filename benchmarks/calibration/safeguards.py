"""Two traps: a change outside the k components, and a change in X that is no change of the relation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw, simulate_values, unchecked
from benchmarks.calibration.tables import ALPHA, REFERENCES, percent, table
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES, METHODS

REPLICATES = 1000


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    replicates = int(effort * REPLICATES)
    yield "A change outside the components", _hidden(base, replicates)
    yield "A change in X alone", _turned(base, replicates)


def _hidden(base: Scenario, replicates: int) -> str:
    rows = []
    for curves, scores in ((90, base.scores), (180, base.scores), (1000, base.scores), (60, 30), (180, 96)):
        for score in (8, scores):
            row = [f"{curves}, {score} of {scores}"]
            shape = (0.0,) * (score - 1) + (1.0,)
            hidden = replace(base, curves=curves, scores=scores, correlation=0.3, shape=shape, level=0.0)
            count = replicates * base.scores // scores
            for multiple in (1, 2):
                for estimated in REFERENCES.values():
                    scenario = replace(hidden, change=multiple * base.change)
                    values = simulate_values(scenario, count, estimated)[0][:, DISTANCES.index("prediction")]
                    decisions = (decide(v, base.change, ALPHA).decision for v in (unchecked(values), values))
                    row.append(" / ".join(percent(decision == "equivalent") for decision in decisions))
            rows.append(row)
    header = [f"{size} tolerance, {kind}" for size in ("At the", "Twice the") for kind in REFERENCES]
    return table(["Curves, changed component", *header], rows)


def _maps(scores: int, random: np.random.Generator) -> dict[str, Floats]:
    turn = np.eye(scores)
    for first, second in ((0, 5), (1, 6), (2, 7)):
        turn[np.ix_([first, second], [first, second])] = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    return {
        "doubled": 2 * np.eye(scores),
        "halved": np.eye(scores) / 2,
        "three planes turned 45°": turn,
        "turned at random": np.linalg.qr(random.standard_normal((scores, scores)))[0],
        "order reversed": np.eye(scores)[::-1],
    }


def _turned(base: Scenario, replicates: int) -> str:
    """The tolerance is a tenth of the reference's spread of Y, or of the norm of its slope."""
    rows = []
    maps = _maps(base.scores, base.random("turn"))
    for scalar, (name, mixing) in product((False, True), maps.items()):
        row = [f"{name}, scalar Y" if scalar else name]
        for curves in (60, 180, 500, 1000, 3000):
            scenario = replace(base, curves=curves, correlation=0.3, change=0.0, scalar=scalar)
            rates: dict[str, list[Floats]] = {method: [] for method in METHODS}
            for part in draw(scenario, replicates, name):
                spread = np.sqrt(part.y.var(axis=0).sum())
                tolerances = 0.1 * np.array([np.linalg.norm(part.operator), spread, spread])
                for start, stop in part.windows:
                    moved = part.x[start:stop] @ mixing
                    part.y[start:stop] += (moved - part.x[start:stop]) @ part.operator.T
                    part.x[start:stop] = moved
                for method, found in rates.items():
                    values = part.values(scenario.components, True, method, further=False)
                    lower = [decide(values[:, i], tolerances[i], ALPHA, method).lower for i in range(3)]
                    found.append((np.column_stack(lower) > tolerances).astype(float))
            row.append(
                " / ".join(f"{100 * np.vstack(found).mean(axis=0).max():.1f}" for found in rates.values())
            )
        rows.append(row)
    return table(["X in the window is", "60 curves", "180", "500", "1,000", "3,000"], rows)
