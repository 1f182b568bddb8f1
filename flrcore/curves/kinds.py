"""Signs that readings do not mean what they are taken to mean."""

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.gridding import Slotted
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import ALIKE, HOUR, SKIPPED, Absent, Meaning, Trace, alike, tally
from flrcore.curves.screening import Flaw

FEWEST_MOVES = 30
# The first few changes of rate are judged, each on so many periods before and after it.
CHANGES_JUDGED, PERIODS_COMPARED = 14, 14
FEWEST_PERIODS = 5
# In standard errors. It is low because asking for the kind costs one line, and missing it gives a false incident.
CLEAR = 3
# Rows are left out on purpose if they leave this share of the time uncovered.
UNCOVERED = 0.1
PERIODS_PER_BLOCK = 30
# Repeated times are systematic if they are more than this share of all.
CONFLICTING = 0.25


def only_rises(values: Floats) -> bool:
    """Say whether readings in time order look like a running total, which hardly falls except at resets."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    moves, falls = np.count_nonzero(steps), steps < 0
    others = np.count_nonzero(falls & (np.abs(values[1:]) >= values[:-1] / 2))
    return bool(moves >= FEWEST_MOVES and falls.sum() < moves / 6 and others <= moves / 100)


def _with_levels(slotted: Slotted) -> tuple[Ints, Floats, Floats]:
    """Return the rows of the curves whose mean is known and is not 0, their readings' intervals, and those means."""
    filled = np.count_nonzero(~np.isnan(slotted.values), axis=1)
    levels = np.nansum(slotted.values, axis=1) / np.where(filled > 0, filled, np.nan)
    intervals = (
        np.full(len(levels), slotted.grid.interval) if slotted.intervals is None else slotted.intervals
    )
    rows = np.flatnonzero(~np.isnan(intervals + levels) & (levels != 0))
    return rows, intervals[rows], levels[rows]


def _changes_of_rate(intervals: Floats, usual: float) -> list[int]:
    """Return the first few places where the interval is unlike that at the last change, or at first the `usual`."""
    changes: list[int] = []
    start = 0
    while len(changes) < CHANGES_JUDGED and (unlike := ~alike(intervals[start:], usual)).any():
        start += int(unlike.argmax())
        changes.append(start)
        usual = intervals[start]
    return changes


def follows_its_interval(slotted: Slotted) -> bool:
    """Say whether the curves' level jumps in step with their readings' interval, as that of amounts does."""
    rows, intervals, levels = _with_levels(slotted)
    for change in filter(None, _changes_of_rate(intervals, slotted.grid.interval)):
        near = slice(max(change - PERIODS_COMPARED, 0), change + PERIODS_COMPARED)
        old, new = (levels[near][alike(intervals[near], intervals[n])] for n in (change - 1, change))
        count, curves = len(old) + len(new), slotted.values[rows[near]]
        # Ratios say nothing of a variable that crosses zero, as a temperature may.
        smaller, larger = sorted((np.nanmax(curves), -np.nanmin(curves)))
        if count < FEWEST_PERIODS or smaller > larger / 20:
            continue
        old, new = np.log(np.abs(old)), np.log(np.abs(new))
        jump, due = new.mean() - old.mean(), np.log(intervals[change] / intervals[change - 1])
        spread = np.sqrt((len(old) * old.var() + len(new) * new.var()) / (count - 2))
        error = spread * np.sqrt(1 / len(old) + 1 / len(new))
        if abs(jump - due) < abs(due) / 2 and abs(jump) > CLEAR * error:
            return True
    return False


def likely_absent(trace: Trace, length: int) -> Absent:
    """Guess what missing rows mean: `previous` if no value repeats, `zero` if readings fade out but are never 0."""
    trace = trace[~trace.repeats()]
    # A bad reading is infinite. The gap that it leaves is known to be one, and says nothing of missing rows.
    sizes, good = np.abs(trace.value), np.isfinite(trace.value)
    pairs = np.flatnonzero(good[:-1] & good[1:])
    gaps, steps = trace.gaps(length)[pairs], np.abs(trace.value[pairs + 1] - trace.value[pairs])
    if len(gaps) < FEWEST_MOVES:
        return "gap"
    long = gaps > SKIPPED * np.quantile(gaps, 0.1)
    if long.sum() < FEWEST_MOVES / 3 or gaps[long].sum() < UNCOVERED * gaps.sum():
        return "gap"
    # In steps as coarse as these, a value that was read again would often be the same.
    if np.mean(steps == 0) < 0.01 and np.mean(steps < 2.5 * steps[steps > 0].min()) > 0.25:
        return "previous"
    edges, sizes = np.r_[sizes[pairs[long]], sizes[pairs[long] + 1]], sizes[good]
    fades = (
        np.quantile(edges, 0.75) < 0.4 * np.quantile(sizes, 0.9) and np.median(edges) < np.median(sizes) / 2
    )
    return "zero" if fades and np.mean(sizes == 0) < 0.01 else "gap"


def slots_apart(x: Floats, y: Floats, most: int) -> Ints:
    """Return, for each block of curves, the lag in slots at which Y clearly follows X, or 0.

    Each has the mean curve taken out and is differenced, so that daily rhythms and slow swings play no part.
    """
    found = []
    for start in range(0, len(x) - PERIODS_PER_BLOCK + 1, PERIODS_PER_BLOCK):
        dx, dy = (_surprises(curves[start : start + PERIODS_PER_BLOCK]) for curves in (x, y))
        lags = np.arange(-most, most + 1)
        fits = np.abs([dx @ np.roll(dy, -lag) for lag in lags]) / max(np.sqrt((dx @ dx) * (dy @ dy)), 1e-300)
        clear = fits.max() > max(0.3, fits[most] + 0.15)
        found.append(lags[fits.argmax()] if clear else 0)
    return np.array(found, np.int64)


def _surprises(curves: Floats) -> Floats:
    usual = np.nansum(curves, axis=0) / np.count_nonzero(~np.isnan(curves), axis=0).clip(1)
    return np.asarray(np.nan_to_num(np.diff((curves - usual).ravel())))


def kind_judged(slotted: Slotted, periods: Ints, reference: Bools) -> Grid:
    """Return the grid with a `doubt` if the variable seems to need a `kind`. Give the curves of all its periods."""
    grid = slotted.grid
    if reference.sum() >= FEWEST_PERIODS and only_rises(slotted.values[reference].ravel()):
        grid = grid._replace(doubt=int(Flaw.RISING))
    if grid.doubt == Flaw.RISING or (slotted.intervals is None and not grid.steady):
        return grid
    rows, intervals, _ = _with_levels(slotted)
    if not (changes := _changes_of_rate(intervals, grid.interval)):
        return grid._replace(doubt=0, steady=None)
    compared, last = rows[changes[-1] :][:PERIODS_COMPARED], intervals[changes[-1]]
    low, high = (last / ALIKE, last * ALIKE) if len(changes) < CHANGES_JUDGED else (0, np.inf)
    # While the last change has too few periods after it, any further one may alter the verdict.
    steady = int(periods[compared[-1]]) + 1, low, high if len(compared) == PERIODS_COMPARED else low
    return grid._replace(doubt=int(Flaw.RESIZED) if follows_its_interval(slotted) else 0, steady=steady)


def verdict_stands(slotted: Slotted, periods: Ints, since: int) -> bool:
    """Say whether `kind_judged` would find what it last did, now that the periods from `since` on are new."""
    grid = slotted.grid
    if grid.doubt not in (Flaw.NONE, Flaw.RESIZED) or (slotted.intervals is None and not grid.steady):
        return True
    start, low, high = grid.steady or (since, grid.interval / ALIKE, grid.interval * ALIKE)
    rows, intervals, _ = _with_levels(slotted)
    new = intervals[periods[rows] >= since]
    return since >= start and bool(np.all((low < new) & (new < high)))


def in_doubt(slotted: Slotted, doubt: int) -> Bools:
    """Return the curves that cannot be used until the variable's `kind` is stated."""
    if doubt == Flaw.RESIZED and slotted.intervals is not None:
        return np.asarray(~alike(slotted.intervals, slotted.grid.interval) & ~np.isnan(slotted.intervals))
    return np.full(len(slotted.values), doubt == Flaw.RISING)


def repeated_times(trace: Trace, periods: Ints, length: int, meaning: Meaning) -> tuple[int, Bools]:
    """Return the likely cause of many repeated times with different values, and the periods that have them."""
    repeats = np.flatnonzero(trace.repeats())
    # Exports that overlap may round differently. Two totals of a counter are never far apart in ratio.
    tolerance = 0 if meaning.kind == "counter" else 0.01
    different = repeats[~np.isclose(trace.value[repeats - 1], trace.value[repeats], tolerance, 0)]
    times = tally(np.delete(trace.period, repeats), periods)
    flawed = tally(trace.period[different], periods) > CONFLICTING * times
    hours = np.rint(trace.within(periods[flawed]).times(length)) % (24 * HOUR) // HOUR
    half_day = len(hours) and hours.min() <= 1 and np.ptp(hours) == 11
    return int(Flaw.HALF_DAY if half_day else Flaw.REPEATED), flawed
