"""The unit of work: some segments of one monitor."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves import splines
from flrcore.curves.gridding import NEIGHBOURS
from flrcore.curves.screening import WILD_RUN
from flrwatch.digests import digest
from flrwatch.pipeline.identity import hashed, mix, range_sums
from flrwatch.pipeline.segment.meaning import gridding_of
from flrwatch.pipeline.segment.peers import Peers
from flrwatch.pipeline.timeline import Bases, Cells, earliest_windows, first_complete, overlong, window_ends
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Arrays, Ids, Words
from flrwatch.store.cache import Entry
from flrwatch.store.history import History, Holdings
from flrwatch.store.readings import Readings

SPLINES = {"hour": 24, "day": 24, "week": 84}
SPLINES_PER_NUMBERED_CURVE = 40
# A curve is used with the X of the period before it, and a wild X according to those before that.
LOOKBACK = WILD_RUN + 1
# Under a lag each window has a fit of its own, which takes about as long as the rest does on so many cells.
CELLS_PER_FIT = 100


def basis_of(layout: Layout) -> splines.Basis:
    return splines.basis(SPLINES[layout.period] if layout.timed else SPLINES_PER_NUMBERED_CURVE)


def widths_of(layout: Layout) -> tuple[int, ...]:
    """How many coordinates each X has."""
    return tuple(1 if variable.reduce else basis_of(layout).size for variable in layout.x)


@dataclass(frozen=True)
class Segments:
    """One row per segment."""

    names: Words
    first: Ints
    """The first period with a reading."""
    last: Ints
    """The last period that is over."""
    anchor: Ints
    """The period that windows are counted from, where there is no reference period. It never moves."""
    periods_held: Ints

    def __getitem__(self, rows: Ints) -> "Segments":
        return Segments(**{name: values[rows] for name, values in vars(self).items()})


class Batch:
    """Not a dataclass, because Prefect searches every field of one each time that it is passed to a task."""

    def __init__(
        self,
        monitor: Monitor,
        segments: Segments,
        held: Holdings,
        *,
        history: History,
        place: str,
        cache: Path,
        operator: Floats | None,
        fleet: Ints,
    ) -> None:
        """`operator` is that of a kernel `table`. `fleet` is the sorted first period of all segments."""
        # An X of peers has no readings of its own.
        self.complete = held.readings > 0 if any(x.peers for x in monitor.x) else held.complete
        self._chunk, self._slot = held.chunk, held.slot
        self._loaded: tuple[Ints, Readings] | None = None
        self.peers: Peers | None = None
        self.monitor, self.segments, self.operator = monitor, segments, operator
        self.history, self.place, self.cache = history, place, cache
        self.entries: dict[str, Entry] = {}
        self.opened: dict[str, Arrays] | None = None
        """While it is being worked on: the steps' values that have been opened."""
        self.cells, everyone = Cells(held.segment, held.period), np.arange(len(segments.names))
        origin = segments.first + (segments.anchor - segments.first) % monitor.every
        began = (
            first_complete(self.cells, self.complete, segments.anchor) if monitor.reference.first else None
        )
        self.tuning = (
            np.array(
                [(periods.start, periods.stop) for periods in monitor.references_of(segments.names, began)]
            )
            if monitor.reference.is_period
            else earliest_windows(monitor, self.cells, self.complete, origin, segments.last)
        )
        """The periods that settle each segment's grid, penalties and components, which later ones never change."""
        self.excluded = overlong(segments.first, segments.last)[held.segment] | self.left_out(held.period)
        names = hashed(segments.names)
        self.reading_ids = mix(held.content, held.period, self.excluded, names[held.segment])
        self._neighbours = self._neighbourhoods() if gridding_of(monitor).needs_neighbours else None
        self._curve_ids = self.reading_ids
        if self._neighbours is not None:
            self._curve_ids = mix(self.reading_ids, range_sums(self.reading_ids, self._neighbours))
        tuned_on = range_sums(self._curve_ids, self.cells.ranges(everyone, *self.tuning.T))
        self.segment_ids = mix(names, tuned_on, *self.tuning.T)
        self.windows = window_ends(monitor, self.tuning, origin, segments.last)
        self._fleet = fleet

    @property
    def effort(self) -> int:
        """About how many cells' work it is from nothing."""
        return len(self.cells) + CELLS_PER_FIT * len(self.windows) * bool(self.monitor.reference.lag)

    def fleet_size(self, periods: Ints) -> Ints:
        """How many of the monitor's segments had begun by each period."""
        return np.searchsorted(self._fleet, periods, side="right")

    @cached_property
    def cell_ids(self) -> Ids:
        """Names that change with the readings that make a cell's curve, and with those that its segment is tuned on."""
        return mix(self._curve_ids, self.segment_ids[self.cells.segment])

    def _neighbourhoods(self) -> Ints:
        """For each cell, the range of rows that reaches NEIGHBOURS complete cells on either side."""
        complete, rows = np.flatnonzero(self.complete & ~self.excluded), np.arange(len(self.cells))
        padded = np.pad(complete, NEIGHBOURS, constant_values=(0, len(rows)))
        start = padded[np.searchsorted(complete, rows)]
        stop = padded[np.searchsorted(complete, rows, "right") + 2 * NEIGHBOURS - 1] + 1
        segment = self.cells.segment[:, None]
        return np.column_stack([start, stop]).clip(self.edges[segment], self.edges[segment + 1])

    def with_neighbours(self, rows: Ints) -> Ints:
        """These cells, and those whose readings their curves depend on."""
        if self._neighbours is None:
            return rows
        starts, stops = (
            np.bincount(ends, minlength=len(self.cells) + 1) for ends in self._neighbours[rows].T
        )
        return np.flatnonzero(np.cumsum(starts - stops))

    @cached_property
    def edges(self) -> Ints:
        """Where each segment's cells start, and then their number."""
        return np.searchsorted(self.cells.segment, np.arange(len(self.tuning) + 1))

    @cached_property
    def is_tuning(self) -> Bools:
        """Which cells their segments are tuned on."""
        start, stop = self.tuning.T.repeat(np.diff(self.edges), axis=1)
        return np.asarray((self.cells.period >= start) & (self.cells.period < stop) & ~self.excluded)

    @cached_property
    def bases(self) -> Bases:
        return Bases.of(self.monitor, self.tuning, self.segments.last)

    @cached_property
    def holidays(self) -> Ints | None:
        """In days since 1970."""
        if not self.monitor.holidays:
            return None
        starts = self.monitor.calendar.starts(
            np.unique(self.cells.period[~self.excluded])[:, None] + np.arange(2)
        )
        return np.array(
            self.monitor.holidays_in((np.unique(starts.astype("M8[Y]")).astype(int) + 1970).tolist()), int
        )

    def join(self, peers: Peers) -> None:
        """From now on a cell's curves, and so its name, depend on the rest of the fleet in its period."""
        bits, span = np.hstack(list(peers.middles)).view(np.uint64), np.array(peers.span).view(np.uint64)
        of_period = mix(mix(bits, np.arange(bits.shape[1])).sum(axis=1), peers.periods, *span)
        own = mix(self.cell_ids, of_period[np.searchsorted(peers.periods, self.cells.period)])
        tuned_on = range_sums(own, self.cells.ranges(np.arange(len(self.tuning)), *self.tuning.T))
        self.peers, self.segment_ids = peers, mix(self.segment_ids, tuned_on)
        self.cell_ids = mix(own, self.segment_ids[self.cells.segment])

    def readings(self, rows: Ints, keep: bool = False) -> Readings:
        """The readings of these cells, numbered in this order. A cell that is excluded has none.

        `keep` holds them for the next call, while the batch is being worked on.
        """
        earlier, self._loaded = self._loaded, None
        if earlier and np.array_equal(earlier[0], rows):
            return earlier[1]
        used = np.flatnonzero(~self.excluded[rows])
        readings = Readings.of(self.history.load(self._chunk[rows[used]], self._slot[rows[used]]))
        if len(used) < len(rows):
            readings = replace(readings, cell=used.astype(np.int32)[readings.cell])
        self._loaded = (rows, readings) if keep and self.opened is not None else None
        return readings

    def left_out(self, periods: Ints) -> Bools:
        """Which periods the monitor's `exclude` names."""
        named = np.zeros(len(periods), bool)
        for stretch in self.monitor.exclude:
            span = self.monitor.calendar.excluded_by(stretch.first, stretch.last)
            named |= (periods >= span.start) & (periods < span.stop)
        return named

    def window_periods(self, windows: Cells) -> tuple[Ints, Ints]:
        """Where each window starts and stops."""
        return windows.period + 1 - self.monitor.window, windows.period + 1

    def base_periods(self, windows: Cells) -> tuple[Ints, Ints]:
        """Where each window's reference starts and stops; the window itself if the slope is known."""
        if self.monitor.reference.is_period:
            return self.tuning[windows.segment, 0], self.tuning[windows.segment, 1]
        start, stop = self.window_periods(windows)
        lag = self.monitor.reference.lag or 0
        return start - lag, stop - lag

    def ids_of(self, segment: Ints, *stretches: tuple[Ints, Ints]) -> Ids:
        """Names that change with any reading in these stretches of periods, or with a known slope."""
        parts = [range_sums(self.cell_ids, self.cells.ranges(segment, a - LOOKBACK, b)) for a, b in stretches]
        edges = [edge for stretch in stretches for edge in stretch]
        return mix(self.segment_ids[segment], int(digest(self.operator)[:15], 16), *parts, *edges)
