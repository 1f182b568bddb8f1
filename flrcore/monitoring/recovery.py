"""Is a gap back within the tolerance? Only periods after its alarm can say so."""

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.monitoring.moments import means, running
from flrcore.monitoring.series import GapFit, ScaledResiduals

# The spans that are tried, in whole cycles, so that a fault on some days of the week is in each.
_CYCLES = np.array([1, 2, 3, 5, 8, 13, 26])
# A recovery rules out a gap of this many tolerances, by this many standard errors.
_RULED_OUT, _ERRORS = 2, 2.2
# X must give the fault at least this share of the room that it had before, in squared size.
_ROOM = 0.25


def find_recovery(
    series: ScaledResiduals, fault: GapFit, onset: int, floor: int, ends: range, cycle: int, alpha: float
) -> range | None:
    """Return the first span from the row `floor` on, and to one of these rows, that shows the fault to be over.

    Its gap must be estimated within the tolerance, and be too small for the fault as it has varied so far.
    """
    noise, lengths, rows = series.noise, cycle * _CYCLES, range(onset, ends.stop)
    kinds, end = np.nonzero(np.arange(ends.start, ends.stop) + 1 - lengths[:, None] >= floor)
    if not len(kinds):
        return None
    m, part, size = lengths[kinds], slice(onset, ends.stop), max(fault.size, 1)
    stop = ends.start + end + 1 - onset
    start, (probes, seen, full) = stop - m, series.project(fault, rows)
    inflation = series.inflation[part]
    white = full**2 * inflation * (probes**2 @ noise.variance)
    sums = running(np.column_stack([seen * full, full**2, seen**2, white, inflation, series.allowance[part]]))
    cross, room, squares, white, inflation, allowance = means(sums, start, stop).T
    earlier = means(sums, 0 * m, start).T
    # These are the shares of the fault that the span shows, and that the rows before it showed.
    share, before = ratio(cross, room), ratio(earlier[0], earlier[1])
    over = (share * size <= 1) & (room >= _ROOM * earlier[1]) & (allowance <= 1)
    if not over.any():
        return None

    # The part of the fault that stays the same meets the errors' slow wander, and the rest meets little of it.
    steady = means(running(probes * full[:, None]), start, stop) ** 2 * inflation[:, None]
    varying = np.maximum(white - steady @ noise.variance, 0) * (1 + noise.correlation) / m
    growth = np.maximum(ratio((squares - share * cross) * room * m / (m - 1), white), 1)
    variance = ratio(np.vecdot(steady, noise.of_mean(m)) + varying, room**2) * growth
    over &= (share + _ERRORS * np.sqrt(variance)) * size < _RULED_OUT
    # An old fault has had more chances to look over by luck, so it needs more evidence.
    needed = 2 * np.log(np.maximum(start / cycle, 1) ** 2 / alpha)
    variance = np.maximum(variance, ratio(earlier[2] - before * earlier[0], room * m))
    fallen = np.maximum(
        (before - share.clip(0)) / np.sqrt(1 + ratio(room * m, earlier[1] * start)), 1 / size - share.clip(0)
    )
    over &= fallen > np.sqrt(needed * variance)
    if series.with_level and over.any():
        # No gap of another pattern may be left.
        mean = means(running(series.residuals[part]), start, stop)
        over &= squared_norms(mean) - noise.of_mean(m).sum(axis=1) * inflation <= 1
    first = np.lexsort((stop, ~over))[0]
    return range(onset + int(start[first]), onset + int(stop[first])) if over[first] else None
