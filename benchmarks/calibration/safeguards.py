"""Two traps: a change outside the k components, and a change in X that is no change of the relation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw, simulate_values, unchecked
from benchmarks.calibration.tables import ALPHA, REFERENCES, percent, table, with_error
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES, METHODS

REPLICATES = 1000


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    replicates = int(effort * REPLICATES)
    yield "A change outside the components", _hidden(base, replicates)
    yield "A change in X alone", _turned(base, replicates // 4)


def _hidden(base: Scenario, replicates: int) -> str:
    rows = []
    sizes = [(90, base.scores), (180, base.scores), (500, base.scores), (60, 30), (180, 96), (90, 96)]
    for (curves, scores), noise in product(sizes, (base.noise, base.noise / 3)):
        shape = (0.0,) * (scores - 1) + (1.0,)
        scenario = replace(
            base, curves=curves, scores=scores, correlation=0.3, noise=noise, shape=shape, level=0.0
        )
        row = [f"{curves}, {scores}, {noise:.1f}"]
        for estimated in REFERENCES.values():
            count = replicates if scores < 50 else replicates // 4
            values = simulate_values(scenario, count, estimated)[0][:, DISTANCES.index("prediction")]
            narrow, full = (
                decide(v, base.change, ALPHA).decision == "equivalent" for v in (unchecked(values), values)
            )
            row.append(f"{percent(narrow)} / {with_error(full)}")
        rows.append(row)
    return table(
        ["Curves, directions of X, noise", *(f"{kind.capitalize()} reference" for kind in REFERENCES)], rows
    )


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
        for curves in (60, 180, 1000):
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
    return table(["X in the window is", "60 curves", "180", "1,000"], rows)
