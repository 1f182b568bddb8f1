"""Turn a squared distance and the moments of its error into the default method's pivots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.inference import tuned
from flrcore.inference.decide import Pivot
from flrcore.inference.design import ROTATED
from flrcore.inference.influence import variance_of


@dataclass(frozen=True)
class Moments:
    """A squared distance and the moments of its error, for m windows and 3 distances."""

    whole: Floats
    noise: Floats  # the expected squared length of the error in the gap
    noise_shares: Floats  # (m, 3, blocks): each block's share in the error that comes from the errors of Y
    x_shares: Floats  # the same for the error that comes from which curves X the sample happens to hold

    @cached_property
    def variance(self) -> Floats:
        return variance_of(self.noise_shares + self.x_shares)

    @cached_property
    def bias(self) -> Floats:
        """Noise along the gap makes it longer or shorter alike; only noise across it always adds length."""
        return np.maximum(self.noise - ratio(variance_of(self.noise_shares), 4 * self.whole), 0)

    @cached_property
    def estimate(self) -> Floats:
        return np.maximum(self.whole - self.bias, 0)

    def lower(self, hidden: Floats, missed: Floats) -> Pivot:
        """Return the pivot of the lower bound. Slow drift may add a `hidden` bias and a `missed` variance."""
        # The slope's error is led by its weakest component alone, and too skewed to be discounted.
        variance = np.column_stack([self.variance[:, 0], self._net_variance[:, 1:]])
        return self._pivot(self.bias + hidden, variance + missed, 0.0, 0.5)

    def upper(self, leaked: Floats) -> Pivot:
        """Return the pivot of the upper bound. Error in the eigenvectors may have moved `leaked` beyond them."""
        powers = np.array([0.5, tuned.UPPER_POWER, tuned.UPPER_POWER])
        pivot = self._pivot(self.bias, self.variance, tuned.X_SHORTFALL, powers)
        return pivot._replace(whole=pivot.whole + leaked)

    def screen(self) -> Pivot:
        """Return an upper bound for a sum over many components, which is close to normal.

        It has no allowance for X falling short, with which one smog episode withholds `equivalent` for months.
        """
        return self._pivot(self.bias, self._net_variance, 0.0, 1.0)

    @cached_property
    def _signal_share(self) -> Floats:
        return ratio(self.estimate, self.whole)

    @property
    def _net_variance(self) -> Floats:
        return self.variance * (self._signal_share + tuned.NOISE_VARIANCE * (1 - self._signal_share))

    def _pivot(self, bias: Floats, variance: Floats, shortfall: float, power: Floats | float) -> Pivot:
        # A true squared distance is never negative, so a value short of its bias counts as equal to it.
        whole = np.maximum(self.whole, bias)
        relative_error = ratio(np.sqrt(variance * ratio(whole, self.whole)), whole)
        # Only the true gap can have fallen short through X; the rest of the measured one is noise.
        raised = whole + shortfall * self._signal_share**2 * ratio(variance_of(self.x_shares), whole)
        return Pivot(raised, bias, np.sqrt(ROTATED.spectrum.sum()) * relative_error * raised, power)
