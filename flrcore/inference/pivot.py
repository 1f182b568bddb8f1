"""The statistic behind one bound, as a function of the tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats

# Noise-free data leave a normaliser of pure rounding error, which must not decide a tie with the tolerance.
_LEAST_RELATIVE_NORMALISER = 1e-9


@dataclass(frozen=True)
class Pivot:
    """Compares a measured value with a hypothetical true one plus the bias, after raising both to `bend`.

    With a bend of 1 the statistic is (whole - bias - truth) / normaliser. A smaller bend allows for an
    error that grows with the value. All fields have one shape, or broadcast to it.
    """

    whole: Floats
    bias: Floats
    normaliser: Floats
    bend: Floats

    def pack(self, floor: Floats) -> Floats:
        """The fields along a new last axis, kept clear of the rounding error `floor`."""
        least = np.maximum(floor, _LEAST_RELATIVE_NORMALISER * self.whole)
        fields = np.maximum(self.whole, floor), self.bias, np.maximum(self.normaliser, least), self.bend
        return np.stack(np.broadcast_arrays(*fields), axis=-1)

    def statistic(self, truth: Floats) -> Floats:
        relative = (truth + self.bias) / self.whole
        return self.whole / self.normaliser * (1 - relative**self.bend) / self.bend

    def truth_at(self, statistic: float) -> Floats:
        """The inverse of `statistic`, floored at 0."""
        base = 1 - self.bend * statistic * self.normaliser / self.whole
        truth: Floats = np.maximum(
            self.whole * np.sign(base) * np.abs(base) ** (1 / self.bend) - self.bias, 0
        )
        return truth
