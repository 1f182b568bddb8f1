"""How much noisier than the reference a suspect span is. Noise that has grown must not pass for a gap."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.samples import ratio
from flrcore.monitoring.constants import GLARING, GROWN, HISTORY, ODDS, PER_SCORE, VARYING, WILD
from flrcore.monitoring.evidence import SpanEvidence
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.spans import Gaps, Spans, most_scores, orthonormal, third_largest

_LEAST_FREEDOM = 0.01


def grown_noise(spans: Spans, gaps: Gaps, chosen: Ints, found: SpanEvidence, total: Floats) -> Floats:
    """The largest factor on the variance that the chosen spans, or the periods just before them, show.

    It is sought along the gap itself, which finds growth in one direction, and over all directions
    together, which measures broad growth more surely. It is infinite where growth alone may well have
    given a span its `total` evidence.
    """
    noise, row, weights = spans.series.noise, found.row[chosen], found.weights[chosen]
    gap, shrunk = gaps.rows[chosen, row], gaps.weights[chosen]
    probe = gap * weights

    def along(rows: Floats) -> Floats:
        return (rows @ probe[..., None])[..., 0]

    def energies(rows: Floats) -> Floats:
        return np.stack([along(rows) ** 2, (rows**2 @ weights[..., None])[..., 0]])

    def usual(variances: Floats) -> Floats:
        return np.stack([probe**2 @ variances, weights @ variances])

    if gaps.basis is None:
        basis, _ = orthonormal(spans.of(spans.series.scores[:, : most_scores(spans.length)])[chosen], shrunk)
    else:
        basis = gaps.basis[chosen]
    fitted = gaps.fitted[chosen] * shrunk[..., None]
    left = fitted - basis.mT @ (basis @ fitted)
    # Periods that were shrunk show less of the noise.
    spare = np.maximum(np.vecdot(shrunk**2, 1 - (basis**2).sum(axis=1)), _LEAST_FREEDOM)
    own, size = energies(left).sum(axis=2) / spare, energies(gap[:, None])[..., 0]
    # A real fault varies by a share of its size. Grown noise can keep as close to one side for a few periods,
    # so this is allowed only for a gap that noise would have to grow tenfold to reach, and only along that gap.
    glaring = size[0] > GLARING**2 * usual(noise.variance)[0]
    varying = np.minimum((VARYING * min((spans.length - 2) / 4, 1)) ** 2, ratio(own[0], size[0]))
    own = ratio(own - glaring * varying * size, usual(gaps.usual)).clip(0)

    # Steps, less the two largest, leave out an earlier fault.
    before = (spans.ends[chosen, None] - spans.length - np.arange(HISTORY)).clip(0)
    steps = energies(spans.series.steps[before])
    past = ratio(np.minimum(steps, third_largest(steps)), usual(noise.of_step)[..., None])

    # Over all directions, two weeks show the noise well enough.
    factors = _rounded_up(own, np.stack([spare, spare if spans.length < 2 * WEEK else np.inf * spare]))
    if gaps.basis is None:
        # One shock that fades as the errors do renews none of what it loses, as a lasting gap must.
        seen, rho = along(gaps.fitted[chosen]), noise.common_correlation
        later = np.sort(seen[:, 1:] - rho * seen[:, :-1])[:, :-1]
        renewed = later.mean(axis=1) > (1 - rho) / 2 * np.sqrt(size[0])
        factors[0, glaring & ~renewed] = np.inf
    else:
        regressor = basis[np.arange(len(row)), 1 + row]
        parts = regressor * (along(left) + regressor * np.vecdot(regressor, along(fitted))[:, None])
        factors[0] = np.maximum(factors[0], _carried_by_two(parts))
    factor: Floats = np.maximum(factors, _rounded_up(past.mean(axis=2), HISTORY / 2)).max(axis=0)
    crowding = max(basis.shape[1] - 1 - spans.length // PER_SCORE, 0)
    # Noise mimics a slope for longer than a level, and the better the more scores there are to fit it on.
    if crowding or spans.length <= (WEEK if gaps.basis is None else 2 * WEEK):
        odds = _against_growth(2 * total, np.column_stack([own[0] * spare, past[0]]).cumsum(axis=1), spare)
        # The more directions there are, the less likely it is that the noise grew along just this one.
        factor[odds <= ODDS + crowding - np.log(len(noise.variance)) / 2] = np.inf
    return factor


def _against_growth(excess: Floats, squares: Floats, spare: Floats) -> Floats:
    """The log likelihood ratio of a gap to noise alone, whose growth began with the span or at any time before.

    `excess` is the gap's chi-square. `squares` are the running sums of the rest, back from the span's own.
    """

    def deviance(squares: Floats, freedom: Floats) -> Floats:
        variance = np.maximum(squares / freedom, 1)
        deviances: Floats = freedom * np.log(variance) + squares / variance
        return deviances

    freedom = spare[:, None] + np.arange(squares.shape[1])
    gained = deviance(squares + excess[:, None], freedom + 1) - deviance(squares, freedom)
    odds: Floats = gained.min(axis=1) / 2
    return odds


def _carried_by_two(parts: Floats) -> Floats:
    """How many times smaller the square of a sum is once its wild parts are cut back."""
    whole, kept = parts.sum(axis=1), np.minimum(parts, WILD * third_largest(parts)).sum(axis=1)
    factors: Floats = np.divide(whole, kept, out=np.full(len(kept), np.inf), where=kept > 0) ** 2
    return factors


def _rounded_up(factor: Floats, freedom: Floats | float) -> Floats:
    """Once the noise has clearly grown, its size is known from these few periods only, as in a t test."""
    rounded: Floats = factor * np.clip(factor / GROWN, 1, 1 + HISTORY / 2 / freedom)
    return rounded
