"""The noise of a steady relation: its directions, their variances, and how long each persists."""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.monitoring.constants import FEW, QUIETEST, WILD

WEEK = 7
MOST_DIRECTIONS = 48
_FOLDS = 4
_STRONGEST_CORRELATION = 0.95


def coarsened(curves: Floats) -> Floats:
    """Project curves on at most 48 runs of neighbouring points. A projection never lengthens a gap."""
    points = curves.shape[1]
    if points <= MOST_DIRECTIONS:
        return curves
    edges = np.arange(MOST_DIRECTIONS + 1) * points // MOST_DIRECTIONS
    coarse: Floats = np.add.reduceat(curves, edges[:-1], axis=1) / np.sqrt(np.diff(edges))
    return coarse


@dataclass(frozen=True)
class Noise:
    """Errors along their q principal directions, taken as independent, in units of the tolerance.

    Each direction is an AR(1) series, and so are its weekly means, which show slow wander that the
    first misses. `fitted_on` counts the curves whose errors the model has absorbed: inf for an exact model.
    """

    axes: Floats  # (q, q)
    variance: Floats
    correlation: Floats
    weekly_variance: Floats
    weekly_correlation: Floats
    fitted_on: float
    usual_step: float  # the median distance between consecutive errors

    @classmethod
    def of(cls, errors: Floats, estimated: bool) -> "Noise":
        """Learn the noise from out-of-fold errors in time order. What is uncertain is rounded up."""
        n = len(errors)
        errors = errors - np.median(errors, axis=0)
        sizes = np.sqrt(squared_norms(errors))
        limit = WILD * np.quantile(sizes, 0.9)
        errors = errors * ratio(np.minimum(sizes, limit), sizes)[:, None]
        errors -= errors.mean(axis=0)
        # In the sample that chose them, the minor directions look quieter than they are.
        moments = errors.T @ errors
        folds = np.array_split(errors, _FOLDS)
        axes = np.linalg.eigh(np.stack([moments, *(moments - fold.T @ fold for fold in folds)]))[1]
        axes[1:] *= np.where(np.sum(axes[1:] * axes[0], axis=1, keepdims=True) < 0, -1, 1)
        held_out = np.vstack([fold @ own for fold, own in zip(folds, axes[1:], strict=True)])

        squares = held_out**2
        variance, own = squares.mean(axis=0), _correlation(held_out, 1)
        daily, error = _pooled(own, (1 - own**2) / n, variance)
        variance *= ratio(1 - own**2, 1 - daily**2)
        daily = (daily + (1 + 3 * daily) / n + error).clip(0, _STRONGEST_CORRELATION)
        sums = np.cumsum(held_out, axis=0)
        weekly = (sums[WEEK:] - sums[:-WEEK]) / WEEK
        slow = (_correlation(weekly, WEEK) - np.sqrt(WEEK / n)).clip(0, _STRONGEST_CORRELATION)
        variance /= 1 - mean_variance(daily, n).clip(max=0.5)
        doubt = (
            1
            + ratio(squares.std(axis=0), squares.mean(axis=0)) / np.sqrt(n)
            + np.minimum(FEW / (n * (1 - daily)), 2) ** 2
        )
        return cls(
            axes[0],
            variance * doubt + QUIETEST**2,
            daily,
            squared_norms(weekly.T) / len(weekly) * (slow > 0),
            slow,
            n if estimated else np.inf,
            max(float(np.median(steps(errors))), QUIETEST),
        )

    def packed(self) -> Floats:
        """As one row of numbers."""
        return np.concatenate([np.ravel(getattr(self, field.name)) for field in fields(self)])

    @classmethod
    def unpacked(cls, row: Floats) -> "Noise":
        q = math.isqrt(len(row) + 2) - 2
        table = row[:-2].reshape(q + 4, q)
        return cls(table[:q], table[-4], table[-3], table[-2], table[-1], float(row[-2]), float(row[-1]))

    @cached_property
    def common_correlation(self) -> float:
        """The one coefficient that whitens all directions best."""
        return float(np.average(self.correlation, weights=self.variance))

    @cached_property
    def innovation(self) -> Floats:
        """The variances after `whitened`."""
        common = self.common_correlation
        return self.variance * (1 + common**2 - 2 * common * self.correlation) / (1 - common**2)

    @cached_property
    def of_step(self) -> Floats:
        """The variances of the difference between consecutive errors."""
        return 2 * self.variance * (1 - self.correlation)

    def whitened(self, series: Floats) -> Floats:
        common = self.common_correlation
        filtered = series.copy()
        filtered[1:] = (series[1:] - common * series[:-1]) / np.sqrt(1 - common**2)
        return filtered

    def of_mean(self, periods: Ints | float) -> Floats:
        """The variances of the mean of this many consecutive errors."""
        daily = self.variance * mean_variance(self.correlation, periods)
        weekly = self.weekly_variance * mean_variance(self.weekly_correlation, np.maximum(periods / WEEK, 1))
        return np.maximum(daily, weekly)

    def of_level(self, periods: Ints | float) -> Floats:
        """The same with the error of the model's own level, which all periods share."""
        return self.of_mean(periods) + self._of_model

    def of_slope(self, periods: Ints | float) -> Floats:
        """The variances of a slope on a whitened score, over so many periods, with the model's own error.

        The model was fitted without whitening, which costs about this factor unless X is all season.
        """
        common = self.common_correlation
        return self.innovation * (1 / periods + (1 + common**2) / (1 - common**2) / self.fitted_on)

    def of_contrast(self, periods: Ints | float) -> Floats:
        """The same of a contrast between days of the week."""
        return self.variance * (1 / periods + 1 / self.fitted_on)

    @cached_property
    def _of_model(self) -> Floats | float:
        return self.of_mean(self.fitted_on) if self.fitted_on < np.inf else 0.0


def steps(curves: Floats) -> Floats:
    """The distances between consecutive curves. A lasting gap leaves all but one of them as they were."""
    return np.sqrt(squared_norms(np.diff(curves, axis=0)))


def _correlation(series: Floats, lag: int) -> Floats:
    return ratio(np.sum(series[lag:] * series[:-lag], axis=0), squared_norms(series.T))


def _pooled(estimates: Floats, errors: Floats, importance: Floats) -> tuple[Floats, Floats]:
    """Draw estimates with these error variances together, as far as chance explains how they differ.

    Gives their standard errors too. The mean and the spread about it are weighted by `importance`.
    """
    shares = ratio(importance, importance.sum())
    mean, of_mean = shares @ estimates, shares**2 @ errors
    spread = ratio(shares @ (estimates - mean) ** 2, 1 - shares @ shares)
    pull = ratio(errors, np.maximum(spread, errors))
    return estimates + pull * (mean - estimates), np.sqrt(errors + pull * (of_mean - errors))


def mean_variance(correlation: Floats, count: Floats | Ints | float) -> Floats:
    """The variance of the mean of `count` terms of an AR(1) series of variance 1."""
    lost = 2 * correlation * (1 - correlation**count) / (count * (1 - correlation) ** 2)
    variance: Floats = ((1 + correlation) / (1 - correlation) - lost) / count
    return variance
