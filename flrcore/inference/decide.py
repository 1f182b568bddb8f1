"""Turn measurements into bounds, p-values and decisions for a tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Texts
from flrcore.inference.design import ROTATED, Method, design_of
from flrcore.inference.evidence import Evidence
from flrcore.inference.law import critical_value, tail

_FURTHER = "within the tolerance in the main patterns of X, but a larger change may lie in its finer detail"
_UNSEEN = "beyond the tolerance, but X has gone beyond what the reference could learn from"


@dataclass(frozen=True)
class Verdicts:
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
    """Decide each row of `values`, the packed evidence of one distance."""
    design = design_of(method)
    limit = np.broadcast_to(np.asarray(tolerance, dtype=float), len(values))
    estimate, allowance, below, above, screen = Evidence.unpack(values.copy())
    critical, scale = critical_value(alpha, design), 2 * design.power

    plain_lower = below.truth_at(critical) ** (1 / scale)
    plain_upper = above.truth_at(-critical) ** (1 / scale)
    screened = np.sqrt(screen.truth_at(-critical_value(alpha, ROTATED)))
    with np.errstate(over="ignore"):
        statistic = below.statistic((limit + allowance) ** scale)
        p_equivalence = np.fmax(
            tail(-above.statistic(limit**scale), design), tail(-screen.statistic(limit**2), ROTATED)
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
