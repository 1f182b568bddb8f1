"""The evidence of a window, which holds for any tolerance, and the bounds, p-values and decision for one."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Texts
from flrcore.inference.design import ROTATED, Method, design_of
from flrcore.inference.law import critical_value, tail

_FURTHER = "within the tolerance in the main patterns of X, but a larger change may lie in its finer detail"
_UNSEEN = "beyond the tolerance, but X has gone beyond what the reference could learn from"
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
        """Return the inverse of `statistic`, floored at 0."""
        base = np.maximum(1 - self.power * statistic * self.normaliser / self.whole, 0)
        return np.maximum(self.whole * base ** (1 / self.power) - self.bias, 0)


UNMEASURED = Pivot(*np.full(4, np.nan))


class Evidence(NamedTuple):
    """The estimate of some windows' distances, and a pivot for each bound. The fields broadcast to one shape."""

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


class Verdicts(NamedTuple):
    """The bounds, p-values and decision of each window.

    The decision is `deviation` iff lower > tolerance, `equivalent` iff upper < tolerance, `not_evaluated` where the
    measurement or the tolerance is NaN, and else `inconclusive`.
    `reason` is empty unless a safeguard is what made the decision inconclusive.
    """

    estimate: Floats
    lower: Floats
    upper: Floats
    statistic: Floats
    p_deviation: Floats
    p_equivalence: Floats
    decision: Texts
    reason: Texts


def decide(
    values: Floats, tolerance: Floats | float, alpha: float = 0.05, method: Method = "rotated"
) -> Verdicts:
    """Decide each piece of packed evidence, which lies along the last axis of `values`."""
    design, limit = design_of(method), np.asarray(tolerance, dtype=float)
    estimate, allowance, below, above, screen = Evidence.unpack(values.copy())
    critical = critical_value(alpha, design)
    plain_lower, plain_upper = np.sqrt(below.truth_at(critical)), np.sqrt(above.truth_at(-critical))
    screened = np.sqrt(screen.truth_at(-critical_value(alpha, ROTATED)))
    with np.errstate(over="ignore"):
        statistic = below.statistic((limit + allowance) ** 2)
        p_equivalence = np.fmax(
            tail(-above.statistic(limit**2), design), tail(-screen.statistic(limit**2), ROTATED)
        )
    # The corrections move each pivot's centre, but an estimate within the tolerance is never a deviation,
    # nor one beyond it equivalent.
    lower = np.clip(plain_lower - allowance, 0, estimate)
    statistic = np.where(estimate <= limit, np.minimum(statistic, 0), statistic)
    p_equivalence = np.where(estimate >= limit, np.maximum(p_equivalence, 0.5), p_equivalence)
    upper = np.maximum(estimate, np.fmax(plain_upper, screened))

    decision = np.select(
        [np.isnan(statistic), lower > limit, upper < limit],
        ["not_evaluated", "deviation", "equivalent"],
        "inconclusive",
    )
    held_back = decision == "inconclusive"
    within, beyond = np.maximum(plain_upper, estimate) < limit, np.minimum(plain_lower, estimate) > limit
    reason = np.select([held_back & within, held_back & beyond], [_FURTHER, _UNSEEN], "")
    return Verdicts(
        estimate, lower, upper, statistic, tail(statistic, design), p_equivalence, decision, reason
    )
