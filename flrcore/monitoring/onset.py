"""When did a fault begin, and was it a step or a drift?"""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.model.band import COVERAGE
from flrcore.monitoring.pattern import Pattern
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import LENGTHS

# How many periods a gap may take to reach its full size. A step is as likely beforehand as all the rest.
_RISES = np.array([1, 3, 7, 14, 28, 56, 112, 224, 448])
_PRIOR = np.log(np.where(_RISES == 1, len(_RISES) - 1, 1))
_GRADUAL_RISE, _GRADUAL_CHANCE = 14, 0.8
# The likelihood is flattened by this factor because the pattern and the noise are only roughly known.
_TEMPERATURE = 1.5
# A pattern with slopes dates the fault only if it explains this many times as much as the level alone.
_SLOPE_GAIN = 1.5
# Before a fault the gap need not be 0: it is taken to be of about this many tolerances.
_EARLIER_GAP = 0.5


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


def find_onset(series: ScaledResiduals, floor: int, start: int, opened: int, stop: int) -> Onset:
    """Date a fault that shows in the rows `start:stop` and began between the rows `floor` and `opened`."""
    floor = max(floor, min(start, opened - int(LENGTHS[-1])))
    plain, chances = (
        _chances(Pattern.fit(series, start, stop, plain), floor, stop)[:, : opened + 1 - floor]
        for plain in (True, False)
    )
    # Beside an X that follows the seasons, a slope can mimic a step of level at almost any date.
    if _SLOPE_GAIN * plain.max() >= chances.max() and series.with_level:
        chances = plain
    chances = np.exp(chances - chances.max())
    chances /= chances.sum()
    levels = [0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
    period, earliest, latest = floor + np.searchsorted(chances.sum(axis=0).cumsum(), levels)
    if not series.with_level:
        # The step into a fault holds periods from both sides of it, so either may take the blame.
        earliest, latest = max(earliest - 1, floor), min(latest + 1, opened)
    gradual = chances[_RISES >= _GRADUAL_RISE].sum() > _GRADUAL_CHANCE
    return Onset(int(period), int(earliest), int(latest), bool(gradual))


def _chances(pattern: Pattern, start: int, stop: int) -> Floats:
    """(rises, rows): the log chance of each ramp from each row, by least squares under AR(1) noise."""
    noise, n = pattern.series.noise, stop - start
    trace = pattern.tame_trace(start, stop)
    seen, full = trace.scaled
    energy = (trace.probes**2).sum(axis=0)
    variance = float(ratio(energy @ noise.variance, trace.full.sum()))
    if not variance:
        return np.zeros((len(_RISES), n))
    # The coefficient that gives the right variance to a mean over weeks, since slow wander is what misleads.
    slowness = 28 * (energy @ noise.of_mean(28)) / (energy @ noise.variance)
    rho = max((slowness - 1) / (slowness + 1), 0)

    def unmixed(values: Floats) -> Floats:
        """Times the inverse of the AR(1) correlation matrix."""
        padded = np.r_[rho * values[0], values, rho * values[-1]]
        result: Floats = ((1 + rho**2) * values - rho * (padded[:-2] + padded[2:])) / (1 - rho**2)
        return result

    ramps = np.minimum(np.arange(1, n + 1) / _RISES[:, None], 1)

    def from_each_row(values: Floats, kernels: Floats) -> Floats:
        size = 2 * n
        spectrum = np.fft.rfft(values, size) * np.fft.rfft(kernels, size).conj()
        return np.fft.irfft(spectrum, size)[:, :n]

    edges = np.r_[1, np.full(n, 1 + rho**2)][:n]
    edges[-1] = 1
    earlier = np.pad(ramps[:, :-1], ((0, 0), (1, 0)))
    norms = from_each_row(edges * full**2, ramps**2) - 2 * rho * from_each_row(
        full * np.roll(full, 1), ramps * earlier
    )
    norms /= 1 - rho**2
    along, shared = (from_each_row(full * unmixed(values), ramps) for values in (seen, full))
    constant = full @ unmixed(full) + variance * (pattern.size / _EARLIER_GAP) ** 2
    offset = full @ unmixed(seen) / constant
    along, norms = along - shared * offset, norms - shared**2 / constant
    explained = ratio(np.maximum(along, 0) ** 2, np.where(norms > 1e-9 * norms.max(), norms, 0))
    left = seen @ unmixed(seen) - offset**2 * constant - explained.max()
    chances: Floats = explained / (2 * _TEMPERATURE * max(variance, left / n)) + _PRIOR[:, None]
    return chances
