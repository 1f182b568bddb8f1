"""A batch's new readings on their grids."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.filling import Slotted
from flrcore.curves.gridding import Gridding
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import Trace, alike
from flrcore.curves.kinds import FEWEST_PERIODS, PERIODS_COMPARED, follows_its_interval, only_rises
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import find
from flrwatch.pipeline.segment.meaning import gridding_of
from flrwatch.pipeline.timeline import runs
from flrwatch.pipeline.values.checked import Checked
from flrwatch.pipeline.values.curves import PROFILE, Curves, Profiles
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.flaws import describe_flaw

# With more new curves than this, a segment gains nothing by sharing a sheet.
MOST_STACKED = 100


@dataclass(frozen=True)
class Sheet:
    """All the cells of a segment whose grids are new, or else some of one or more segments with the same grids."""

    segment: int
    """The first."""
    rows: Ints
    """Among the batch's cells."""
    values: list[Floats]
    """For each variable (rows, slots), with NaN for gaps. It has no slots if there is no grid."""
    readings: Floats
    """For each variable, how many a complete curve has."""
    stamps: Floats
    """The position that a reading of Y in each of its slots would have."""
    counts: Ints
    """(rows, 2): the first two of COUNTED."""
    doubts: Ints
    """(rows, variables): the flaw of readings that cannot be used until their kind is stated."""


def sheets(batch: Batch, checked: Checked, before: Curves | None) -> tuple[Profiles, list[Sheet]]:
    """The (segments, variables) grids, and sheets of the cells that `before` lacks."""
    new = find(batch.cell_ids, before and before.cells.id) < 0
    places = find(batch.segment_ids, before and before.segment_id)
    profiles: Profiles = np.zeros((len(places), len(batch.monitor.variables)), PROFILE)
    if before:
        profiles[places >= 0] = before.grids[places[places >= 0]]
    work = _Work(batch, checked, gridding_of(batch.monitor), profiles, new)
    found, alone, more = work.stacks(places >= 0), new.copy(), np.zeros(len(new), bool)
    for sheet in found:
        alone[sheet.rows] = False
    for segment, rows, slotted in work.slots(alone, learning=places < 0):
        wanted = [] if places[segment] < 0 else work.to_compare_with(segment, rows, slotted)
        for part in wanted:
            more[part] = True
        if not wanted:
            found.append(work.sheet(segment, rows, slotted, new[rows], learning=places[segment] < 0))
    for segment, rows, slotted in work.slots(more, learning=np.zeros(len(places), bool)):
        found.append(work.sheet(segment, rows, slotted, new[rows]))
    _refuse_doubtful(batch, profiles["doubt"])
    return profiles, found


def _refuse_doubtful(batch: Batch, doubts: Ints) -> None:
    """What most segments show is true of the column. What a few show holds up only those."""
    for variable in np.flatnonzero(2 * np.count_nonzero(doubts, axis=0) >= len(doubts))[:1]:
        raise SourceError(describe_flaw(batch.monitor, doubts[:, variable].max(), variable))


@dataclass(frozen=True)
class _Work:
    batch: Batch
    checked: Checked
    gridding: Gridding
    profiles: Profiles
    new: Bools

    def stacks(self, tuned: Bools) -> list[Sheet]:
        """Segments with a few new curves that are as usual take far less time together than one by one."""
        batch, rows, found = self.batch, np.flatnonzero(self.new), []
        if self.gridding.needs_neighbours or any(x.peers for x in batch.monitor.x):
            return []
        few = np.bincount(batch.cells.segment[rows], minlength=len(tuned)) <= MOST_STACKED
        rows = rows[(tuned & few & ~self.profiles["doubt"].any(axis=1))[batch.cells.segment[rows]]]
        shapes, numbers = self.profiles.copy(), dict[bytes, int]()
        shapes["cover"] = 0  # Readings that lie on their grids make no use of it.
        stack = np.array([numbers.setdefault(shape.tobytes(), len(numbers)) for shape in shapes])
        rows = rows[np.argsort(stack[batch.cells.segment[rows]], kind="stable")]
        stack = stack[batch.cells.segment[rows]]
        for _, own, traces in self._traces(rows, stack, np.arange(len(rows)) - np.searchsorted(stack, stack)):
            segments = batch.cells.segment[own]
            slotted, unfit = self.gridding.stacked(traces, self._grids(segments[0]), len(own))
            if (kept := ~np.isin(segments, segments[unfit])).any():
                found.append(self.sheet(int(segments[kept][0]), own, slotted, kept))
        return found

    def slots(self, wanted: Bools, learning: Bools) -> Iterator[tuple[int, Ints, list[Slotted]]]:
        """For each segment with wanted cells: those and the neighbours that they need, and their slots."""
        batch = self.batch
        needed = batch.with_neighbours(np.flatnonzero(wanted))
        for segment, rows, traces in self._traces(
            needed, batch.cells.segment[needed], batch.cells.period[needed]
        ):
            periods, profile = batch.cells.period[rows], self.profiles[segment]
            tuning = periods[batch.is_tuning[rows]]
            if learning[segment]:
                profile[:] = [(*grid, Flaw.NONE) for grid in self.gridding.learn(traces, tuning)]
            yield segment, rows, self.gridding.slots(traces, self._grids(segment), periods, tuning)

    def to_compare_with(self, segment: int, rows: Ints, slotted: list[Slotted]) -> list[Ints]:
        """Cells that must be read again, because some new readings came at an unusual rate."""
        own, wanted = np.arange(*self.batch.edges[segment : segment + 2]), []
        if any(one.slower for one in slotted) and not self.gridding.matched:
            wanted.append(own[self.batch.is_tuning[own]])
        unstated = (meaning.kind is None for meaning in self.gridding.meanings)
        if wanted or any(
            one.intervals is not None and free for one, free in zip(slotted, unstated, strict=True)
        ):
            wanted.append(own[(own >= rows[0] - PERIODS_COMPARED) & (own <= rows[-1] + PERIODS_COMPARED)])
        return wanted

    def sheet(
        self, segment: int, rows: Ints, slotted: list[Slotted], wanted: Bools, learning: bool = False
    ) -> Sheet:
        profile, doubts = self.profiles[segment], np.zeros((len(rows), len(slotted)), np.int64)
        for n, (one, meaning) in enumerate(zip(slotted, self.gridding.meanings, strict=True)):
            if meaning.kind is not None or not self.gridding.length:
                continue
            tuning = one.values[self.batch.is_tuning[rows]] if learning else ()
            if len(tuning) >= FEWEST_PERIODS and only_rises(np.ravel(tuning)):
                profile["doubt"][n] = Flaw.RISING
            elif one.intervals is not None and follows_its_interval(one.intervals, one.values):
                profile["doubt"][n] = profile["doubt"][n] or Flaw.RESIZED
            if profile["doubt"][n] == Flaw.RISING:
                doubts[:, n] = Flaw.RISING
            elif profile["doubt"][n] and one.intervals is not None:
                doubts[~alike(one.intervals, profile["interval"][n]), n] = Flaw.RESIZED
        # A repeated row repeats each of its variables, but counts once.
        counts = np.column_stack(
            [np.max([one.repeated for one in slotted], 0), sum(one.off_grid for one in slotted)]
        )
        kept, y = slice(None) if wanted.all() else wanted, profile[-1]
        stamps = y["left"] + y["step"] * (np.arange(y["points"]) + y["lead"])
        values = [one.values[kept] for one in slotted]
        return Sheet(segment, rows[kept], values, profile["readings"], stamps, counts[kept], doubts[kept])

    def _grids(self, segment: int) -> list[Grid]:
        return [Grid(*fields[:-1]) for fields in self.profiles[segment].tolist()]

    def _traces(self, rows: Ints, group: Ints, period: Ints) -> Iterator[tuple[int, Ints, list[Trace]]]:
        """For each group of these cells, which are in the order of their groups: its number, cells and readings."""
        if not len(rows):
            return
        readings = self.checked.readings(self.batch, rows)
        # Small whole numbers are sorted by radix.
        groups = group.astype(np.min_scalar_type(group[-1] + 1))[readings.cell]
        order = None if np.all(groups[1:] >= groups[:-1]) else np.argsort(groups, kind="stable")
        edges = np.searchsorted(groups, np.arange(group[-1] + 2, dtype=groups.dtype), sorter=order)
        for number, part in runs(group):
            span = slice(*edges[number : number + 2])
            own = span if order is None else order[span]
            position, *values = (
                np.ascontiguousarray(each[own]) for each in (readings.position, *readings.values)
            )
            periods = period.take(readings.cell[own])
            yield number, rows[part], [Trace.of(periods, position, each) for each in values]
