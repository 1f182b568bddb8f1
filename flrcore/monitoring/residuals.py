"""One segment's periods after its reference, as the alarm takes them."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs
from flrcore.arrays import Bools, Floats, Ints

_MOST_SCORES = 4


@dataclass(frozen=True)
class Directions:
    """The leading components of X, along which a change of slope is sought.

    The norm of a slope on the scores is `scale` times its distance.
    """

    centre: Floats
    axes: Floats
    scale: float

    @classmethod
    def of(cls, x: Floats, distance: str, most: int | None = None) -> Self:
        centre = x[0] + (x - x[0]).mean(axis=0)
        variances, axes = leading_eigenpairs((x - centre).T @ (x - centre) / len(x))
        count = min(most or _MOST_SCORES, _MOST_SCORES, np.count_nonzero(variances > ROUNDING * variances[0]))
        if distance == "slope" and count:
            scale = float(np.sqrt(variances[0]))
            return cls(centre, axes[:, :count] / scale, scale)
        return cls(centre, axes[:, :count] / np.sqrt(variances[:count]), 1.0)

    def scores(self, x: Floats) -> Floats:
        return (x - self.centre) @ self.axes


@dataclass(frozen=True)
class Residuals:
    """Usable periods in time order, in coordinates whose norm is the root mean square. Indexing selects rows.

    Attributes:
        periods: (n,): their rising numbers; gaps are allowed.
        values: (n, q): observed less expected.
        scores: (n, z), with their `scale`, from `Directions`.
        errors: The reference's out-of-fold residuals, or None for a known relation.
        estimated: Whether the model's own sampling error counts.
        with_level: Whether a gap that does not depend on X counts, as it does for the total distance.
        weekday: (n,): from 0 for Monday, or None if a gap on some days of the week is not sought.
        noise_factor: (n,): each period's standard deviation over that of the `errors`.
        allowance: (n,): the gap that an unusual X may account for.
        expected: (n, q); `x_mean`, the mean of X in its own unit; and whether X is `outside` the reference's range.
            These only describe an incident.
    """

    periods: Ints
    values: Floats
    scores: Floats
    scale: float
    errors: Floats | None
    estimated: bool = True
    with_level: bool = True
    weekday: Ints | None = None
    noise_factor: Floats | float = 1.0
    allowance: Floats | float = 0.0
    expected: Floats | None = None
    x_mean: Floats | None = None
    outside: Bools | bool = False

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        by_row = {name: each for name, each in vars(self).items() if np.ndim(each) and name != "errors"}
        return replace(self, **{name: each[rows] for name, each in by_row.items()})


class Source(Protocol):
    """Residuals that may be computed only when their rows are asked for."""

    @property
    def periods(self) -> Ints: ...

    def __getitem__(self, rows: slice) -> Residuals: ...
