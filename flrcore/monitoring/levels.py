"""Gaps of level: the mean residual of a span, and its step from the mean of its baseline."""

from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Bools, Floats
from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.moments import Regression, means, running
from flrcore.monitoring.noise import SHARES, WEEK
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import Members, Shapes, Spans

# The lengths of spans of all periods, of working days, of weekend days and of one day of the week.
_SHAPES = Shapes(
    4,
    [3, 4, 5, 7, 9, 12, 16, 21, 28, 42, 63, 98, 154, 238, 364],
    [3, 4, 5, 7, 10, 15],
    [2, 3, 4, 6, 10, 18],
    [4, 7, 12],
)
# The periods before a span that show the residuals' slope on X.
_FOR_SLOPE = 112
# The differences in a baseline exceed their usual variance by about this factor by chance.
_BY_CHANCE = 1.4


class Levels:
    """The spans that end at some rows, from the row `floor` on. Their gaps are tested against `radius`."""

    def __init__(self, series: ScaledResiduals, ends: range, floor: int, radius: float) -> None:
        self.series, self.floor, self.radius = series, floor, radius
        self.spans = Spans.ending_at(ends, floor, _SHAPES, series.weekday)
        self._values = series.residuals[self.spans.rows]
        self._sums, self._conditions = running(self._values), running(series.conditions[self.spans.rows])

    def has_step(self, spans: Spans) -> Bools:
        """Tell which spans have enough of a baseline to be compared with it."""
        return np.asarray(spans.counts[1] >= np.maximum(WEEK * SHARES[spans.subset], 3))

    def gaps(self, spans: Spans) -> Gaps:
        """Return each span's gap from the reference. One on a share of the days has a smaller root mean square."""
        late, now = (means(sums, spans.start, spans.stop) for sums in (self._sums, self._conditions))
        noise, radii = self.series.noise, SHARES[spans.subset] ** -0.5 * self.radius
        table = noise.of_mean(_SHAPES.length, _SHAPES.subset) + noise.of_model(_SHAPES.subset)
        return Gaps(late[:, None], table[spans.shape] * now[:, :1], radii + now[:, 1])

    def steps(self, spans: Spans) -> Gaps:
        """Return each span's step from its baseline. Along each direction, the baseline may show more noise."""
        noise, (m, b), subset = self.series.noise, spans.counts, spans.subset
        late, now = (means(sums, spans.start, spans.stop) for sums in (self._sums, self._conditions))
        early, then = (means(sums, spans.first, spans.start) for sums in (self._sums, self._conditions))
        squares = means(self._differences, spans.first, np.maximum(spans.start - 1, spans.first))
        inflation = (now[:, 0] * b + then[:, 0] * m) / (m + b) + (b == 0)
        factors = np.maximum(squares / (_BY_CHANCE * noise.of_differences)[subset], inflation[:, None])
        variances = noise.of_step(m, np.maximum(b, 1), subset) * factors
        return Gaps((late - early)[:, None], variances, SHARES[subset] ** -0.5 + now[:, 1] + then[:, 1])

    @cached_property
    def _differences(self) -> Floats:
        return running(np.diff(self._values, axis=0) ** 2)

    @cached_property
    def _regression(self) -> Regression:
        return self.series.regression(range(self.floor, self.spans.rows.max() + 1))

    def guarded(self, spans: Spans, gaps: Gaps, are_steps: bool) -> Gaps:
        """Allow for grown noise, outliers, a shock that fades, a known slope on X, and within an incident a drift."""
        noise, m, subset = self.series.noise, spans.counts[0], spans.subset
        probe, inside = gaps.lead()[1], Members(spans.start, spans.stop)
        now, size = means(self._conditions, spans.start, spans.stop), np.vecdot(gaps.values[:, 0], probe)
        growth = self.series.growth(spans.rows[spans.start], spans.ends + 1, now[:, 0])
        left, variance = inside.centred(inside.along(self._values, probe)), probe**2 @ noise.variance

        # What the span varies by beyond its noise is taken as white noise.
        usual = growth * now[:, 0] * (variance - np.vecdot(probe**2, noise.of_mean(m, subset)))
        excess = np.maximum(inside.mean(left**2) - usual, 0) / (m - 1)
        factors = growth + excess / np.vecdot(probe**2, gaps.variances)
        # A lasting gap makes up what the errors lose from one period to the next, and a shock does not.
        rho = 1 - np.vecdot(probe**2, noise.of_differences[subset]) / variance / 2
        renewed = size + (left[inside.firsts + m - 1] * rho - left[inside.firsts]) / (m - 1) / (1 - rho)
        factors /= np.clip(ratio(renewed, size), 1e-6, 1) ** 2
        # A few numbers can hardly tell a gap from noise that has grown as large, so log E is capped at that deviance.
        most = m * probe.shape[1] / 2 * np.log1p(size**2 / (growth * now[:, 0] * variance))

        values, radii, scores = gaps.values, gaps.radii, now[:, 2:]
        if not are_steps:
            allowed = self.radius * np.sqrt(squared_norms(scores))
            radii = np.hypot(radii, np.minimum(self._by_x(spans, probe, scores), allowed))
        elif self.radius > 1:
            by_x = self._by_x(spans, probe, scores - means(self._conditions, spans.first, spans.start)[:, 2:])
            kept = np.minimum(self._sudden_share(spans, probe), 1 - ratio(by_x, size))
            values = values * np.maximum(kept, 0)[:, None, None]
        return Gaps(values, gaps.variances * factors[:, None], radii, most)

    def _by_x(self, spans: Spans, probe: Floats, scores: Floats) -> Floats:
        """Return the gap along each probe that these scores make, by the residuals' slope before the span."""
        stops = spans.rows[spans.start] - self.floor
        root, effects = self._regression.fit(np.maximum(stops - _FOR_SLOPE, 0), stops)
        slopes = np.linalg.solve(root, effects @ probe[..., None])[:, 1:, 0]
        return np.asarray(np.vecdot(slopes, scores).clip(0))

    def _sudden_share(self, spans: Spans, probe: Floats) -> Floats:
        """Return the share of each step that is left when a straight line is fitted through span and baseline too."""
        both = Members(spans.first, spans.stop)
        seen, time = both.along(self._values, probe), both.centred(spans.rows[both.places].astype(float))
        step = both.centred(1.0 * (both.places >= spans.start[both.owner]))
        sudden = step - time * ratio(both.mean(step * time), both.mean(time**2))[both.owner]
        return ratio(*(ratio(both.mean(each * seen), both.mean(each**2)) for each in (sudden, step)))
