"""Gaps of slope: the regression of a span's residuals on X's scores, and its step from that of its baseline."""

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Bools, Floats
from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.moments import means, running
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.series import ScaledResiduals, rounded_up
from flrcore.monitoring.spans import Members, Shapes, Spans

_SHAPES = Shapes(3, [6, 10, 15, 21, 30, 42, 63, 98, 154, 238, 364])
# A span is fitted on one score for so many periods.
_PER_SCORE = 5
# A slope is no evidence if one period has more leverage than this, in spans of under and over two weeks.
_LEVERAGE = (0.55, 0.7)
# Grown noise is doubled if a slope rests on this many periods.
_FEW = 4


class Slopes:
    """The spans that end at some rows, from the row `floor` on, with slopes fitted after whitening in time.

    A gap has a row for each score, and their squared lengths add up to the gap's mean square on the span.
    """

    def __init__(self, series: ScaledResiduals, ends: range, floor: int, radius: float) -> None:
        self.series, self.radius = series, radius
        self.spans = Spans.ending_at(ends, floor, _SHAPES)
        rows = range(self.spans.rows[0], self.spans.rows[-1] + 1) if len(self.spans) else range(0)
        self._regression = series.regression(rows)
        self._conditions = running(series.conditions[rows.start : rows.stop, :2])

    def _fit(self, spans: Spans) -> tuple[Floats, Floats]:
        """Return `Regression.fit` without the level, and with zeros for scores that a span is too short for."""
        root, effects = self._regression.fit(spans.start, spans.stop)
        used = (np.arange(1, root.shape[1]) <= spans.counts[0][:, None] // _PER_SCORE)[..., None]
        return root[:, 1:, 1:] * used, effects[:, 1:] * used

    def has_step(self, spans: Spans) -> Bools:
        """Tell which spans are compared with their baseline. Outside an incident, the reference's slope is surer."""
        return (spans.counts[1] >= 3 * WEEK) & (self.radius > 1)

    def gaps(self, spans: Spans) -> Gaps:
        root, effects = self._fit(spans)
        error = squared_norms(root) * self.series.noise.of_model_slope
        return self._tested(spans, root, effects, self.radius, error)

    def steps(self, spans: Spans) -> Gaps:
        root, effects = self._fit(spans)
        earlier, before = self._regression.fit(spans.first, spans.start)
        carried = root @ np.linalg.inv(earlier[:, 1:, 1:])
        error = squared_norms(carried) / np.maximum(spans.counts[1], 1)[:, None]
        return self._tested(spans, root, effects - carried @ before[:, 1:], 1, error)

    def _tested(self, spans: Spans, root: Floats, effects: Floats, radius: float, error: Floats) -> Gaps:
        """`error` is the variance, over the innovations', of what each row of `effects` was compared with."""
        inflation, allowance = means(self._conditions, spans.start, spans.stop).T
        shares = ratio(squared_norms(effects), squared_norms(effects).sum(axis=1, keepdims=True))
        # The more X varies within the span, the longer the gap that a slope at the tolerance makes.
        radii = np.sqrt(np.vecdot(shares, squared_norms(root))) * (radius + allowance)
        factors = inflation * (1 / spans.counts[0] + np.vecdot(shares, error))
        return Gaps(effects, factors[:, None] * self.series.noise.innovation, radii)

    def guarded(self, spans: Spans, gaps: Gaps, are_steps: bool) -> Gaps:
        """Use the jackknife variance of the slope, both along the probe and pooled over all directions."""
        (row, probe), innovation, m = gaps.lead(), self.series.noise.innovation, spans.counts[0]
        inflation = means(self._conditions, spans.start, spans.stop)[:, 0]
        root, effects = self._regression.fit(spans.start, spans.stop)
        inside = Members(spans.start, spans.stop)
        used = np.arange(root.shape[1]) <= m[:, None] // _PER_SCORE
        to_basis = (np.linalg.inv(root) * used[:, None])[inside.owner]
        basis = np.einsum("ni,nij->nj", self._regression.design[inside.places], to_basis)
        left = self._regression.values[inside.places] - np.einsum("nj,njq->nq", basis, effects[inside.owner])
        leverage = squared_norms(basis) / m[inside.owner]
        own = basis[np.arange(len(basis)), 1 + row[inside.owner]]
        weights = (own / np.maximum(1 - leverage, 1e-9)) ** 2 / inflation[inside.owner]
        along = inside.mean(np.vecdot(left, probe[inside.owner]) ** 2 * weights) / (probe**2 @ innovation)
        pooled = inside.mean(left**2 @ (1 / innovation) * weights) / len(innovation)
        # The fewer periods the slope rests on, the less is known of their noise.
        pooled = rounded_up(pooled, 1 + (_FEW * inside.mean(own**4) / m) ** 2)
        # A change of slope makes differences of its own, so only those before the span show grown noise.
        starts = spans.rows[spans.start]
        growth = np.maximum.reduce([self.series.growth(starts, starts + 1, inflation), along, pooled])
        carried = np.maximum.reduceat(leverage, inside.firsts) > np.where(m < 2 * WEEK, *_LEVERAGE)
        most = np.where(carried, -np.inf, np.inf)
        return Gaps(gaps.values, gaps.variances * growth[:, None], gaps.radii, most)
