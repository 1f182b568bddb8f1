"""What the alarm reads: one segment's residuals in units of the tolerance, and the gap that is fitted on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.model.drivers import SATURDAY
from flrcore.monitoring.moments import Regression, means, running, whitened
from flrcore.monitoring.noise import WEEK, Noise, coarsened
from flrcore.monitoring.residuals import Residuals

# The regressors are the level, then these two groups. The days are the weekend and each day of the week.
DAYS, OF_X = slice(1, 2 + WEEK), slice(2 + WEEK, None)
# A regressor joins a fit if what it explains is this many standard deviations above chance, with rows to spare.
_CLEAR, _SPARE = 5.0, 3
# The periods before a span that show whether the noise has grown.
_RECENT = 12
# Noise that has grown beyond this factor is known from a few periods only, so it is rounded up, as in a t test.
_GROWN = 1.8
# Values are cut to this many tolerances, or an absurd reading would swamp the digits of later running sums.
_LARGEST = 1e6


def rounded_up(growth: Floats, most: Floats | float) -> Floats:
    return np.maximum(growth, 1) * np.clip(growth / _GROWN, 1, most)


def bounded(rows: Floats) -> Floats:
    """Shorten rows to `_LARGEST`, and keep their directions."""
    if np.abs(rows).max(initial=0) <= _LARGEST / 10:
        return rows
    rows = np.nan_to_num(rows).clip(-1e100, 1e100)
    lengths = np.sqrt(squared_norms(rows))
    return rows * ratio(np.minimum(lengths, _LARGEST), lengths)[:, None]


@dataclass(frozen=True)
class GapFit:
    """A gap of `regressors @ coefficients`. Its distance is `size`, with the share of the noise taken off."""

    coefficients: Floats
    size: float


@dataclass(frozen=True)
class ScaledResiduals:
    """`Residuals` in tolerances and along the axes of `noise`, in the few numbers that are kept between runs.

    Attributes:
        conditions: (n, 2 + z): a factor on the noise's variance, the allowance, and X's scores.
    """

    residuals: Floats
    conditions: Floats
    weekday: Ints | None
    noise: Noise
    with_level: bool

    @classmethod
    def of(cls, rows: Residuals, units: Floats, noise: Noise) -> Self:
        """`units` is each row's tolerance in Y's unit."""
        values = bounded(coarsened(rows.values) / units[:, None]) @ noise.axes
        factor, allowance = np.fmin(np.broadcast_arrays(rows.noise_factor, rows.allowance / units), _LARGEST)
        conditions = np.column_stack([factor**2, allowance, bounded(rows.scores)])
        weekday = rows.weekday if rows.with_level else None
        return cls(values.astype(np.float32), conditions.astype(np.float32), weekday, noise, rows.with_level)

    def until(self, row: int, later: Self) -> Self:
        """Return these rows up to the given one, followed by the `later` ones."""
        residuals = np.concatenate([self.residuals[:row], later.residuals])
        conditions = np.concatenate([self.conditions[:row], later.conditions])
        if self.weekday is not None and later.weekday is not None:
            later = replace(later, weekday=np.concatenate([self.weekday[:row], later.weekday]))
        return replace(later, residuals=residuals, conditions=conditions)

    def __len__(self) -> int:
        return len(self.residuals)

    @property
    def inflation(self) -> Floats:
        return self.conditions[:, 0]

    @property
    def allowance(self) -> Floats:
        return self.conditions[:, 1]

    @property
    def scores(self) -> Floats:
        return self.conditions[:, 2:]

    @cached_property
    def regressors(self) -> Floats:
        """(n, k): all that a gap may depend on. X enters by its scores, and by a bend in the first."""
        days = np.zeros((len(self), WEEK)) if self.weekday is None else np.eye(WEEK)[self.weekday]
        weekend, bend = days[:, SATURDAY] + days[:, -1], np.abs(self.scores[:, :1]) * self.with_level
        return np.column_stack([np.ones(len(self)), weekend, days, self.scores, bend])

    def regression(self, rows: range) -> Regression:
        """Return the regression of these rows' residuals on their scores, after whitening both in time."""
        lead_in = min(rows.start, 1)
        scores, values = (
            whitened(each[rows.start - lead_in : rows.stop], self.noise.correlation)[lead_in:]
            for each in (self.scores, self.residuals)
        )
        return Regression(scores, values)

    def growth(self, starts: Ints, stops: Ints, inflation: Floats) -> Floats:
        """Return the factor on the noise's variance that the differences show within some ranges, or just before.

        They are pooled over all directions by their absolute values, so that a fault which varies adds little.
        """
        q = self.residuals.shape[1]
        sizes = np.abs(np.diff(self.residuals, axis=0)) @ self.noise.of_differences[0] ** -0.5
        squares = np.append(0, sizes**2 / (q + 2 / np.pi * q * (q - 1)))
        # The two largest of the earlier differences are cut back, since they may be the ends of an earlier fault.
        earlier = np.sort(squares[np.maximum(starts[:, None] - 1 - np.arange(_RECENT), 0)])
        before = np.minimum(earlier, earlier[:, -3:-2]).mean(axis=1)
        return rounded_up(np.maximum(before, means(running(squares), starts + 1, stops)) / inflation, _GROWN)

    def gaps(self, fit: GapFit | None, rows: range) -> Floats:
        """Return the fitted gap in each of these rows. No fit stands for no gap."""
        if fit is None:
            return np.zeros((len(rows), self.residuals.shape[1]))
        return self.regressors[rows.start : rows.stop] @ fit.coefficients

    def fit(self, rows: range, less: GapFit | None = None) -> GapFit:
        """Fit the gap in these rows, less an earlier one, by forward selection on the whitened regressors."""
        noise, m, part = self.noise, len(rows), slice(rows.start, rows.stop)
        regressors, residuals = self.regressors[part], self.residuals[part] - self.gaps(less, rows)
        design, innovations = whitened(regressors, noise.correlation), whitened(residuals, noise.correlation)
        # However quiet a direction is, a gap within the tolerance may lie along it with no fault.
        of_mean, inflation = noise.of_mean(m), self.inflation[part].mean()
        weights = 1 / (of_mean + 1)
        chance, gram, cross = noise.innovation * weights, design.T @ design, design.T @ innovations
        needed = 1 + _CLEAR * np.sqrt(2 * chance @ chance) / chance.sum()
        floor, left = 1e-6 * gram.diagonal(), squared_norms(innovations.T) @ weights
        floor[DAYS.start + 1 : DAYS.stop] += np.inf if m < 3 * WEEK else 0
        used = [0]
        while True:
            best = used[-1]
            left -= cross[best] ** 2 @ weights / gram[best, best]
            sweep = gram[:, best, None] / gram[best, best]
            gram, cross = gram - sweep * gram[best], cross - sweep * cross[best]
            gains = ratio(cross**2 @ weights, gram.diagonal() * (gram.diagonal() > floor))
            if m - len(used) <= _SPARE:
                break
            unexplained = max((left - gains.max()) / (m - len(used) - 1), inflation * chance.sum())
            # Where the level does not count, a gap can only lie on a score.
            if gains.max() <= needed * unexplained * (self.with_level or len(used) > 1):
                break
            used.append(int(gains.argmax()))
        coefficients, chosen = np.zeros_like(cross), design[:, used]
        coefficients[used] = np.linalg.solve(chosen.T @ chosen, chosen.T @ innovations)
        square = -(len(used) - 1) * noise.innovation.sum() * inflation / m
        if self.with_level:
            coefficients[0] += (residuals - regressors @ coefficients).mean(axis=0)
            square += squared_norms(regressors @ coefficients).mean() - of_mean.sum() * inflation
        else:
            coefficients[0] = 0
            square += np.vdot(coefficients, coefficients)
        return GapFit(coefficients, float(max(square, 0) ** 0.5))

    def project(self, fit: GapFit, rows: range, less: GapFit | None = None) -> tuple[Floats, Floats, Floats]:
        """Project each row's residual, less an earlier gap, on the gap that `fit` gives there.

        Returns the unit vectors projected on, the projections, and what those would be if the gap were there.
        """
        gaps, residuals = self.gaps(fit, rows), self.residuals[rows.start : rows.stop] - self.gaps(less, rows)
        if not self.with_level:
            gaps, residuals = (np.diff(each, axis=0, prepend=each[:1]) / 2**0.5 for each in (gaps, residuals))
        probes = gaps / (self.noise.of_mean(WEEK) + 1)
        probes = ratio(probes, np.sqrt(squared_norms(probes))[:, None])
        return probes, np.vecdot(probes, residuals), np.vecdot(probes, gaps)
