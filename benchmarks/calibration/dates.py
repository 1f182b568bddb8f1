"""How well a change is dated, with a decoy change in X elsewhere."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.calibration.scenarios import Scenario
from benchmarks.calibration.tables import percent, table, with_error
from flrcore.arrays import Floats
from flrcore.monitoring.change import locate_change, relevant_changes

CURVES, CHANGE_AT, DECOY_AT = 600, 380, 170
REPLICATES = 200
SIZE = 0.5


def _series(
    scenario: Scenario, count: int, decoy: str, kind: str, changed: NDArray[np.floating]
) -> tuple[Floats, Floats, float, Floats]:
    """X, Y, the spread of the unchanged Y, and the effect of a change of SIZE spreads, added where `changed`."""
    x, errors = scenario.series(scenario.random(f"{decoy} {kind}"), count, CURVES)
    spread = float(np.sqrt(scenario.respond(x / scenario.order, errors).var(axis=(0, 1)).sum()))
    # The decoy ends before the change, which therefore has its stated size.
    early = x[:, :DECOY_AT]
    x[:, :DECOY_AT] = {"none": early, "doubled": 2 * early, "shifted": early + 1, "turned": early[..., ::-1]}[
        decoy
    ]
    gap = replace(scenario, change=SIZE * spread * (kind == "slope")).gap
    effect = scenario.respond(x * gap, 0 * errors)
    effect[..., 0] += SIZE * spread * (kind == "level")
    return x, scenario.respond(x / scenario.order, errors) + changed[:, None] * effect, spread, effect


def _oracle_miss(scenario: Scenario, count: int, kind: str) -> float:
    """The median miss of the posterior median that knows both relations and the law of the errors."""
    x, y, _, effect = _series(scenario, count, "none", kind, 1.0 * (np.arange(CURVES) >= CHANGE_AT))
    rho = scenario.correlation
    deviations = (scenario.noise / scenario.order**scenario.noise_decay)[: y.shape[2]] * np.sqrt(1 - rho**2)
    old = y - scenario.respond(x / scenario.order, 0 * x)
    new = old - effect
    before, at, after = (
        (((now[:, 1:] - rho * last[:, :-1]) / deviations) ** 2).sum(axis=2)
        for now, last in ((old, old), (new, old), (new, new))
    )
    cost = (before - after).cumsum(axis=1) - before + at
    weight = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2).cumsum(axis=1)
    return float(np.median(np.abs(1 + (weight < weight[:, -1:] / 2).sum(axis=1) - CHANGE_AT)))


def report(base: Scenario, effort: float) -> Iterator[tuple[str, str]]:
    count, day = int(effort * REPLICATES), np.arange(CURVES)
    rows = []
    for kind, scalar in (("slope", False), ("level", False), ("slope", True), ("level", True)):
        for correlation in (0.0, 0.6):
            row = [f"{kind}, {'scalar' if scalar else 'curve'}, {correlation:g}"]
            for decoy in ("none", "doubled", "shifted", "turned"):
                scenario = replace(base, correlation=correlation, scalar=scalar)
                x, y, _, _ = _series(scenario, count, decoy, kind, 1.0 * (day >= CHANGE_AT))
                found = [locate_change(*pair) for pair in zip(x, y, strict=True)]
                covered = np.array([each.earliest <= CHANGE_AT <= each.latest for each in found])
                row.append(
                    f"{np.median([abs(each.index - CHANGE_AT) for each in found]):g} ({percent(covered)})"
                )
            rows.append([*row, f"{_oracle_miss(scenario, count, kind):g}"])
    yield (
        "One change",
        table(["Change, Y, AR", "No decoy", "X doubled", "X shifted", "X turned", "Oracle"], rows),
    )

    rows = []
    episodes = {
        "no change": (0.0 * day, 0),
        "one change at the tolerance": (0.5 * (day >= CHANGE_AT), 0),
        "one change of 3 tolerances": (1.5 * (day >= CHANGE_AT), 1),
        "the same, undone 150 curves later": (1.5 * ((day >= 250) & (day < 400)), 2),
    }
    for name, (changed, relevant) in episodes.items():
        row = [name]
        for correlation in (0.0, 0.6):
            x, y, spread, _ = _series(
                replace(base, correlation=correlation), count // 2, "doubled", "slope", changed
            )
            counts = np.array(
                [len(relevant_changes(*pair, SIZE * spread / 2, 4)) for pair in zip(x, y, strict=True)]
            )
            row.append(with_error(counts == relevant))
        rows.append(row)
    yield "Several changes", table(["Truth", "AR 0", "AR 0.6"], rows)
