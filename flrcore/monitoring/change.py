"""When did the relation change? One date, or several by segmentation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats, Ints
from flrcore.curves.paired import PairedCurves, check_tolerance, reduced, require
from flrcore.curves.spaces import GridLike
from flrcore.inference.comparison import Comparison
from flrcore.inference.components import choose_components, describe, too_short
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.design import Method, design_of, distance_index
from flrcore.inference.measure import measure
from flrcore.monitoring.splits import Splits, without_weakest

_SHORTEST_INTERVAL = 30


@dataclass(frozen=True)
class Change:
    """`index` is the first curve after the change; `earliest` to `latest` is a 95% interval for it."""

    index: int
    earliest: int
    latest: int

    @property
    def interval(self) -> tuple[int, int]:
        return self.earliest, self.latest


@dataclass(frozen=True)
class RelevantChange(Change):
    """A change with the distance, and its bounds, from the interval before it to the interval after it."""

    estimate: float
    lower: float
    upper: float
    p_deviation: float


def locate_change(
    x: ArrayLike,
    y: ArrayLike,
    k: int | None = None,
    distance: str = "total",
    x_grid: GridLike = None,
    y_grid: GridLike = None,
) -> Change:
    """Date one change in the relation, by the weighted CUSUM of residual (x) X from the pooled fit.

    There is always a best date; `locate_changes` also asks whether a change is real and matters. A change
    of level counts only for the total distance. The other arguments are those of `relevant_test`.

    >>> from flrcore import simulate
    >>> data = simulate(300, change=2.0, change_at=120, seed=1)
    >>> abs(locate_change(data.x, data.y).index - 120) <= 2
    True
    """
    distance_index(distance)
    xs, ys, components = _prepared(x, y, k, x_grid, y_grid, "rotated")
    require(
        too_short(len(xs), max(design_of("rotated").curves_needed(components), 2 * components + 4), "sample")
    )
    return Change(*Splits(xs, ys, components, distance, components + 2).best())


def locate_changes(
    x: ArrayLike,
    y: ArrayLike,
    tolerance: float,
    k: int | None = None,
    distance: str = "total",
    alpha: float = 0.05,
    method: Method = "rotated",
    x_grid: GridLike = None,
    y_grid: GridLike = None,
) -> list[RelevantChange]:
    """Every change that is shown to exceed `tolerance`, in time order. Arguments are as in `relevant_test`.

    >>> from flrcore import simulate
    >>> data = simulate(300, change=2.0, change_at=120, seed=1)
    >>> len(locate_changes(data.x, data.y, tolerance=0.3))
    1
    """
    check_tolerance(tolerance)
    xs, ys, components = _prepared(x, y, k, x_grid, y_grid, method)
    require(too_short(len(xs), 2 * _margin(components, method), "sample"))
    return relevant_changes(xs, ys, tolerance, components, distance, alpha, method)


def _prepared(
    x: ArrayLike, y: ArrayLike, k: int | None, x_grid: GridLike, y_grid: GridLike, method: Method
) -> tuple[Floats, Floats, int]:
    curves = PairedCurves.read(x, y, x_grid, y_grid)
    xs, ys = reduced(curves.x)[0], reduced(curves.y)[0]
    return xs, ys, choose_components(xs, ys, k, method=method)[0]


def _margin(components: int, method: Method) -> int:
    return max(_SHORTEST_INTERVAL, design_of(method).curves_needed(components))


def relevant_changes(
    x: Floats,
    y: Floats,
    tolerance: float,
    components: int,
    distance: str = "total",
    alpha: float = 0.05,
    method: Method = "rotated",
) -> list[RelevantChange]:
    """`locate_changes` on one series in coordinates. Curves that cannot be tested give no change.

    Of the candidate cuts, the least significant go until every one left is a deviation.
    """
    margin, which = _margin(components, method), distance_index(distance)
    if len(x) < 2 * margin or describe(x, y, components).reason:
        return []

    def across(edges: Ints) -> Verdicts:
        samples = [(x[start:stop], y[start:stop]) for start, stop in pairwise(edges)]
        pairs = [Comparison.fitted(new, old, components, design_of(method)) for old, new in pairwise(samples)]
        measured = measure(pairs, method, further=False)
        return decide(measured.values[:, which], tolerance, alpha, method)

    edges = Splits(x, y, components, distance, margin).candidates(tolerance)
    while len(edges) > 2:
        # Each cut was the best of many places, so its test is held to a stricter level.
        kept = without_weakest(
            edges, np.nan_to_num(across(edges).p_deviation, nan=1.0), alpha * margin / len(x)
        )
        if len(kept) == len(edges):
            break
        edges = kept
    else:
        return []

    # With the spurious cuts gone, each change is dated between its neighbours.
    dates = []
    for cut in range(1, len(edges) - 1):
        start, stop = edges[[cut - 1, cut + 1]].tolist()
        dates.append(
            [start + row for row in Splits(x[start:stop], y[start:stop], components, distance, margin).best()]
        )
        edges[cut] = dates[-1][0]
    verdicts = across(edges)
    figures = np.column_stack([verdicts.estimate, verdicts.lower, verdicts.upper, verdicts.p_deviation])
    return [
        RelevantChange(*date, *row.tolist())
        for date, row, decision in zip(dates, figures, verdicts.decision, strict=True)
        if decision == "deviation"
    ]
