"""One segment's periods after its reference, as the alarm takes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs
from flrcore.arrays import Floats, Ints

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
    """Usable periods in time order, in coordinates whose norm is the root mean square.

    Attributes:
        periods: (n,): their rising numbers; gaps are allowed.
        values: (n, q): observed less expected.
        scores: (n, z), with their `scale`, from `Directions`.
        errors: The reference's out-of-fold residuals, or None for a known relation.
        estimated: Whether the model's own sampling error counts.
        with_level: Whether a gap that does not depend on X counts, as it does for the total distance.
        calendar: (n, 7): marks of the days of the week from Monday, whose column may be left out.
        noise_factor: (n,): each period's standard deviation over that of the `errors`.
        allowance: (n,): the gap that an unusual X may account for.
        expected: (n, q), and `x_mean`: (n,), the mean of X in its own unit. They serve only to describe a change.
    """

    periods: Ints
    values: Floats
    scores: Floats
    scale: float
    errors: Floats | None
    estimated: bool = True
    with_level: bool = True
    calendar: Floats | None = None
    noise_factor: Floats | None = None
    allowance: Floats | None = None
    expected: Floats | None = None
    x_mean: Floats | None = None

    @property
    def weekday(self) -> Ints | None:
        """From 0 for Monday, or None if a gap on some days of the week is not sought."""
        if self.calendar is None or not self.calendar.shape[1] or not self.with_level:
            return None
        return (self.calendar @ np.arange(7 - self.calendar.shape[1], 7)).astype(np.int64) % 7
