"""What the alarm reads: one segment's residuals in units of the tolerance, and the gap that is fitted on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.monitoring.noise import WEEK, Noise

SATURDAY = 5
# The regressors are the level, then these two groups. The days are the weekend and each day of the week.
DAYS, OF_X = slice(1, 2 + WEEK), slice(2 + WEEK, None)
# A regressor joins a fit if what it explains is this many standard deviations above chance, with rows to spare.
_CLEAR, _SPARE = 5.0, 3


@dataclass(frozen=True)
class GapFit:
    """A gap of `regressors @ coefficients`. Its distance is `size`, with the share of the noise taken off."""

    coefficients: Floats
    size: float


@dataclass(frozen=True)
class ScaledResiduals:
    """Usable periods in time order. Sizes are in tolerances, so the tolerance is 1.

    Attributes:
        residuals: (n, q): observed less expected, along the axes of `noise`.
        scores: (n, z): scaled so that the norm of a gap's coefficients on them is its distance.
        weekday: (n,): from 0 for Monday, or None if a gap on some days of the week is not sought.
        inflation: (n,): a factor on the noise's variance.
        allowance: (n,): what the model may be off by, on top of the tolerance.
        with_level: Whether a gap that does not depend on X counts, as it does for the total distance.
    """

    residuals: Floats
    scores: Floats
    weekday: Ints | None
    inflation: Floats
    allowance: Floats
    noise: Noise
    with_level: bool

    def __len__(self) -> int:
        return len(self.residuals)

    @cached_property
    def regressors(self) -> Floats:
        """(n, k): all that a gap may depend on. X enters by its scores, and by a bend in the first."""
        days = np.zeros((len(self), WEEK)) if self.weekday is None else np.eye(WEEK)[self.weekday]
        weekend, bend = days[:, SATURDAY] + days[:, -1], np.abs(self.scores[:, :1]) * self.with_level
        return np.column_stack([np.ones(len(self)), weekend, days, self.scores, bend])

    def gaps(self, fit: GapFit | None, rows: range) -> Floats:
        """Return the fitted gap in each of these rows. No fit stands for no gap."""
        if fit is None:
            return np.zeros((len(rows), self.residuals.shape[1]))
        return self.regressors[rows.start : rows.stop] @ fit.coefficients

    def fit(self, rows: range, less: GapFit | None = None) -> GapFit:
        """Fit the gap in these rows, less an earlier one, by forward selection on the whitened regressors."""
        noise, m, part = self.noise, len(rows), slice(rows.start, rows.stop)
        regressors, residuals = self.regressors[part], self.residuals[part] - self.gaps(less, rows)
        design, innovations = noise.whitened(regressors), noise.whitened(residuals)
        # However quiet a direction is, a gap within the tolerance may lie along it with no fault.
        of_mean, inflation = noise.of_mean(m), self.inflation[part].mean()
        weights = 1 / (of_mean + 1)
        chance, gram, cross = noise.innovation * weights, design.T @ design, design.T @ innovations
        needed = 1 + _CLEAR * np.sqrt(2 * chance @ chance) / chance.sum()
        floor, left = 1e-6 * gram.diagonal(), squared_norms(innovations.T) @ weights
        floor[DAYS.start + 1 : DAYS.stop] += np.inf if m < 3 * WEEK else 0
        used: list[int] = []
        best, explained = 0, cross[0] ** 2 @ weights / gram[0, 0]
        while not used or explained > needed * max(
            (left - explained) / (m - len(used) - 1), inflation * chance.sum()
        ):
            used.append(best)
            sweep, left = gram[:, best, None] / gram[best, best], left - explained
            gram, cross = gram - sweep * gram[best], cross - sweep * cross[best]
            gains = ratio(cross**2 @ weights, gram.diagonal() * (gram.diagonal() > floor))
            best, explained = int(gains.argmax()), gains.max()
            if m - len(used) <= _SPARE:
                break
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
