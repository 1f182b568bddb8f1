"""What a method makes of a window before any tolerance is known: an estimate, and a pivot for each bound."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats

# Noise-free data leave a normaliser of pure rounding error, which must not decide a tie with the tolerance.
_LEAST_RELATIVE_NORMALISER = 1e-9


class Pivot(NamedTuple):
    """Compares a measured value with a hypothetical true one plus the bias, after raising both to `power`.

    With a power of 1 the statistic is (whole - bias - truth) / normaliser. A smaller one allows for an
    error that grows with the value.
    """

    whole: Floats
    bias: Floats
    normaliser: Floats
    power: Floats | float

    def above(self, floor: Floats) -> "Pivot":
        """Return this pivot with its value and normaliser raised to at least the rounding error `floor`."""
        least = np.maximum(floor, _LEAST_RELATIVE_NORMALISER * self.whole)
        return self._replace(
            whole=np.maximum(self.whole, floor), normaliser=np.maximum(self.normaliser, least)
        )

    def statistic(self, truth: Floats) -> Floats:
        return (
            self.whole / self.normaliser * (1 - ((truth + self.bias) / self.whole) ** self.power) / self.power
        )

    def truth_at(self, statistic: float) -> Floats:
        """The inverse of `statistic`, floored at 0."""
        base = np.maximum(1 - self.power * statistic * self.normaliser / self.whole, 0)
        return np.maximum(self.whole * base ** (1 / self.power) - self.bias, 0)


UNMEASURED = Pivot(*np.full(4, np.nan))


class Evidence(NamedTuple):
    """The estimate and pivots of some windows. All fields broadcast to one shape, and `pack` stacks them."""

    estimate: Floats
    allowance: Floats | float  # the part of the distance that X unseen in the reference may account for
    lower: Pivot
    upper: Pivot
    screen: Pivot = UNMEASURED  # a second upper bound, on further components too; always the default method's

    def pack(self) -> Floats:
        return np.stack(np.broadcast_arrays(*self[:2], *self.lower, *self.upper, *self.screen), axis=-1)

    @classmethod
    def unpack(cls, values: Floats) -> "Evidence":
        estimate, allowance, *pivots = np.moveaxis(values, -1, 0)
        return cls(estimate, allowance, Pivot(*pivots[:4]), Pivot(*pivots[4:8]), Pivot(*pivots[8:]))


FIELDS = 2 + 3 * len(Pivot._fields)
