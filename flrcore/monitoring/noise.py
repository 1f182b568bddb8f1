"""The noise of a steady relation: its principal directions, and how the errors along each of them persist.

The errors along a direction are taken as a sum of independent AR(1) series with fixed coefficients, which can stand
for white noise, for any one AR(1) series and for long memory. Their variances are fitted to the Allan variances of the
reference: those of the difference between two adjacent means of 1, 2, 4... periods.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.optimize import nnls

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.monitoring.moments import running

WEEK = 7
# The series that are tested hold these days of each week: all, the working days, the weekend, and a single day.
_DAYS = (WEEK, 5, 2, 1)
SHARES = np.array(_DAYS) / WEEK
_LONGEST_SUM = 728
_PERSISTENCE = np.array([0, 0.35, 0.62, 0.82, 0.95])
_SCALES = 2 ** np.arange(7)
_FOLDS = 4
# No direction is trusted to be quieter than this many tolerances.
_QUIETEST = 0.03
# Differences are winsorised at this many standard deviations, so that a few steps in a reference hide no later one.
# That keeps this share of the variance of normal errors.
_WINSORISED, _KEPT = 2.5, 0.978
# The variances from a reference that is worth only this many independent periods are doubled, as they are so uncertain.
_FEW = 24


@cache
def coarsening(points: int, fewest: int = 24) -> Floats:
    """Return the orthonormal columns that average runs of about four neighbouring points, `fewest` to 48 in all."""
    run = np.arange(points) * min(points, max(points // 4, fewest), 48) // points
    return np.asarray(np.eye(run[-1] + 1)[run] / np.sqrt(np.bincount(run)))


def coarsened(curves: Floats, fewest: int = 24) -> Floats:
    """Project curves on those runs, which never lengthens a gap."""
    return curves @ coarsening(curves.shape[1], fewest)


@dataclass(frozen=True)
class Noise:
    """Errors along their q principal directions, which are taken as independent, in units of the tolerance.

    Where a method takes a `subset`, that is a place in SHARES, and the errors are those of these days alone.

    Attributes:
        axes: (q, q): the directions, in columns.
        mixture: (5, q): the variance of each AR(1) series along each direction.
        fitted_on: The number of curves whose errors the model has absorbed, or inf for an exact model.
        usual_step: The median distance between consecutive errors.
    """

    axes: Floats
    mixture: Floats
    fitted_on: float
    usual_step: float

    @classmethod
    def of(cls, errors: Floats, estimated: bool) -> "Noise":
        """Learn the noise from out-of-fold errors in time order."""
        errors = errors - np.median(errors, axis=0)
        # In the sample that chose them, the minor directions look quieter than they are.
        moments, folds = errors.T @ errors, np.array_split(errors, _FOLDS)
        axes = np.linalg.eigh(np.stack([moments, *(moments - fold.T @ fold for fold in folds)]))[1]
        axes[1:] *= np.where(np.sum(axes[1:] * axes[0], axis=1, keepdims=True) < 0, -1, 1)
        mixture = _mixture(np.vstack([fold @ own for fold, own in zip(folds, axes[1:], strict=True)]))
        independent = len(errors) * ratio((1 - _PERSISTENCE) @ mixture, mixture.sum(axis=0))
        mixture *= 1 + (_FEW / np.maximum(independent, _FEW / 1.6)) ** 3
        mixture[0] += _QUIETEST**2
        step = np.sqrt(np.median(squared_norms(np.diff(errors, axis=0))))
        return cls(axes[0], mixture, len(errors) if estimated else np.inf, max(float(step), _QUIETEST))

    @cached_property
    def variance(self) -> Floats:
        return np.asarray(self.mixture.sum(axis=0))

    @cached_property
    def correlation(self) -> float:
        """The lag-1 autocorrelation of all directions together."""
        return float(_PERSISTENCE @ self.mixture.sum(axis=1) / self.variance.sum())

    @cached_property
    def innovation(self) -> Floats:
        """The variances of the errors after they are whitened with that `correlation`."""
        rho = self.correlation
        return np.asarray((1 + rho**2 - 2 * rho * _PERSISTENCE) @ self.mixture / (1 - rho**2))

    @cached_property
    def of_differences(self) -> Floats:
        """The variances of the difference between consecutive errors, for each subset."""
        return self.of_step(1, 1, np.arange(len(SHARES)))

    @property
    def short_lived(self) -> "Noise":
        """The noise without its most persistent series."""
        return replace(self, mixture=self.mixture * (_PERSISTENCE[-1] > _PERSISTENCE)[:, None])

    def of_mean(self, count: Ints | int, subset: Ints | int = 0) -> Floats:
        """Return the variances of the mean of `count` consecutive errors."""
        known = np.minimum(count, _LONGEST_SUM)
        return np.asarray(_of_sums()[subset, known] / (known * count)[..., None] @ self.mixture)

    def of_step(self, after: Ints | int, before: Ints | int, subset: Ints | int = 0) -> Floats:
        """Return the variances of the mean of `after` errors less that of the `before` errors that precede them."""
        return _of_step(after, before, subset) @ self.mixture

    def of_model(self, subset: Ints) -> Floats | float:
        """Return the variances of the error in the model's own level, which all periods share."""
        if self.fitted_on == np.inf:
            return 0.0
        return self.of_mean(np.ceil(self.fitted_on * SHARES[subset]).astype(np.int64), subset)

    @property
    def of_model_slope(self) -> float:
        """The variance of the error in the model's slope, over `innovation`. It was fitted without whitening."""
        return (1 + self.correlation**2) / (1 - self.correlation**2) / self.fitted_on


@cache
def _of_sums() -> Floats:
    """Return (subsets, count, 5): the variance of a sum of `count` terms of each AR(1) series of variance 1."""
    days, terms = np.array(_DAYS), np.arange(_LONGEST_SUM + 1)[:, None]
    decays = _PERSISTENCE ** np.diff(terms // days * WEEK + terms % days, axis=0)[..., None]
    with_earlier = np.zeros_like(decays)
    for term in range(1, _LONGEST_SUM):
        with_earlier[term] = (1 + with_earlier[term - 1]) * decays[term - 1]
    return running(1 + 2 * with_earlier).swapaxes(0, 1)


def _of_step(after: Ints | int, before: Ints | int, subset: Ints | int) -> Floats:
    sums, m, b = _of_sums(), np.asarray(after)[..., None], np.asarray(before)[..., None]
    late, early = sums[subset, after], sums[subset, before]
    return np.asarray(late / m**2 + early / b**2 - (sums[subset, after + before] - late - early) / (m * b))


def _mixture(errors: Floats) -> Floats:
    """Fit the AR(1) series' variances to each column's Allan variances, by weighted non-negative least squares."""
    n, sums = len(errors), running(errors)
    scales = _SCALES[max(n // 3, 1) >= _SCALES]
    observed = np.empty((len(scales), errors.shape[1]))
    for row, k in enumerate(scales):
        hop = max(k // 4, 1)
        squares = ((sums[2 * k :: hop] - 2 * sums[k:-k:hop] + sums[: -2 * k : hop]) / k) ** 2
        mean = np.full(len(squares), 1 / len(squares))
        observed[row] = mean @ squares
        for _ in range(3):
            observed[row] = mean @ np.minimum(squares, _WINSORISED**2 * observed[row]) / _KEPT
    design, fitted = _of_step(scales, scales, 0), observed
    for _ in range(2):
        weights = ratio(np.sqrt(n / scales - 1)[:, None], fitted)
        pairs = zip(design * weights.T[..., None], (observed * weights).T, strict=True)
        mixture = np.array([nnls(*pair)[0] for pair in pairs]).T
        fitted = design @ mixture
    return mixture
