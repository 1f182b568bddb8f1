"""Is a fault over? Only periods after its alarm can say so."""

from functools import cache

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Bools, Floats, Ints
from flrcore.monitoring.pattern import Pattern
from flrcore.monitoring.scan import Scan
from flrcore.monitoring.spans import Spans
from flrcore.monitoring.weighing import Weighing

# The calm stretches that are tried, in whole cycles, so that a fault on some days of the week is in each.
_CYCLES = np.array([1, 2, 3, 5, 8, 13, 26])
# The pattern is fitted again whenever the fault has grown this much older.
_AGEING = 1.5
# A calm stretch holds no more than this log E for a gap of any other pattern.
_CALM = 1.0


def find_recovery(scan: Scan, onset: int, opened: int, rows: range, cycle: int) -> int | None:
    """The first of `rows` that ends a calm stretch, or None."""
    series = scan.series
    fit = cache(lambda known: Pattern.fit(series, onset, known))
    last, ages = opened + cycle, []
    while (first := last) < rows.stop:
        known = first - cycle + 1
        last = min(first + max(cycle, round((known - onset) * (_AGEING - 1))), rows.stop)
        ages.append(known)
        if last <= rows.start:
            continue
        ends = np.arange(max(first, rows.start), last)
        pattern = max(map(fit, ages), key=lambda each: each.strength)
        for place, kind in np.argwhere(_faded(pattern, onset, opened, ends, cycle, scan.risk.alpha)):
            end, length = int(ends[place]), int(cycle * _CYCLES[kind])
            # No stretch is calm if a span within it has just alarmed.
            quiet = scan.first_alarm(range(end + 1 - cycle, end + 1), end + 1 - length) is None
            if quiet and not Weighing(Spans(series, length, ends[[place]])).exceeds(_CALM)[0]:
                return end
    return None


def _faded(pattern: Pattern, onset: int, opened: int, ends: Ints, cycle: int, alpha: float) -> Bools:
    """(ends, lengths): whether the pattern is within the tolerance there, and clearly less than it was."""
    noise, lengths = pattern.series.noise, cycle * _CYCLES
    trace = pattern.trace(onset, ends[-1] + 1)
    stops = ends[:, None] + 1 - onset
    starts = (stops - lengths).clip(0)

    def sums(values: Floats) -> tuple[Floats, Floats]:
        """Over the rows before each stretch, and over the stretch."""
        running = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
        return running[starts], running[stops] - running[starts]

    (seen_before, seen), (full_before, full) = sums(trace.seen), sums(trace.full)
    share, share_before = ratio(seen, full), ratio(seen_before, full_before)
    # The part of the probes that stays the same meets the errors' slow wander, and the rest little of it.
    plain, steady = sums(trace.probes**2 @ noise.variance)[1], sums(trace.probes)[1] ** 2
    varying = (plain - steady @ noise.variance / lengths) * (1 + noise.common_correlation)
    variance = ratio(varying + np.vecdot(steady, np.array([noise.of_mean(m) for m in lengths])), full**2)
    own = (sums(trace.scaled[0] ** 2)[1] - share * seen) / (lengths - 1)
    variance *= np.maximum(ratio(own * full, plain), 1)

    # An old fault has had more chances to look over by luck, so it needs more evidence. So does a single
    # cycle, whose own noise is poorly known.
    needed = 2 * np.log(np.maximum(starts / cycle, 1) ** 2 / alpha) * np.where(_CYCLES == 1, 2, 1)
    share = share.clip(0)
    real = (1 - ratio(sums(pattern.spurious(onset, ends[-1] + 1))[1], full)).clip(0)
    fallen = ratio(np.maximum(share_before * real - share, 0) ** 2, variance * (1 + ratio(full, full_before)))
    inside = ratio(np.maximum(real - share * pattern.size, 0) ** 2, variance * pattern.size**2)
    clear = (np.maximum(fallen, inside) > needed) | (pattern.size == 0)
    # Where X gives the fault no room to show, as in the other season, calm proves nothing.
    exposed = 4 * full * starts >= full_before * lengths
    faded: Bools = (starts > opened - onset) & exposed & (share * pattern.size <= real) & clear
    return faded
