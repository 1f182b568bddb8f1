"""Spans of one length, and the gaps that are fitted on each: of level, of slope, and by the calendar."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.monitoring.constants import PER_SCORE, SEASON, WILD
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.series import ScaledResiduals

LENGTHS = np.array([3, 4, 5, 6, 7, 9, 10, 12, 14, 17, 21, 25, 30, 36, 44, 54, 70, 98, 154, 238, 364])
FOR_CALENDAR = 3 * WEEK
_RIDGE = 1e-9
_TINY = 1e-150


@dataclass(frozen=True)
class Gaps:
    """One kind of gap on each span, as rows whose squared lengths add up to its mean square there.

    A gap at the tolerance has at most `squared_radii`. It was fitted to `fitted`, whose noise has the
    variances `usual` about that fit, on the orthonormal `basis`; None stands for the level alone.
    `history` is the whole series of the rows' regressors, and of what they are fitted to.
    """

    rows: Floats  # (spans, rows, q)
    variances: Floats
    squared_radii: Floats
    fitted: Floats  # (spans, length, q)
    weights: Floats  # (spans, length)
    usual: Floats
    history: tuple[Floats, Floats] | None
    basis: Floats | None = None


@dataclass(frozen=True)
class Spans:
    """Spans of `length` rows, which end at the rows `ends`."""

    series: ScaledResiduals
    length: int
    ends: Ints

    @cached_property
    def _rows(self) -> Ints:
        return self.ends[:, None] + np.arange(1 - self.length, 1)

    def of(self, values: Floats) -> Floats:
        """(spans, length, ...): each span's rows."""
        return values.take(self._rows, axis=0)

    @cached_property
    def _limits(self) -> Floats:
        return third_largest(self.of(self.series.sizes))

    @cached_property
    def _tamed(self) -> Floats:
        return capping(self.of(self.series.sizes), WILD * self._limits)

    @cached_property
    def weights(self) -> Floats:
        """Shrinks a span's two most unusual periods to the size of its third, and wild ones on towards 0."""
        return capping(self.of(self.series.sizes), self._limits) * self._tamed

    @cached_property
    def _room(self) -> Floats:
        """The square of the tolerance with the allowance for an unusual X."""
        room: Floats = (1 + self.of(self.series.allowance).mean(axis=1)) ** 2
        return room

    @property
    def _most_stretch(self) -> float:
        """However unusual X is, a gap matters if this span alone takes a whole season beyond the tolerance."""
        return max(SEASON / self.length, 2)

    def gaps(self) -> list[Gaps]:
        series, found = self.series, []
        if series.with_level:
            found.append(self._level())
            if series.calendar.shape[1] and self.length >= FOR_CALENDAR:
                found.append(self._calendar())
        if series.scores.shape[1] and most_scores(self.length):
            found.append(self._slope())
        return found

    def _level(self) -> Gaps:
        series, noise, m = self.series, self.series.noise, self.length
        shares, residuals = self.weights[:, None] / m, self.of(series.residuals)
        # While X stays far from its usual place, a slope at the tolerance makes a longer mean gap.
        radii = squared_norms((shares @ self.of(series.scores))[:, 0]).clip(1, self._most_stretch)
        about_mean = (noise.variance - np.minimum(noise.of_mean(m), 0.95 * noise.variance)) * m / (m - 1)
        # A shock that fades must show as noise, which it cannot if its first periods are cut to its third.
        rows, history = shares @ residuals, (series.regressors, series.residuals)
        return Gaps(rows, noise.of_level(m), radii * self._room, residuals, self._tamed, about_mean, history)

    def _slope(self) -> Gaps:
        series, noise, m = self.series, self.series.noise, self.length
        # A wild period spoils two innovations.
        sizes = self.of(series.paired_sizes)
        weights = capping(sizes, self._limits)
        basis, root = orthonormal(self.of(series.whitened_scores[:, : most_scores(m)]), weights)
        innovations = self.of(series.innovations)
        weights *= capping(sizes, WILD * self._limits)
        rows = (basis[:, 1:] * (weights[:, None] / np.sqrt(m))) @ innovations
        # How much the span's scores stretch a slope, along the one that was fitted.
        inner, root = (rows / noise.innovation) @ rows.mT, root[:, 1:, 1:]
        radii = ratio(np.einsum("lij,lij->l", root @ inner, root), np.einsum("lii->l", inner)) / m
        if series.with_level:
            rho = noise.common_correlation
            radii = radii.clip(max=self._most_stretch * (1 + rho**2) / (1 - rho**2))
        variances, history = noise.of_slope(m), (series.whitened_scores, series.innovations)
        return Gaps(
            rows, variances, radii * self._room, innovations, weights, noise.innovation, history, basis
        )

    def _calendar(self) -> Gaps:
        series, noise, m = self.series, self.series.noise, self.length
        basis, _ = orthonormal(self.of(series.calendar), np.ones((len(self.ends), m)))
        residuals = self.of(series.residuals)
        rows = (basis[:, 1:] * (self.weights[:, None] / np.sqrt(m))) @ residuals
        return Gaps(
            rows, noise.of_contrast(m), self._room, residuals, self.weights, noise.variance, None, basis
        )


@dataclass(frozen=True)
class Lead:
    """The `chosen` spans, each with the `row` of these gaps that holds most of its evidence.

    `weights` are those that the evidence gave each direction, and `conceded` is the log E that the tolerance cost.
    """

    spans: Spans
    gaps: Gaps
    chosen: Ints
    row: Ints
    weights: Floats
    conceded: Floats

    @cached_property
    def starts(self) -> Ints:
        return self.spans.ends[self.chosen] + 1 - self.spans.length

    @cached_property
    def gap(self) -> Floats:
        return self.gaps.rows[self.chosen, self.row]

    @cached_property
    def probe(self) -> Floats:
        """The direction in which the evidence looks."""
        return self.gap * self.weights

    def along(self, rows: Floats) -> Floats:
        """(spans, length): each span's (spans, length, q) rows along its probe."""
        return (rows @ self.probe[..., None])[..., 0]


def most_scores(length: Ints | int) -> Ints:
    """How many scores a span fits a slope on.

    Few, so that the other periods show its own noise. But a large change along further scores would then
    pass for noise, so two short lengths fit all that they can, and the guard asks more of them.
    """
    return np.where((length == 6) | (length == 9), length - 4, length // PER_SCORE)


def third_largest(values: Floats) -> Floats:
    """Along the last axis, which is kept."""
    return np.sort(values)[..., -3:-2]


def capping(sizes: Floats, limits: Floats) -> Floats:
    """The factors that bring sizes down to their limits."""
    factors: Floats = np.minimum(1, (limits + _TINY) / (sizes + _TINY))
    return factors


def orthonormal(regressors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt on a constant and (spans, length, k) regressors, each period times its weight.

    Gives the basis, (spans, 1 + k, length), and the lower triangle that turns it back into them. A regressor
    that adds nothing to those before it gets a row of about 0.
    """
    basis = np.empty((len(weights), 1 + regressors.shape[2], weights.shape[1]))
    basis[:, 0] = weights
    np.multiply(regressors.mT, weights[:, None], out=basis[:, 1:])
    moments = basis @ basis.mT
    diagonal = np.einsum("lii->li", moments)
    diagonal += _RIDGE * (diagonal + 1)
    root = np.linalg.cholesky(moments).astype(float, copy=False)
    for i in range(basis.shape[1]):
        if i:
            basis[:, i] -= (root[:, i, None, :i] @ basis[:, :i])[:, 0]
        basis[:, i] /= root[:, i, i, None]
    return basis, root
