"""How large a model's errors are at each level of Y that it expects, and the band that holds them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats

COVERAGE = 0.95
"""The coverage of every band and interval."""
_GROUPS, _FEWEST_IN_A_GROUP = 6, 20
# Neighbouring periods resemble each other, so a group's mean varies this many times more than if they did not.
_DEPENDENCE = 3
# No period is given less than this share of the usual error, since a dry or windless day says little.
_QUIETEST = 0.5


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
        """Return the factor at these levels. Above the highest group it goes on rising, if it rose to there."""
        factors = np.interp(levels, self.levels, self.factors)
        if len(self.levels) > 1 and self.factors[-1] > self.factors[-2] and self.levels[-1] > self.levels[-2]:
            slope = (self.factors[-1] - self.factors[-2]) / (self.levels[-1] - self.levels[-2])
            factors += slope * np.maximum(levels - self.levels[-1], 0)
        return np.maximum(factors, _QUIETEST)


def band_width(residuals: Floats, noise_factor: Floats) -> float:
    """Return half the width, at a noise factor of 1, of the band that holds 95% of the residuals' means."""
    # Periods at the floor of the noise factor are quieter than it says, and would narrow the band of the others.
    errors = np.sort((np.abs(mean_values(residuals)) / noise_factor)[noise_factor > _QUIETEST])
    return float(errors[min(int(COVERAGE * (len(errors) + 1)), len(errors) - 1)])


def period_figures(y: Floats, expected: Floats, reach: Floats) -> Floats:
    """Return each period's expected mean, the limits of a band of this `reach`, and its root mean square gap."""
    means = mean_values(expected)
    return np.column_stack([means, means - reach, means + reach, np.sqrt(squared_norms(y - expected))])


def mean_values(curves: Floats) -> Floats:
    """Return the mean value of each curve, from its values over the root of their number."""
    return np.asarray(curves.sum(axis=-1) / np.sqrt(curves.shape[-1]))
