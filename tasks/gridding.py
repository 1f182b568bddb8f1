"""The first half of `smooth`: a batch's new readings, put in the slots of their grids."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.filling import Slotted
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import Trace
from flrcore.curves.kinds import repeated_times, unstated_kind
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import BEGINNING, Batch, Readings
from flrwatch.tasks.validate import Timeline, valid_readings

# With more new curves than this, a segment gains nothing by being gridded together with others.
MOST_STACKED = 100
COUNTED_IN_GRIDDING = (
    "duplicate times, averaged",
    "readings outside the curve's usual span",
    "readings of a counter that had dropped out, taken for gaps",
)


@dataclass(frozen=True)
class Grids:
    """Each variable's grid, and its flaw if its readings do not seem to mean what the monitor says."""

    grids: tuple[Grid, ...]
    doubts: tuple[int, ...]


@dataclass(frozen=True)
class Gridded:
    """The new periods of one segment, or of several whose curves have the same shape, one segment after another."""

    periods: dict[int, Ints]
    """By the segment's place in the batch."""
    grids: Grids
    values: list[Floats]
    """For each variable (rows, slots), with NaN for gaps. It has no slots if there is no grid."""
    counts: Ints
    """(rows, COUNTED_IN_GRIDDING)."""
    doubts: Ints
    """(rows, variables): the flaw of readings that cannot be used until the monitor says what they mean."""


def gridded(
    batch: Batch, timelines: Sequence[Timeline], since: Mapping[int, int], known: Mapping[int, Grids]
) -> Iterator[Gridded]:
    """Grid each segment's periods from `since` on. Where its grids are not `known`, they are learnt."""
    readings = _readings(batch, {n: timelines[n].context(batch, start) for n, start in since.items()})
    new = {n: timelines[n].rows.between(start, timelines[n].last + 1).period for n, start in since.items()}
    for stack in _stacks(batch, new, known):
        if found := _together(batch, {n: new[n] for n in stack}, readings, known[stack[0]]):
            yield found
            new = {n: periods for n, periods in new.items() if n not in found.periods}
    unusual, alike = {}, defaultdict(list)
    for n in new:
        found, is_usual = _alone(batch, n, timelines[n], readings[n], since[n], known.get(n))
        if not is_usual:
            unusual[n] = BEGINNING
        elif found.grids == known.get(n) and len(new[n]) <= MOST_STACKED and not batch.peers:
            alike[tuple((grid.points, grid.readings) for grid in found.grids.grids)].append(found)
        else:
            yield found
    yield from map(_joined, alike.values())
    # Readings that come at an unusual rate are judged beside all the earlier ones.
    for n, whole in _readings(batch, unusual).items():
        yield _alone(batch, n, timelines[n], whole, since[n], known[n])[0]


def _joined(parts: Sequence[Gridded]) -> Gridded:
    """Join segments whose curves have the same shape, so that they are smoothed together."""
    return Gridded(
        {n: periods for part in parts for n, periods in part.periods.items()},
        parts[0].grids,
        [np.concatenate(values) for values in zip(*(part.values for part in parts), strict=True)],
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.doubts for part in parts]),
    )


def _readings(batch: Batch, starts: Mapping[int, int]) -> dict[int, tuple[int, Readings]]:
    """Return each segment's readings from a period on, or from an earlier one, with that period."""
    passed, batch.validated = batch.validated, {}
    found = {
        n: (passed[n][0].start, passed[n][1])
        for n in starts
        if n in passed and passed[n][0].start <= starts[n]
    }
    if wanted := {
        n: range(start, batch.segments[n].last + 1) for n, start in starts.items() if n not in found
    }:
        found |= {n: (starts[n], each) for n, each in valid_readings(batch, wanted)[1].items()}
    return found


def _stacks(batch: Batch, new: Mapping[int, Ints], known: Mapping[int, Grids]) -> list[list[int]]:
    """Group the segments with a few new periods by their grids. Together they take far less time than one by one."""
    stacks = defaultdict(list)
    if not (batch.gridding.needs_neighbours or any(x.peers for x in batch.monitor.x)):
        for n, own in known.items():
            if n in new and len(new[n]) <= MOST_STACKED and not any(own.doubts):
                # Readings that lie on their grids make no use of `cover`.
                stacks[tuple(grid._replace(cover=0) for grid in own.grids)].append(n)
    return list(stacks.values())


def _together(
    batch: Batch, periods: dict[int, Ints], readings: Mapping[int, tuple[int, Readings]], grids: Grids
) -> Gridded | None:
    """Grid those of the segments whose readings are as usual."""
    lengths, parts = np.array(list(map(len, periods.values()))), [readings[n][1] for n in periods]
    starts = np.cumsum(lengths) - lengths
    rows = np.concatenate(
        [a + own.searchsorted(p.period) for a, own, p in zip(starts, periods.values(), parts, strict=True)]
    )
    position, *values = map(np.concatenate, zip(*((p.position, *p.values) for p in parts), strict=True))
    traces = [Trace.of(rows, position, each) for each in values]
    slotted, unfit = batch.gridding.stacked(traces, grids.grids, int(lengths.sum()))
    unfit |= np.any([one.repeated for one in slotted], axis=0)
    fits = ~np.logical_or.reduceat(unfit, starts)
    kept = fits.repeat(lengths)
    chosen = {n: own for (n, own), fit in zip(periods.items(), fits, strict=True) if fit}
    doubts = np.zeros((kept.sum(), len(slotted)), np.int64)
    return (
        Gridded(chosen, grids, [one.values[kept] for one in slotted], _counts(slotted)[kept], doubts)
        if chosen
        else None
    )


def _alone(
    batch: Batch, n: int, timeline: Timeline, loaded: tuple[int, Readings], since: int, known: Grids | None
) -> tuple[Gridded, bool]:
    """Grid one segment, and say whether the readings that were loaded are enough for that."""
    (start, readings), gridding = loaded, batch.gridding
    periods = timeline.rows.between(start, timeline.last + 1).period
    is_tuning = (
        (periods >= timeline.tuning.start) & (periods < timeline.tuning.stop) & ~batch.excluded(periods)
    )
    traces = [Trace.of(readings.period, readings.position, each) for each in readings.values]
    grids = known.grids if known else tuple(gridding.learn(traces, periods[is_tuning]))
    slotted = gridding.slots(traces, grids, periods, periods[is_tuning])
    is_usual = gridding.matched or all(one.slower is None for one in slotted)
    doubted = list(known.doubts if known else [0] * len(grids))
    doubts = np.zeros((len(periods), len(grids)), np.int64)
    for v, (one, meaning) in enumerate(
        zip(slotted, gridding.meanings, strict=True) if gridding.length else ()
    ):
        if one.repeated.any() and not batch.monitor.average_duplicates:
            flaw, flawed = repeated_times(traces[v].finite(), periods, batch.monitor.calendar.length, meaning)
            if not known and 2 * np.count_nonzero(flawed[is_tuning]) > is_tuning.sum():
                doubted[v] = int(flaw)
            # A period of one hour is wholly repeated when the clocks go back.
            doubts[flawed, v] = flaw if doubted[v] or batch.monitor.period != "hour" else Flaw.NONE
        if meaning.kind is None and doubted[v] < Flaw.REPEATED:
            is_usual &= one.intervals is None
            doubted[v], flawed = unstated_kind(one, grids[v], doubted[v], None if known else is_tuning)
            doubts[flawed, v] = doubted[v]
    new = slice(periods.searchsorted(since), None)
    values = [one.values[new] for one in slotted]
    found = Gridded(
        {n: periods[new]}, Grids(grids, tuple(doubted)), values, _counts(slotted)[new], doubts[new]
    )
    return found, is_usual or start == BEGINNING


def _counts(slotted: Sequence[Slotted]) -> Ints:
    """Return (periods, COUNTED_IN_GRIDDING). A repeated row repeats each of its variables, but counts once."""
    repeated = np.max([one.repeated for one in slotted], 0)
    return np.column_stack(
        [repeated, sum(one.off_grid for one in slotted), sum(one.dropouts for one in slotted)]
    )
