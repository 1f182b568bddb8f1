"""What a suspect span shows of its own noise. Noise that has grown, or one shock, must not pass for a gap."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Bools, Floats
from flrcore.monitoring.constants import GLARING, GROWN, HISTORY, PER_SCORE, SURE, VARYING, WILD
from flrcore.monitoring.noise import WEEK, mean_variance
from flrcore.monitoring.spans import Lead, most_scores, orthonormal, third_largest

_LEAST_FREEDOM = 0.01


@dataclass(frozen=True)
class OwnNoise:
    """For each span, in units of the reference's variance.

    Attributes:
        factor: The largest variance that the span, or the periods just before it, show. It is infinite if the
            gap is only a shock that fades.
        wild: Whether a slope was fitted through a period that stands far out.
        squares: (spans, 1 + HISTORY): the sum of squares along the gap, in the span and then back from it.
        freedom: Their degrees of freedom.
        handicap: The log of the odds on growth before these periods are seen.
    """

    factor: Floats
    wild: Bools
    squares: Floats
    freedom: Floats
    handicap: float

    @classmethod
    def of(cls, lead: Lead) -> "OwnNoise":
        """Look along the gap, which finds growth in one direction, and over all, which measures it more surely."""
        spans, gaps, chosen, probe = lead.spans, lead.gaps, lead.chosen, lead.probe
        series, noise, m = spans.series, spans.series.noise, spans.length

        def energies(rows: Floats) -> Floats:
            return np.stack([lead.along(rows) ** 2, (rows**2 @ lead.weights[..., None])[..., 0]])

        def usual(variances: Floats) -> Floats:
            return np.stack([probe**2 @ variances, lead.weights @ variances])

        shrunk = gaps.weights[chosen]
        if gaps.basis is None:
            basis, _ = orthonormal(spans.of(series.scores[:, : most_scores(m)])[chosen], shrunk)
        else:
            basis = gaps.basis[chosen]
        fitted = gaps.fitted[chosen] * shrunk[..., None]
        left = fitted - basis.mT @ (basis @ fitted)
        # Periods that were shrunk show less of the noise.
        spare = np.maximum(np.vecdot(shrunk**2, 1 - (basis**2).sum(axis=1)), _LEAST_FREEDOM)
        own, size = energies(left).sum(axis=2) / spare, energies(lead.gap[:, None])[..., 0]
        # A real fault varies by a share of its size. Grown noise can keep as close to one side for a few periods,
        # so this is allowed only for a gap that noise would have to grow tenfold to reach, and only along that gap.
        glaring = size[0] > GLARING**2 * usual(noise.variance)[0]
        relative = ratio(own[0], size[0])
        varying = glaring * np.minimum((VARYING * min((m - 2) / 4, 1)) ** 2, relative)
        if gaps.basis is None:
            varying = np.maximum(varying, relative * _fleeting(lead.along(left), noise.common_correlation))
        own = ratio(own - varying * size, usual(gaps.usual)).clip(0)

        # Steps, less the two largest, leave out an earlier fault.
        steps = energies(series.steps[(lead.starts[:, None] - 1 - np.arange(HISTORY)).clip(0)])
        past = ratio(np.minimum(steps, third_largest(steps)), usual(noise.of_step)[..., None])
        # Over all directions, two weeks show the noise well enough.
        freedom = np.stack([spare, spare if m < 2 * WEEK else np.inf * spare])
        shown = np.maximum(_rounded_up(own, freedom), _rounded_up(past.mean(axis=2), HISTORY / 2))

        # The more directions there are, the less likely it is that the noise grew along just this one.
        handicap = -np.log(len(noise.variance)) / 2
        if gaps.basis is None:
            by_few, wild = np.where(_is_renewed(lead), 1, np.inf), np.zeros(len(chosen), bool)
        else:
            by_few, wild = _slope_by_few(lead, basis[np.arange(len(chosen)), 1 + lead.row], left)
            # Noise mimics a slope the better, the more scores there are to fit it on.
            handicap += max(basis.shape[1] - 1 - m // PER_SCORE, 0)
        squares = np.column_stack([own[0] * spare, past[0]]).cumsum(axis=1)
        factor = np.maximum(shown.max(axis=0), by_few)
        return cls(factor, wild, squares, spare[:, None] + np.arange(1 + HISTORY), handicap)

    def odds(self, evidence: Floats) -> Floats:
        """The log odds of a gap with this log E against noise alone, which began to grow at any of these periods."""

        def deviance(squares: Floats, freedom: Floats) -> Floats:
            variance = np.maximum(squares / freedom, 1)
            deviances: Floats = freedom * np.log(variance) + squares / variance
            return deviances

        as_noise = deviance(self.squares + 2 * evidence[:, None], self.freedom + 1)
        odds: Floats = (as_noise - deviance(self.squares, self.freedom)).min(axis=1) / 2 - self.handicap
        return odds


def _fleeting(left: Floats, usual: float) -> Floats:
    """The share of each span's variance that does not blur its mean, being clearly less persistent than `usual`."""
    m = left.shape[1]
    own = ratio(np.vecdot(left[:, 1:], left[:, :-1]), squared_norms(left))
    most = (own + (1 + 3 * own) / m + SURE / np.sqrt(m)).clip(0, usual)
    blurs, blurred = (mean_variance(each, m) for each in (most, np.array(usual)))
    share: Floats = 1 - blurs / (1 - blurs) * (1 - blurred) / blurred
    return share


def _is_renewed(lead: Lead) -> Bools:
    """A lasting gap makes up what the errors lose from one period to the next. One shock does not."""
    seen, rho = lead.along(lead.gaps.fitted[lead.chosen]), lead.spans.series.noise.common_correlation
    later = np.sort(seen[:, 1:] - rho * seen[:, :-1])[:, :-1]
    renewed: Bools = later.mean(axis=1) > (1 - rho) / 2 * np.vecdot(lead.gap, lead.probe)
    return renewed


def _slope_by_few(lead: Lead, regressor: Floats, left: Floats) -> tuple[Floats, Bools]:
    """The factor by which a slope rests on two shocks or two periods, and whether any period stands far out.

    `left` is what the whole fit leaves. A shock is one term of the slope, but whitening spreads a period over two.
    """
    series, shrunk = lead.spans.series, lead.gaps.weights[lead.chosen]
    slope = np.vecdot(regressor * shrunk, lead.along(lead.gaps.fitted[lead.chosen]))
    by_term = regressor * (lead.along(left) + regressor * slope[:, None])
    seen = lead.along(series.residuals[(lead.starts[:, None] + np.arange(-1, lead.spans.length)).clip(0)])
    seen -= np.median(seen, axis=1)[:, None]
    padded = np.pad(regressor * shrunk, ((0, 0), (1, 1)))
    whitening = series.noise.common_correlation if lead.gaps.history else 0
    by_period = seen * (padded[:, :-1] - whitening * padded[:, 1:])
    wild = np.abs(seen).max(axis=1) > WILD * third_largest(np.abs(seen))[:, 0]
    return np.maximum(_carried_by_two(by_term), _carried_by_two(by_period)), wild


def _carried_by_two(parts: Floats) -> Floats:
    """How many times smaller the square of a sum is once its wild parts are cut back."""
    whole, kept = parts.sum(axis=1), np.minimum(parts, WILD * third_largest(parts)).sum(axis=1)
    factors: Floats = np.divide(whole, kept, out=np.full(len(kept), np.inf), where=kept > 0) ** 2
    return factors


def _rounded_up(factor: Floats, freedom: Floats | float) -> Floats:
    """Once the noise has clearly grown, its size is known from these few periods only, as in a t test."""
    rounded: Floats = factor * np.clip(factor / GROWN, 1, 1 + HISTORY / freedom)
    return rounded
