"""Turn measurements into bounds, p-values and decisions for a tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Texts
from flrcore.design import ROTATED, Design, Method, design_of
from flrcore.law import critical_value, tail

_FURTHER = "within the tolerance on the leading components, but further components may hold a larger change"
_UNSEEN = "beyond the tolerance, but X has moved into directions that the reference could not fit"


@dataclass(frozen=True)
class Verdicts:
    """One entry per window. The decision is `deviation` iff lower > tolerance, `equivalent` iff
    upper < tolerance, `not_evaluated` where the measurement or the tolerance is NaN, else `inconclusive`.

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


@dataclass(frozen=True)
class _Pivot:
    """Compares the measured value with the tolerance plus the bias, under the design's bends."""

    whole: Floats
    bias: Floats
    normaliser: Floats
    design: Design

    @classmethod
    def of(cls, fields: Floats, design: Design) -> "_Pivot":
        whole, bias, normaliser = fields.T
        if design.refit:
            return cls(whole, bias, normaliser, design)
        # A squared distance is never negative, so one that falls short of its bias counts as equal to it.
        return cls(np.maximum(whole, bias), np.maximum(bias, 0), normaliser, design)

    def statistic(self, tolerance: Floats) -> Floats:
        relative = (tolerance ** (2 * self.design.power) + self.bias) / self.whole
        bend = np.where(relative < 1, *self.design.bends)
        return self.whole / self.normaliser * (1 - relative**bend) / bend

    def tolerance_at(self, statistic: float) -> Floats:
        """The inverse of `statistic`, floored at 0."""
        bend = self.design.bends[statistic < 0]
        base = 1 - bend * statistic * self.normaliser / self.whole
        scaled = self.whole * np.sign(base) * np.abs(base) ** (1 / bend) - self.bias
        distance: Floats = np.maximum(scaled, 0) ** (0.5 / self.design.power)
        return distance


def decide(
    values: Floats, tolerance: Floats | float, alpha: float = 0.05, method: Method = "rotated"
) -> Verdicts:
    """Decide each row of `values`, the (windows, FIELDS) measurements of one distance."""
    design = design_of(method)
    limit = np.broadcast_to(np.asarray(tolerance, dtype=float), len(values))
    narrow, wide, allowance = (
        _Pivot.of(values[:, :3], design),
        _Pivot.of(values[:, 3:6], ROTATED),
        values[:, 6],
    )
    critical = critical_value(alpha, design)

    plain_lower, plain_upper = narrow.tolerance_at(critical), narrow.tolerance_at(-critical)
    lower = np.maximum(plain_lower - allowance, 0)
    upper = np.fmax(plain_upper, wide.tolerance_at(-critical_value(alpha, ROTATED)))
    with np.errstate(over="ignore"):
        statistic = narrow.statistic(limit + allowance)
        p_equivalence = np.fmax(tail(-narrow.statistic(limit), design), tail(-wide.statistic(limit), ROTATED))

    decision = np.select(
        [np.isnan(statistic), lower > limit, upper < limit],
        ["not_evaluated", "deviation", "equivalent"],
        "inconclusive",
    )
    held_back = decision == "inconclusive"
    reason = np.select(
        [held_back & (plain_upper < limit), held_back & (plain_lower > limit)], [_FURTHER, _UNSEEN], ""
    )
    estimate = narrow.tolerance_at(0.0)
    return Verdicts(
        estimate, lower, upper, statistic, tail(statistic, design), p_equivalence, decision, reason
    )
