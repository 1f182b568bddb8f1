"""A second look at spans that passed the test, with the noise that they and the periods before them show.

Noise that has grown, a shock that fades, a few outliers or a known slope on X must not pass for a gap.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.monitoring.evidence import SHARPEST, Gaps
from flrcore.monitoring.noise import running
from flrcore.monitoring.spans import SCORES, SUBSET, Levels, Slopes, Spans, means

# The periods before a span that show whether the noise has grown, and those that show the residuals' slope on X.
_RECENT, _FOR_SLOPE = 12, 112
# A slope is no evidence if one period has more leverage than this. Resting on this many doubles grown noise.
_LEVERAGE, _FEW = 0.7, 4
# Noise that has grown beyond this factor is known from a few periods only, so it is rounded up, as in a t test.
_GROWN = 1.8


@dataclass(frozen=True)
class Guard:
    """The gaps of some spans, either from the reference or, if they are `steps`, from their baselines."""

    source: Levels | Slopes
    spans: Spans
    gaps: Gaps
    steps: bool
    floor: int
    in_incident: bool
    """Whether a step must be more than a drift."""

    @cached_property
    def _lead(self) -> tuple[Ints, Floats]:
        return self.gaps.lead()

    @cached_property
    def _layout(self) -> tuple[Ints, Bools, Bools]:
        """Places in the source, aligned on the spans' starts; and which of them lie in the span and the baseline."""
        spans = self.spans
        ages = np.arange((spans.first - spans.start).min() * self.steps, (spans.stop - spans.start).max())
        places = spans.start[:, None] + ages
        in_span, in_baseline = (
            (ages >= 0) & (places < spans.stop[:, None]),
            (ages < 0) & (places >= spans.first[:, None]),
        )
        return np.minimum(np.maximum(places, 0), len(self.source.values) - 1), in_span, in_baseline

    @cached_property
    def _seen(self) -> Floats:
        """The residuals in that layout, along the direction in which the test weighs each gap."""
        return np.take_along_axis(self._lead[1] @ self.source.values.T, self._layout[0], axis=1)

    def corrected(self) -> Gaps:
        """Return the gaps with their variances raised, and their sizes cut, as far as the periods call for."""
        source = self.source
        now, then = (
            means(source.conditions, *each)
            for each in ((self.spans.start, self.spans.stop), (self.spans.first, self.spans.start))
        )
        growth = _rounded_up(self._roughness() / now[:, 0], _GROWN)
        if isinstance(source, Slopes):
            return self._slope(source, growth, now[:, 0], then[:, 0])
        return self._level(growth, now, then)

    def _sudden_share(self) -> Floats:
        """Return the share of each step that is left when a straight line is fitted through span and baseline too."""
        places, in_span, in_baseline = self._layout
        time, step = (
            _centred(each.astype(float), in_span | in_baseline) for each in (self.spans.rows[places], in_span)
        )
        sudden = step - time * ratio(np.vecdot(step, time), squared_norms(time))[:, None]
        return ratio(*(ratio(np.vecdot(each, self._seen), squared_norms(each)) for each in (sudden, step)))

    def _roughness(self) -> Floats:
        """Return the factor on the noise's variance that the differences show within each span, or just before it.

        They are pooled over all directions by their absolute values, so that a fault which varies adds little.
        """
        series, starts, stops = self.source.series, self.spans.rows[self.spans.start], self.spans.ends + 1
        first = max(int(starts.min()) - _RECENT - 1, 0)
        sizes = (
            np.abs(np.diff(series.residuals[first : stops.max()], axis=0))
            @ series.noise.of_step(1, 1) ** -0.5
        )
        q = series.residuals.shape[1]
        squares = np.append(0, sizes**2 / (q + 2 / np.pi * q * (q - 1)))
        # The two largest of the earlier differences are cut back, since they may be the ends of an earlier fault.
        earlier = np.sort(squares[np.maximum(starts[:, None] - first - 1 - np.arange(_RECENT), 0)])
        within = means(running(squares), starts - first + 1, stops - first)
        # A change of slope makes differences of its own, so the noise within its span is left to the jackknife.
        within *= isinstance(self.source, Levels)
        return np.asarray(np.maximum(within, np.minimum(earlier, earlier[:, -3:-2]).mean(axis=1)))

    def _level(self, growth: Floats, now: Floats, then: Floats) -> Gaps:
        (_, in_span, in_baseline), seen, gaps, spans = self._layout, self._seen, self.gaps, self.spans
        noise, probe, subset = self.source.series.noise, self._lead[1], SUBSET[spans.kinds]
        m, b = spans.stop - spans.start, spans.start - spans.first
        variance, of_step = probe**2 @ noise.variance, np.vecdot(probe**2, noise.of_step(1, 1, subset))
        if self.steps:
            differences = np.diff(seen, axis=1) ** 2 * (in_baseline[:, 1:] & in_baseline[:, :-1])
            growth = np.maximum(growth, ratio(differences.sum(axis=1), (b - 1) * of_step * then[:, 0]))
        # What the span varies by beyond that is taken as white noise.
        usual = growth * now[:, 0] * (variance - np.vecdot(probe**2, noise.of_mean(m, subset)))
        excess = np.maximum(squared_norms(_centred(seen, in_span)) / m - usual, 0) / (m - 1)
        usual_error = np.vecdot(probe**2, gaps.table[gaps.kinds])
        factors = growth * gaps.factors + excess / usual_error

        # A lasting gap makes up what the errors lose from one period to the next, and a shock does not.
        size, rho = np.vecdot(gaps.values[:, 0], probe), 1 - of_step / variance / 2
        later = (seen[:, 1:] - rho[:, None] * seen[:, :-1]) * (in_span[:, 1:] & in_span[:, :-1])
        renewed = size + later.sum(axis=1) / (m - 1) / (1 - rho) - np.vecdot(seen, in_span) / m
        factors /= np.clip(ratio(renewed, size), 1e-6, 1) ** 2
        # A few numbers can hardly tell a gap from noise that has grown as large, so z^2 is capped at that deviance.
        # The test adds at least 1 / SHARPEST to any variance, and the factor multiplies that too.
        most = m * probe.shape[1] * np.log1p(size**2 / (growth * now[:, 0] * variance))
        factors = np.maximum(
            factors,
            ratio(
                np.maximum(size - gaps.radii * (not self.steps), 0) ** 2, most * (usual_error + 1 / SHARPEST)
            ),
        )

        moved = now[:, 2:] - self.steps * then[:, 2:]
        by_x = np.maximum(np.vecdot(self._earlier_slope(), moved), 0)
        if self.steps:
            kept = np.minimum(1 - ratio(by_x, size), self._sudden_share() if self.in_incident else 1)
            return replace(gaps, values=gaps.values * np.maximum(kept, 0)[:, None, None], factors=factors)
        radii = np.hypot(gaps.radii, np.minimum(by_x, np.linalg.norm(moved, axis=1)))
        return replace(gaps, radii=radii, factors=factors)

    def _earlier_slope(self) -> Floats:
        """Return the slope on each score of the residuals before each span, along its probe, with a light ridge."""
        stops = self.spans.rows[self.spans.start]
        starts = np.maximum(stops - _FOR_SLOPE, self.floor)
        first = int(starts.min())
        own, cross = Slopes(self.source.series, range(first, stops.max() + 1)).covariances(
            starts - first, stops - first
        )
        own += np.eye(own.shape[1]) / np.maximum(stops - starts, 1)[:, None, None]
        return np.linalg.solve(own, cross @ self._lead[1][..., None])[..., 0].astype(float)

    def _slope(self, source: Slopes, growth: Floats, inflation: Floats, earlier: Floats) -> Gaps:
        """Use the jackknife variance of the slope, both along the probe and pooled over all directions."""
        (places, in_span, in_baseline), (row, probe), gaps = self._layout, self._lead, self.gaps
        values, innovation, spans = source.values[places], source.series.noise.innovation, np.arange(len(row))
        scores = (
            source.scores[places].mT
            * (np.arange(source.scores.shape[1]) < SCORES[gaps.kinds, None])[..., None]
        )

        def jackknife(inside: Bools) -> tuple[Floats, Floats, Floats]:
            design = np.concatenate([np.ones_like(scores[:, :1]), scores], axis=1) * inside[:, None]
            gram = design @ design.mT
            gram += 1e-9 * np.eye(len(gram[0])) * (1 + gram.trace(axis1=1, axis2=2))[:, None, None]
            basis = np.linalg.inv(np.linalg.cholesky(gram)) @ design
            left, leverage = values - basis.mT @ (basis @ values), basis[spans, 1 + row] ** 2
            hat = (basis**2).sum(axis=1)
            weights = leverage / np.maximum(1 - hat, 1e-9) ** 2
            along = np.vecdot(np.vecdot(left, probe[:, None]) ** 2, weights) / (probe**2 @ innovation)
            pooled = np.vecdot(left**2 @ (1 / innovation), weights) / len(innovation) / inflation
            # The fewer periods the slope rests on, the less is known of their noise.
            return along, _rounded_up(pooled, 1 + (_FEW * squared_norms(leverage)) ** 2), hat.max(axis=1)

        along, pooled, leverage = jackknife(in_span)
        growth = np.maximum(growth, np.maximum(along / inflation, pooled))
        if self.steps:
            growth = np.maximum(growth, ratio(jackknife(in_baseline)[0], earlier))
        return replace(gaps, factors=np.where(leverage > _LEVERAGE, 1e30, growth * gaps.factors))


def _rounded_up(growth: Floats, most: Floats | float) -> Floats:
    return np.maximum(growth, 1) * np.clip(growth / _GROWN, 1, most)


def _centred(values: Floats, inside: Bools) -> Floats:
    """Return each row less its mean `inside`, and 0 elsewhere."""
    return (values - ratio(np.vecdot(values, inside), inside.sum(axis=1))[:, None]) * inside
