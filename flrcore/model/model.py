"""The model of a reference: what Y to expect of any period, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.model.band import VarianceFunction, mean_values
from flrcore.model.drivers import Drivers
from flrcore.model.pointwise import Pointwise
from flrcore.model.selection import DAYS_FOR_A_SEASON
from flrcore.model.support import FAR, NEAR, Support
from flrcore.model.terms import Regressors, Term

# Cooling is often twice as steep as heating.
_TURN = 2
# A closure at the year's end begins and ends on other days in other years, by up to this many.
_CLOSURE_MARGIN = 3
# Up to this noise factor, the noise counts as even. Beyond it, each unit allows so many standard errors.
_EVEN_NOISE, _STANDARD_ERRORS = 1.75, 6


@dataclass(frozen=True)
class Episode:
    """Some `periods` of a reference, in which Y stood apart from the rest.

    Attributes:
        size: The root mean square of the gap.
        gap: Its mean, signed.
        left_out: Whether the model was fitted without these periods.
    """

    periods: range
    size: float
    gap: float
    left_out: bool


@dataclass(frozen=True)
class Step:
    """A lasting change inside a reference, from `period` on, with its root mean square `size` and mean `gap`."""

    period: int
    size: float
    gap: float


@dataclass(frozen=True)
class Expectation:
    """What a model makes of n periods.

    Attributes:
        features: (n, f): what the model's coefficients multiply, the constant included.
        expected: (n, q): the expected Y.
        noise_factor: (n,): the size of each period's error, as a multiple of the model's `error`.
        allowance: (n,): the gap, in Y's unit, that the model's error at an unusual X may account for.
        outside: (n,): which X has left the reference, or -1. Y is then expected as at the reference's edge.
    """

    features: Floats
    expected: Floats
    noise_factor: Floats
    allowance: Floats
    outside: Ints

    @classmethod
    def exact(cls, expected: Floats) -> "Expectation":
        """Return the expectation of a relation that is known, and so holds for any X."""
        n = len(expected)
        return cls(expected[:, :0], expected, np.ones(n), np.zeros(n), np.full(n, -1))

    @classmethod
    def joined(cls, parts: Sequence["Expectation"]) -> "Expectation":
        """Return the expectations of several models, one after another. Their features differ, and are left out."""
        _, expected, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.vstack(expected)[:, :0], np.vstack(expected), *map(np.concatenate, others))


@dataclass(frozen=True)
class Model:
    """Y = features @ coefficients + a pointwise response + noise. The features are X's components and the terms.

    Attributes:
        terms: The terms in use.
        groups: The groups of `regressors` in use.
        mapping: (their columns, f): turns them into the features.
        coefficients: (f, q).
        influence: (12, f, q): the jackknife's share of each consecutive block in the error of the coefficients.
            None for a frozen model, which is taken as exact.
        periods: The periods that the model was fitted on.
        residuals: (periods, q): out of fold, so as large as those of new periods.
        noise_factor: (periods,): as in `Expectation`.
        error: The root mean square of the residuals.
        band: Half the width of the band for a period's mean, at a noise factor of 1.
        closure: The root mean square effect of the closure at the year's end, or 0.
        spread: The root of the total variance of Y.
        mean_size: The mean absolute value of Y.
        components: How many features, after the constant, are the leading components of X that tests compare.
        support: The region of X in the reference. None where X is not a curve's spline coordinates.
        unfitted: (p, u): the directions of X that the model has no response to.
        reach: The reference's furthest X along those directions.
        gain: The ratio of the spreads of Y and X.
        outliers: The periods that were left out singly.
        steps: The lasting changes that were fitted. New periods are expected to follow the last.
    """

    terms: tuple[Term, ...]
    regressors: Regressors
    groups: tuple[str, ...]
    mapping: Floats
    coefficients: Floats
    pointwise: Pointwise | None
    influence: Floats | None
    periods: Ints
    residuals: Floats
    variance: VarianceFunction
    noise_factor: Floats
    error: float
    band: float
    closure: float
    spread: float
    mean_size: float
    components: int
    support: Support | None
    unfitted: Floats
    reach: float
    gain: float
    outliers: Ints
    steps: tuple[Step, ...]
    episodes: tuple[Episode, ...] = ()

    @property
    def r_squared(self) -> float:
        """The share of Y's variance that the model explains out of sample."""
        return max(1 - (self.error / self.spread) ** 2, 0) if self.spread else 0

    def frozen(self) -> Self:
        return replace(self, influence=None)

    def compact(self) -> Self:
        """Return this model with its largest arrays in single precision, since seven digits of an error are plenty."""
        if not 1e-15 < self.error < 1e15:
            return self
        large = {"residuals": self.residuals, "influence": self.influence}
        single: dict[str, Any] = {name: np.float32(each) for name, each in large.items() if each is not None}
        return replace(self, **single)

    def features(self, drivers: Drivers) -> Floats:
        return np.hstack([*self.regressors.of(drivers, self.groups).values()]) @ self.mapping

    def predict(self, drivers: Drivers, features: Floats | None = None) -> Floats:
        """Return the fitted response, extrapolated however far X is from the reference, as (n, q)."""
        expected = (self.features(drivers) if features is None else features) @ self.coefficients
        return expected + self.pointwise.predict(drivers.values) if self.pointwise else expected

    def expect(self, drivers: Drivers) -> Expectation:
        """Return the expected Y, with all that a test of it needs."""
        features, outside = self.features(drivers), np.full(len(drivers), -1)
        expected = self.predict(drivers, features)
        unseen = np.sqrt(squared_norms((drivers.x - self.regressors.centre) @ self.unfitted))
        allowance = self.gain * np.maximum(unseen - self.reach, 0)
        overshoot = self.support.overshoot(drivers) if self.support else np.zeros(len(drivers))
        # A frozen model is asked whether it still holds, so only an X that has left the reference excuses it.
        excused = overshoot > (FAR if self.influence is None else -np.inf)
        if self.support and len(rows := np.flatnonzero(excused & (overshoot > 0))):
            beyond, far = drivers[rows], overshoot[rows] > FAR
            nearest = self.support.nearest(beyond)
            held_features = self.features(nearest)
            held = self.predict(nearest, held_features)
            # Beyond the range that the reference saw, the response may go on as fitted or stop altogether.
            extrapolated = np.sqrt(squared_norms(expected[rows] - held)) * (overshoot[rows] > NEAR)
            allowance[rows] += self._turn(self.support, beyond) + extrapolated + _TURN * self.spread * far
            features[rows[far]], expected[rows[far]] = held_features[far], held[far]
            outside[rows[far]] = self.support.furthest(beyond)[far]
        n, distance = len(self.periods), squared_norms(features)
        squared_factor = self.variance.at(mean_values(expected)) ** 2
        squared_factor *= ((n + distance) / (n + features.shape[1])).clip(1)
        # Tests count the model's error by the noise of their own periods. Where a few storms hold most of the
        # reference's noise, that error is far larger in quiet periods than their noise says.
        uneven = max(self.variance.factors.max() - _EVEN_NOISE, 0)
        allowance += _STANDARD_ERRORS * uneven * self.error * np.sqrt(distance / n)
        if self.closure:
            squared_factor += drivers.year_end_share(_CLOSURE_MARGIN) * ratio(self.closure**2, self.error**2)
        return Expectation(features, expected, np.sqrt(squared_factor), allowance * excused, outside)

    def departure(self, x: Floats) -> tuple[float, float]:
        """Say how far some X is from the reference's: the shift of its mean, in units of the reference's spread of X,
        and the share of its curves that are over 3 standard deviations out on a leading component.
        """
        shift = ratio(np.linalg.norm(x.mean(axis=0) - self.regressors.centre).item() * self.gain, self.spread)
        scores = (x - self.regressors.centre) @ self.mapping[1 : 1 + x.shape[1], 1 : 1 + self.components]
        return float(shift), float((np.abs(scores) > 3).any(axis=1).mean())

    def as_last_regime(self, drivers: Drivers, y: Floats) -> Floats:
        """Return the Y that periods of the reference would have had, had the last step come before them all."""
        if not self.steps:
            return y
        later = replace(drivers, periods=drivers.periods.clip(self.steps[-1].period))
        return y + (self.features(later) - self.features(drivers)) @ self.coefficients

    def _turn(self, support: Support, drivers: Drivers) -> Floats | float:
        """Return the allowance for a season that the reference never saw, in which heating may turn into cooling."""
        covered = (np.ptp(self.periods) - np.diff(self.periods).max()) * drivers.length
        if drivers.days is None or covered >= DAYS_FOR_A_SEASON:
            return 0
        now, before = squared_norms(support.excess(np.array([drivers.x, drivers.before]), drivers.widths))
        return np.asarray(_TURN * self.gain * self.r_squared * np.sqrt(now) * (before > 0))
