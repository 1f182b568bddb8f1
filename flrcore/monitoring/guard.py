"""How much noisier than the reference a suspect span is. Noise that has grown must not pass for a gap."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.samples import ratio, squared_norms
from flrcore.monitoring.constants import GLARING, GROWN, HISTORY, VARYING
from flrcore.monitoring.evidence import Evidence
from flrcore.monitoring.spans import Gaps, Spans, orthonormal, third_largest

_PERIODS_PER_SCORE = 6
_STRONGEST_CORRELATION = 0.9


def grown_noise(spans: Spans, gaps: Gaps, chosen: Ints, found: Evidence) -> Floats:
    """The largest factor on the variance that the chosen spans, or the periods just before them, show.

    It is sought along the gap itself, which finds growth in one direction, and over all directions
    together, which measures broad growth more surely.
    """
    row, weights = found.row[chosen], found.weights[chosen]
    gap = gaps.rows[chosen, row]
    probe = gap * weights

    def energies(rows: Floats) -> Floats:
        return np.stack([(rows @ probe[..., None]) ** 2, rows**2 @ weights[..., None]])[..., 0]

    def usual(variances: Floats) -> Floats:
        return np.stack([probe**2 @ variances, weights @ variances])

    if gaps.basis is None:
        scores = spans.of(spans.series.scores[:, : spans.length // _PERIODS_PER_SCORE])
        basis, _ = orthonormal(scores[chosen], gaps.weights[chosen])
    else:
        basis = gaps.basis[chosen]
    left = gaps.fitted[chosen] * gaps.weights[chosen, :, None]
    left -= basis.mT @ (basis @ left)
    spare = spans.length - basis.shape[1]
    # A real fault varies by a share of its size. Grown noise can keep as close to one side for a few periods,
    # so this is allowed only for a gap that noise would have to grow tenfold to reach.
    size = energies(gap[:, None])[..., 0]
    glaring = size[0] > GLARING**2 * usual(spans.series.noise.variance)[0]
    varying = glaring * min(VARYING * (spans.length - 2) / 4, VARYING) ** 2 * size
    own = ratio(energies(left).sum(axis=2) / spare - varying, usual(gaps.usual))
    own[0] = _rounded_up(own[0], spare)
    if gaps.basis is not None:
        # Slow errors beside a slow score pass for a slope.
        slow = _lagged((left @ probe[..., None])[..., 0]) * _lagged(basis[np.arange(len(row)), 1 + row])
        slow = slow.clip(0, _STRONGEST_CORRELATION)
        own[0] *= (1 + slow) / (1 - slow)

    # Steps, less the two largest, leave out an earlier fault.
    before = (spans.ends[chosen, None] - spans.length - np.arange(HISTORY)).clip(0)
    steps = energies(spans.series.steps[before])
    past = np.minimum(steps, third_largest(steps)).mean(axis=2)
    past = ratio(past, usual(spans.series.noise.of_step))
    factor: Floats = np.maximum(own, _rounded_up(past, HISTORY / 2)).max(axis=0)
    return factor


def _rounded_up(factor: Floats, freedom: float) -> Floats:
    """Once the noise has clearly grown, its size is known from these few periods only, as in a t test."""
    rounded: Floats = factor * np.clip(factor / GROWN, 1, 1 + HISTORY / 2 / freedom)
    return rounded


def _lagged(rows: Floats) -> Floats:
    return ratio(np.vecdot(rows[:, 1:], rows[:, :-1]), squared_norms(rows))
