"""The search for a change: when did a gap begin or end, and was that a step or a drift?"""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.model.band import COVERAGE
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.series import OF_X, GapFit, ScaledResiduals

# How many periods a gap may take to reach its full size. A step is as likely beforehand as all the rest.
_RISES = np.array([1, 3, 7, 14, 28, 56, 112, 224])[:, None]
_PRIOR = np.log(np.where(_RISES == 1, len(_RISES) - 1, 1))
_GRADUAL_RISE, _GRADUAL_CHANCE = 14, 0.8
# The likelihood is flattened by this factor because the gap and the noise are only roughly known.
_TEMPERATURE = 1.5
# The gap before a change is known to about this many tolerances.
_EARLIER_GAP = 0.5
# No period counts for more than this many standard deviations or tolerances, or twice the median after the change. So
# a fault that varies is dated from where it first shows, and not from where it is largest.
_LARGEST = 4
# A fit is bad if it leaves this many times the variance of the noise.
_MISFIT = 9


@dataclass(frozen=True)
class Onset:
    """The first period of a fault, a 95% interval for it, and whether the gap built up over weeks."""

    period: int
    earliest: int
    latest: int
    gradual: bool

    @property
    def interval(self) -> tuple[int, int]:
        return self.earliest, self.latest


def median_and_interval(deviances: Floats, first: int) -> tuple[list[int], Floats]:
    """Return the row of a change with its 95% interval, and the chance of each model of it.

    `deviances` is twice the log likelihood of each model and each row from the `first`. The median of the normalised
    likelihood misses by less than its peak does.
    """
    chances = np.exp((deviances - deviances.max()) / (2 * _TEMPERATURE))
    chances /= chances.sum()
    rows = chances.sum(axis=0).cumsum().searchsorted([0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return (first + rows).tolist(), chances.sum(axis=1)


def find_change(
    series: ScaledResiduals,
    rows: range,
    within: range,
    before: GapFit | None,
    change: GapFit,
    or_ramp: bool = False,
) -> Onset:
    """Find the row, `within` some of these rows, from which `change` is added to the gap `before`.

    A step from each row, `or_ramp`, is weighed by its likelihood under AR(1) errors, and the result is the median.
    """
    noise, n, (probes, seen, full) = series.noise, len(rows), series.project(change, rows, before)
    tried = slice(within.start - rows.start, within.stop - rows.start)
    energy = (probes**2).mean(axis=0) + 1e-12
    variance, deviations = energy @ noise.variance, np.sqrt(series.inflation[rows.start : rows.stop])
    seen, full = seen / deviations, full / deviations
    after = np.sort(np.abs(seen[tried.stop - 1 :]))
    limit = max(_LARGEST * max(variance**0.5, 1), 2 * after[len(after) // 2])
    seen, full = seen.clip(-limit, limit), full.clip(-limit, limit)
    # This coefficient gives the right variance to a mean over weeks, since slow wander is what misleads.
    slowness = 4 * WEEK * (energy @ noise.of_mean(4 * WEEK)) / variance
    rho = (slowness - 1) / (slowness + 1) * series.with_level

    def unmixed(values: Floats) -> Floats:
        """Multiply by the inverse of the AR(1) correlation matrix."""
        padded = np.concatenate([rho * values[:1], values, rho * values[-1:]])
        return np.asarray(((1 + rho**2) * values - rho * (padded[:-2] + padded[2:])) / (1 - rho**2))

    edges = np.full(n, 1 + rho**2)
    edges[[0, -1]] = 1
    rises = _RISES if or_ramp else _RISES[:1]
    ramps, lagged = (np.minimum((np.arange(n) + age) / rises, 1) for age in (1, 0))
    size = 2 ** (2 * n - 1).bit_length()
    signals = [edges * full**2, full * np.roll(full, 1), full * unmixed(seen), full * unmixed(full)]
    kernels = np.fft.rfft([ramps**2, ramps * lagged, ramps], size).conj()[[0, 1, 2, 2]]
    spectra = np.fft.rfft(signals, size)[:, None] * kernels
    # These are the inner products of a ramp from each row with itself, with the data and with the earlier gap.
    squares, products, along, shared = np.fft.irfft(spectra, size)[..., tried]
    constant = full @ unmixed(full) + variance * (min(max(change.size, 1), limit) / _EARLIER_GAP) ** 2
    offset = full @ unmixed(seen) / constant
    along = along - shared * offset
    norms = (squares - 2 * rho * products) / (1 - rho**2) - shared**2 / constant
    explained = ratio(np.maximum(along, 0) ** 2, np.where(norms > 1e-9 * norms.max(), norms, 0))
    left = seen @ unmixed(seen) - offset**2 * constant - explained.max()
    chances = explained / max(variance, left / n) + 2 * _TEMPERATURE * _PRIOR[: len(rises)]
    if series.with_level and change.coefficients[OF_X].any() and left / n > _MISFIT * variance:
        # The fit follows this response to X badly, as it does a cap. Date it from where the errors begin to grow.
        squared = seen**2 / max(variance, 1 / _LARGEST)
        growth = max(squared[tried.stop - 1 :].mean(), 1)
        gains = (squared * (1 - 1 / growth) - np.log(growth))[::-1].cumsum()[::-1]
        rises, chances = rises[:1], gains[None, tried] / _TEMPERATURE**2
    (row, earliest, latest), by_rise = median_and_interval(chances, within.start)
    if not series.with_level:
        # The difference into a fault holds periods from both sides of it, so either may take the blame.
        earliest, latest = max(earliest - 1, within.start), min(latest + 1, within[-1])
    return Onset(row, earliest, latest, bool(by_rise[rises[:, 0] >= _GRADUAL_RISE].sum() > _GRADUAL_CHANCE))
