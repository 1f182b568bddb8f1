"""How often each decision is wrong when the truth is exactly at the tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from benchmarks.calibration.scenarios import Scenario, draw, unchecked
from benchmarks.calibration.tables import ALPHA, REFERENCES, percent, table, with_error
from flrcore.arrays import Bools
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES, METHODS

Setting = tuple[str, dict[str, Any], tuple[int, float]]  # name, changes, (curves, correlation)

REPLICATES = {"rotated": 2000, "paper": 300}
SIZES = [(n, rho) for n in (60, 120, 180, 500) for rho in (0.0, 0.6, 0.8)]
VARIATIONS: dict[str, dict[str, Any]] = {
    "Student t, 5 df": {"tails": 5},
    "heteroscedastic": {"heteroscedastic": True},
    "AR(1) under 40% white noise": {"white": 0.4},
    "slow eigenvalues": {"spectrum": "slow"},
    "fast eigenvalues": {"spectrum": "fast"},
    "tied eigenvalues": {"spectrum": "tied"},
    "scalar Y": {"scalar": True},
    "automatic k": {"components": None},
    "seasonal X": {"seasonal": True},
    "tolerance 0.1": {"change": 0.1},
    "tolerance 1.2": {"change": 1.2},
    "white errors": {"noise_decay": 0.0, "noise": 0.25},
}
VARIED_SIZES = [(75, 0.8), (180, 0.6)]
# Very short, or so persistent that a window holds only a few independent curves.
EXTREMES: list[Setting] = [
    ("plain", {}, (30, 0.8)),
    *(
        (name, changes, size)
        for name, changes in {"plain": {}, "AR(1) under 40% white noise": {"white": 0.4}}.items()
        for size in [(60, 0.9), (60, 0.97), (120, 0.95), (180, 0.9), (180, 0.97), (500, 0.97)]
    ),
    *(("the same, independent X", {"white": 0.4, "independent": "X"}, (n, 0.97)) for n in (60, 180)),
    *(("the same, scalar Y", {"white": 0.4, "scalar": True}, (n, 0.97)) for n in (60, 180)),
]
LONG_MEMORY: list[Setting] = [
    (f"long memory {d}", {"memory": d}, (n, 0.3)) for d in (0.2, 0.4) for n in (90, 180)
]
GROUPS = ("180 or more, AR up to 0.6", "others from 60, AR up to 0.8", "extremes", "long memory")


@dataclass(frozen=True)
class Cell:
    """For one scenario, method, reference and distance: which replicates came to each decision."""

    name: str
    scenario: Scenario
    method: str
    reference: str
    distance: str
    deviation: Bools
    equivalent: Bools  # on k components alone
    all_clear: Bools  # with the further components

    @property
    def group(self) -> str:
        main, other, extreme, long_memory = GROUPS
        if self.scenario.memory:
            return long_memory
        curves, correlation = self.scenario.curves, self.scenario.correlation
        if curves < 60 or correlation > 0.8:
            return extreme
        return main if curves >= 180 and correlation <= 0.6 else other


def _cells(base: Scenario, effort: float) -> Iterator[Cell]:
    plain: list[Setting] = [("plain", {}, size) for size in SIZES]
    varied = [(name, changes, size) for name, changes in VARIATIONS.items() for size in VARIED_SIZES]
    for method, settings in {"rotated": plain + varied + EXTREMES + LONG_MEMORY, "paper": plain}.items():
        for name, changes, (curves, correlation) in settings:
            scenario = replace(base, curves=curves, correlation=correlation, **changes)
            parts = list(draw(scenario, int(effort * REPLICATES[method])))
            truth = np.vstack([part.truth for part in parts])
            values = {
                reference: np.vstack([part.values(scenario.components, estimated, method) for part in parts])
                for reference, estimated in REFERENCES.items()
            }
            for (reference, found), (i, distance) in product(values.items(), enumerate(DISTANCES)):
                full, narrow = (
                    decide(v[:, i], truth[:, i], ALPHA, method).decision for v in (found, unchecked(found))
                )
                outcomes = full == "deviation", narrow == "equivalent", full == "equivalent"
                yield Cell(
                    f"{name}, {curves}, {correlation:g}", scenario, method, reference, distance, *outcomes
                )


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    cells = list(_cells(base, effort))
    worst = []
    for method in METHODS:
        for group in GROUPS[: 2 if method == "paper" else None]:
            chosen = [cell for cell in cells if cell.method == method and cell.group == group]
            highest = [
                with_error(max((getattr(cell, outcome) for cell in chosen), key=np.mean))
                for outcome in ("deviation", "equivalent", "all_clear")
            ]
            worst.append([method, group, *highest, len(chosen)])
    header = [
        "Method",
        "Curves",
        "Deviation",
        "Equivalent, k only",
        "Equivalent, checked",
        "Cells",
    ]
    yield "Worst cells", table(header, worst)

    for method in METHODS:
        rows: dict[str, list[str]] = {}
        for cell in cells:
            if cell.method == method:
                rows.setdefault(cell.name, []).append(
                    f"{percent(cell.deviation)} / {percent(cell.equivalent)}"
                )
        header = ["Scenario, curves, AR", *(f"{name}, {kind}" for kind in REFERENCES for name in DISTANCES)]
        yield f"Every cell: {method}", table(header, ([name, *row] for name, row in rows.items()))
