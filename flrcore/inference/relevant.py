"""Is the slope further than a tolerance from a known one, or from that of reference curves?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flrcore.curves.paired import PairedCurves, check_tolerance, reduced, require
from flrcore.curves.spaces import GridLike
from flrcore.errors import InputError
from flrcore.inference.comparison import Comparison
from flrcore.inference.components import choose_components
from flrcore.inference.decide import decide
from flrcore.inference.design import Method, design_of, distance_index, paper
from flrcore.inference.measure import measure

_CONCLUSIONS = {
    "deviation": "the distance exceeds the tolerance",
    "equivalent": "the distance is within the tolerance",
    "inconclusive": "the curves do not show on which side of the tolerance the distance lies",
}


@dataclass(frozen=True)
class RelevantTest:
    """The outcome of `relevant_test`. All figures are distances, not squares.

    `lower` and `upper` are each a one-sided 1 - alpha bound: any tolerance below `lower` would give
    `deviation`, and any above `upper` would give `equivalent`. `share` is the part of the variance of X
    that the k components hold. `reason` names the safeguard, if any, that made the test inconclusive.
    `y_length` is the sum of Y's weights; a distance over its root is a root mean square.
    """

    decision: str
    estimate: float
    lower: float
    upper: float
    statistic: float
    p_deviation: float
    p_equivalence: float
    tolerance: float
    alpha: float
    distance: str
    method: str
    k: int
    share: float
    reason: str
    y_length: float = 1.0

    def __str__(self) -> str:
        limit = f"{self.tolerance:.4g}"
        scale = (
            f"\ny_grid has length {self.y_length:.4g}, so distances are {np.sqrt(self.y_length):.3g} times a root "
            "mean square; y_grid=Space.mean_over(grid) gives that instead"
        )
        return (
            f"{self.decision}: {self.reason or _CONCLUSIONS[self.decision]}\n"
            f"{self.distance} distance {self.estimate:.4g}, with one-sided {100 * (1 - self.alpha):g}% "
            f"bounds {self.lower:.4g} and {self.upper:.4g}\n"
            f'deviation:   "at most {limit}" against "more than {limit}", p = {self.p_deviation:.3g}\n'
            f'equivalence: "at least {limit}" against "less than {limit}", p = {self.p_equivalence:.3g}\n'
            f"method {self.method}, k = {self.k} ({self.share:.1%} of the variance of X)"
            f"{'' if np.isclose(self.y_length, 1) else scale}"
        )


def relevant_test(
    x: ArrayLike,
    y: ArrayLike,
    tolerance: float,
    s0: ArrayLike | None = None,
    reference: tuple[ArrayLike, ArrayLike] | None = None,
    distance: str = "slope",
    method: Method = "rotated",
    k: int | None = None,
    alpha: float = 0.05,
    x_grid: GridLike = None,
    y_grid: GridLike = None,
    *,
    fractions: Sequence[float] | None = None,
    frozen: bool = False,
    further: bool = True,
) -> RelevantTest:
    """Test whether S in Y = a + S X + e is further than `tolerance` from S0, and whether it is closer.

    With R = Y - a0 - S0 X, c_i = cov(R, <X, v_i>) and the k leading eigenpairs (l_i, v_i) of X, the squared
    distances are sum |c_i|^2 / l_i^2 ("slope"), sum |c_i|^2 / l_i ("prediction"), and the latter plus
    |mean R|^2 ("total"). The curves may depend on each other, so give them in time order.

    Args:
        x: (curves, points).
        y: (curves, points), or (curves,) for a scalar response.
        tolerance: The largest distance that does not matter.
        s0: The kernel of S0, (y points, x points), with a0 = 0. None is the zero operator.
        reference: The curves (x, y) from which a0 and S0 are estimated instead.
        distance: "slope", "prediction" or "total".
        method: "rotated", or "paper" for the test of Kutta, Dierickx and Dette (arXiv 2108.07098).
        k: The number of components. None takes the fewest that hold 95% of the variance of X.
        alpha: The level of each of the two one-sided tests.
        x_grid: The points' positions, or a `Space` for other weights. None is even on [0, 1].
        y_grid: The same for y. Distances integrate over it, so hours from 0 to 24 make them sqrt(24) times the
            root mean square of the gap. `Space.mean_over(hours)` keeps them, and the tolerance, in Y's unit.
        fractions: The prefixes of the paper's method, in place of 1/5 to 4/5.
        frozen: Take the model fitted on `reference` as exact, and ask whether that model still holds.
        further: Withhold `equivalent` unless components beyond k agree. False asks about the k components
            alone, and is blind to any change beyond them.

    Raises:
        InputError: An argument is malformed; as `InsufficientDataError`, the curves cannot support a test.

    >>> from flrcore import simulate
    >>> data = simulate(300, change=1.0, seed=1)
    >>> relevant_test(data.x, data.y, 0.3, s0=data.kernel, distance="prediction").decision
    'deviation'
    """
    which, design = distance_index(distance), design_of(method)
    check_tolerance(tolerance)
    if fractions is not None:
        if design.name != "paper":
            raise InputError('fractions belong to the paper\'s method; pass method="paper" with them.')
        design = paper(fractions)
    curves = PairedCurves.read(x, y, x_grid, y_grid)
    count, past = len(curves.x), curves.reference(reference, s0, frozen)
    # Curves are taken in no more dimensions than they span.
    if past is None:
        expected = np.zeros_like(curves.y) if s0 is None else curves.x @ curves.operator(s0).T
        xs, ys = reduced(curves.x)[0], reduced(np.vstack([curves.y, expected]))[0]
        components, share = choose_components(xs, ys[:count], k, "sample", count, design)
        comparison = Comparison.known(xs, ys[:count], ys[count:], components)
    else:
        xs, ys = reduced(np.vstack([curves.x, past.x]))[0], reduced(np.vstack([curves.y, past.y]))[0]
        components, share = choose_components(xs[count:], ys[count:], k, "reference", count, design)
        sample, earlier = (xs[:count], ys[:count]), (xs[count:], ys[count:])
        comparison = Comparison.fitted(sample, earlier, components, design, frozen)
    measured = measure([comparison], design, further)
    require(measured.reason[0].replace("window", "sample"))
    verdicts = decide(measured.values[:, which], tolerance, alpha, design)
    return RelevantTest(
        **{name: values.item() for name, values in verdicts._asdict().items()},
        tolerance=float(tolerance),
        alpha=alpha,
        distance=distance,
        method=design.name,
        k=components,
        share=share,
        y_length=float(curves.y_space.weights.sum()),
    )
