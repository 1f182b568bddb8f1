"""How the size of a model's errors depends on the level of Y that it expects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats

_GROUPS, _FEWEST_IN_A_GROUP = 6, 20
# Neighbouring periods resemble each other, so a group's mean varies this many times more than if they did not.
_DEPENDENCE = 3
QUIETEST = 0.5
"""No period is given less than this share of the usual error, since a dry or calm day says little."""


@dataclass(frozen=True)
class VarianceFunction:
    """The root mean square error at each of some rising `levels`, as a multiple of that at all levels."""

    levels: Floats
    factors: Floats

    @classmethod
    def fit(cls, levels: Floats, squares: Floats) -> Self:
        """Average the squared errors in groups of similar level, and shrink differences that chance explains."""
        count, order = min(max(len(levels) // _FEWEST_IN_A_GROUP, 1), _GROUPS), np.argsort(levels)
        group, relative = np.arange(len(order)) * count // len(order), ratio(squares[order], squares.mean())
        sizes = np.bincount(group)
        centres, means, second = (
            np.bincount(group, v) / sizes for v in (levels[order], relative, relative**2)
        )
        # Gamma deviance compares groups by their ratio, so that a quiet one counts as much as a noisy one.
        observed = 2 * np.sum(means - 1 - np.log(means.clip(1e-3)))
        chance = _DEPENDENCE * np.sum((ratio(second, means**2) - 1).clip(0) / sizes)
        weight = max(1 - chance / observed, 0) if observed > 0 and squares.any() else 0
        return cls(centres, np.sqrt(1 + weight * (means - 1)))

    def at(self, levels: Floats) -> Floats:
        """The factor at these levels. Above the highest group it goes on rising, if it rose to there."""
        factors = np.interp(levels, self.levels, self.factors)
        if len(self.levels) > 1 and self.factors[-1] > self.factors[-2] and self.levels[-1] > self.levels[-2]:
            slope = (self.factors[-1] - self.factors[-2]) / (self.levels[-1] - self.levels[-2])
            factors += slope * np.maximum(levels - self.levels[-1], 0)
        return np.maximum(factors, QUIETEST)
