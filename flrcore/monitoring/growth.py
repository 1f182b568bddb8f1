"""Intervals in which the noise has grown. The relation may hold in them, so they are no incidents."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flrcore.algebra import squared_norms
from flrcore.arrays import Ints
from flrcore.monitoring.series import ScaledResiduals

_PERIODS = 29
# An interval begins at twice the reference's noise. It ends well below that, or it would flap.
_BEGINS, _ENDS = 2.0, 1.3


@dataclass(frozen=True)
class NoisyStretch:
    """From about the period `since` the noise was `factor` times the reference's. `until` is None if it lasts."""

    since: int
    until: int | None
    factor: float


def noisy_stretches(series: ScaledResiduals, periods: Ints, faults: list[range]) -> tuple[NoisyStretch, ...]:
    """Judge the running median of the steps between residuals, outside the rows of any fault."""
    steps = squared_norms(np.diff(series.residuals, axis=0)) / series.inflation[1:]
    sizes = np.sqrt(steps) / series.noise.usual_step
    for rows in faults:
        sizes[rows.start : rows.stop] = 1
    half = _PERIODS // 2
    if len(sizes) < _PERIODS or np.convolve(sizes >= _BEGINS, np.ones(_PERIODS)).max() <= half:
        return ()
    running = np.sort(sliding_window_view(sizes, _PERIODS))[:, half]
    found, stop = [], 0
    while len(high := np.flatnonzero(running[stop:] >= _BEGINS)):
        start = stop + high[0]
        low = np.flatnonzero(running[start:] < _ENDS)
        stop = start + low[0] if len(low) else len(running)
        until = int(periods[stop + half]) if len(low) else None
        factor = float(np.median(sizes[start + half : stop + half]))
        found.append(NoisyStretch(int(periods[start + half]), until, factor))
    return tuple(found)
