"""Batches of windows, each paired with what its reference expects of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.design import ROTATED, Design
from flrcore.inference.reference import Comparison, Modelled
from flrcore.inference.samples import Reasons, Samples, batches, lengths, samples_of, too_short

# Keeps a Y that is 0 throughout, as expected, from giving 0 / 0.
_TINY = 1e-200
# Squared residuals beyond 10 to this power, either way, could overflow or vanish in single precision.
_SINGLE_EXPONENT = 24


@dataclass(frozen=True)
class Pairs:
    """A batch of m windows that share their number of components. Their `y` is the residual from the reference."""

    index: Ints  # of the windows, among all those asked for
    components: int
    windows: Samples
    modelled: Modelled
    rounding: Floats  # (m,): a squared distance that is too small to tell from rounding error

    @cached_property
    def model(self) -> Ints:
        """Which model each window has."""
        return self.modelled.of_windows(self.index)

    @property
    def reference_curves(self) -> Ints | None:
        """How many curves each window's reference has, if that is known."""
        return None if self.modelled.fitted_on is None else lengths(self.modelled.fitted_on)[self.model]

    def in_each_distance(self, squared: Floats) -> Floats:
        """(m, 3): the most that a squared gap of this size, on the components, counts in each distance."""
        return np.column_stack(
            [ratio(squared, self.windows.eigenvalues[:, self.components - 1]), squared, squared]
        )

    @property
    def floor(self) -> Floats:
        """(m, 3): `rounding` in each distance."""
        return self.in_each_distance(self.rounding) + _TINY

    @property
    def allowance(self) -> Floats | float:
        """(m, 3): how much of each distance may come from X that the reference could not learn from."""
        if self.modelled.allowance is None:
            return 0.0
        return np.sqrt(self.in_each_distance(self.windows.mean_of(self.modelled.allowance**2)))

    def by_model(self) -> Iterator[tuple[slice, int]]:
        """Each run of windows that have the same model, and that model."""
        edges = np.flatnonzero(np.diff(self.model, prepend=-1, append=-1)).tolist()
        return ((slice(start, stop), self.model[start]) for start, stop in pairwise(edges))


def pair_up(
    given: Comparison, components: Ints, reasons: Reasons, design: Design = ROTATED, single: bool = False
) -> Iterator[Pairs]:
    """Yield windows in batches, in the design's blocks, and fill in `reasons` for any that cannot be compared."""
    x, y, windows = given.x, given.y, given.windows
    reasons[:] = np.where(
        reasons == "", too_short(windows, design.curves_needed(components), "window"), reasons
    )
    with np.errstate(over="ignore", invalid="ignore"):
        residuals, sizes = y - given.modelled.expected, squared_norms(y)
        squares = squared_norms(residuals)
        if single and (np.abs(np.log10(squares[squares != 0])) < _SINGLE_EXPONENT).all():
            residuals = residuals.astype(np.float32)
    for index, k in batches(windows, components, reasons == "", max(x.shape[1], y.shape[1])):
        samples = samples_of(x, residuals, windows[index], design, given.calendar)
        reasons[index] = samples.faults(k, "window", y_may_be_flat=True)
        if k <= x.shape[1]:
            yield Pairs(index, k, samples, given.modelled, ROUNDING**2 * samples.mean_of(sizes))
