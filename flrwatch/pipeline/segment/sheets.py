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


@dataclass(frozen=True)
class Sheet:
    """Some cells of one segment: all of them if its grids are new."""

    segment: int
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
    """The (segments, variables) grids, and a sheet for each segment that has cells which `before` lacks."""
    new = find(batch.cell_ids, before and before.cells.id) < 0
    places = find(batch.segment_ids, before and before.segment_id)
    profiles: Profiles = np.zeros((len(places), len(batch.monitor.variables)), PROFILE)
    if before:
        profiles[places >= 0] = before.grids[places[places >= 0]]
    work = _Work(batch, checked, gridding_of(batch.monitor), profiles, new)
    found, more = {}, np.zeros(len(new), bool)
    for segment, rows, slotted in work.slots(new, learning=places < 0):
        wanted = [] if places[segment] < 0 else work.to_compare_with(segment, rows, slotted)
        for part in wanted:
            more[part] = True
        if not wanted:
            found[segment] = work.sheet(segment, rows, slotted, learning=places[segment] < 0)
    for segment, rows, slotted in work.slots(more, learning=np.zeros(len(places), bool)):
        found[segment] = work.sheet(segment, rows, slotted, learning=False)
    _refuse_doubtful(batch, profiles["doubt"])
    return profiles, [found[segment] for segment in sorted(found)]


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

    def slots(self, wanted: Bools, learning: Bools) -> Iterator[tuple[int, Ints, list[Slotted]]]:
        """For each segment with wanted cells: those and the neighbours that they need, and their slots."""
        batch = self.batch
        for segment, rows, traces in self._traces(batch.with_neighbours(np.flatnonzero(wanted))):
            periods, profile = batch.cells.period[rows], self.profiles[segment]
            tuning = periods[self._is_tuning(segment, rows)]
            if learning[segment]:
                profile[:] = [(*grid, Flaw.NONE) for grid in self.gridding.learn(traces, tuning)]
            grids = [Grid(*fields[:-1]) for fields in profile.tolist()]
            yield segment, rows, self.gridding.slots(traces, grids, periods, tuning)

    def to_compare_with(self, segment: int, rows: Ints, slotted: list[Slotted]) -> list[Ints]:
        """Cells that must be read again, because some new readings came at an unusual rate."""
        own, wanted = np.arange(*self.batch.edges[segment : segment + 2]), []
        if any(one.slower for one in slotted) and not self.gridding.matched:
            wanted.append(own[self._is_tuning(segment, own)])
        unstated = (meaning.kind is None for meaning in self.gridding.meanings)
        if wanted or any(
            one.intervals is not None and free for one, free in zip(slotted, unstated, strict=True)
        ):
            wanted.append(own[(own >= rows[0] - PERIODS_COMPARED) & (own <= rows[-1] + PERIODS_COMPARED)])
        return wanted

    def sheet(self, segment: int, rows: Ints, slotted: list[Slotted], learning: bool) -> Sheet:
        profile, doubts = self.profiles[segment], np.zeros((len(rows), len(slotted)), np.int64)
        for n, (one, meaning) in enumerate(zip(slotted, self.gridding.meanings, strict=True)):
            if meaning.kind is not None or not self.gridding.length:
                continue
            tuning = one.values[self._is_tuning(segment, rows)] if learning else ()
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
        kept, y = slice(None) if self.new[rows].all() else self.new[rows], profile[-1]
        stamps = y["left"] + y["step"] * (np.arange(y["points"]) + y["lead"])
        values = [one.values[kept] for one in slotted]
        return Sheet(segment, rows[kept], values, profile["readings"], stamps, counts[kept], doubts[kept])

    def _is_tuning(self, segment: int, rows: Ints) -> Bools:
        periods, (start, stop) = self.batch.cells.period[rows], self.batch.tuning[segment]
        tuning: Bools = (periods >= start) & (periods < stop) & ~self.batch.excluded[rows]
        return tuning

    def _traces(self, rows: Ints) -> Iterator[tuple[int, Ints, list[Trace]]]:
        if not len(rows):
            return
        cells, readings = self.batch.cells[rows], self.checked.readings(self.batch, rows)
        # Small whole numbers are sorted by radix.
        segments = cells.segment.astype(np.min_scalar_type(cells.segment[-1])).take(readings.cell)
        order = None if np.all(segments[1:] >= segments[:-1]) else np.argsort(segments, kind="stable")
        edges = np.cumulative_sum(
            np.bincount(segments, minlength=cells.segment[-1] + 1), include_initial=True
        )
        for segment, part in runs(cells.segment):
            span = slice(*edges[segment : segment + 2])
            own = span if order is None else order[span]
            period, position = cells.period.take(readings.cell[own]), readings.position[own]
            yield segment, rows[part], [Trace.of(period, position, values[own]) for values in readings.values]
