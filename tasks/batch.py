"""The unit of work: some segments of one monitor, with the cache entry of each step."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves import splines
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.cache import Entry, digest
from flrwatch.tasks.identity import Ids, mix, range_sums
from flrwatch.tasks.timeline import Cells, earliest_windows, overlong, window_ends

SPLINES = {"hour": 24, "day": 24, "week": 84}
SPLINES_PER_NUMBERED_CURVE = 40


def basis_of(layout: Layout) -> splines.Basis:
    return splines.basis(SPLINES[layout.period] if layout.timed else SPLINES_PER_NUMBERED_CURVE)


@dataclass(frozen=True)
class Census:
    """What a source holds: per segment its name, and per cell (a segment's period) a hash of its readings."""

    names: NDArray[np.object_]
    name_hashes: Ids
    horizon: Ints
    """Each segment's last period that is over."""
    cells: Cells
    hashes: Ids
    complete: Bools
    """Whether the cell has a reading of every variable."""

    @cached_property
    def first(self) -> Ints:
        return self.cells.period[np.searchsorted(self.cells.segment, np.arange(len(self.names)))]

    def part(self, segments: Ints, rows: Ints) -> "Census":
        """These segments, whose cells are these rows, numbered anew."""
        cells = Cells(np.searchsorted(segments, self.cells.segment[rows]), self.cells.period[rows])
        per_segment = (self.names[segments], self.name_hashes[segments], self.horizon[segments])
        return Census(*per_segment, cells, self.hashes[rows], self.complete[rows])


class Batch:
    """Not a dataclass, because Prefect searches every field of one each time that it is passed to a task."""

    def __init__(
        self,
        monitor: Monitor,
        census: Census,
        *,
        place: str,
        cache: Path,
        operator: Floats | None,
        fleet: Ints,
    ) -> None:
        """`operator` is a known reference slope. `fleet` is the sorted first period of all segments."""
        self.monitor, self.census, self.operator = monitor, census, operator
        self.staged: Path | None = None
        """The file with the readings of the cells that the cache lacks."""

        cells, everyone = census.cells, np.arange(len(census.names))
        self.tuning = (
            np.array([(periods.start, periods.stop) for periods in monitor.references_of(census.names)])
            if monitor.reference.is_period
            else earliest_windows(monitor, cells, census.complete, census.first, census.horizon)
        )
        """The periods that settle each segment's grid, penalties and components, which later ones never change."""
        self.excluded = overlong(census.first, census.horizon)[cells.segment] | self.left_out(cells.period)
        contents = mix(census.hashes, cells.period, self.excluded)
        tuned_on = range_sums(contents, cells.ranges(everyone, *self.tuning.T))
        self.segment_ids = mix(census.name_hashes, tuned_on, *self.tuning.T)
        self.cell_ids = mix(contents, self.segment_ids[cells.segment])

        self.windows = window_ends(monitor, self.tuning, census.first, census.horizon)
        self.fleet_sizes = np.searchsorted(fleet, self.windows.period, side="right")

        def entry(step: str, fields: set[str], *content: object, after: Entry | None = None) -> Entry:
            settings = (after.folder.name if after else place, monitor.model_dump_json(include=fields))
            return Entry(cache, step, settings, digest(after and after.key, *content))

        tuned_by = {"reference"} if monitor.reference.is_period else {"reference", "window", "every"}
        self.curves = entry("smooth", {*Layout.model_fields, "grid", "coverage", *tuned_by}, self.cell_ids)
        self.estimates = entry(
            "estimate",
            {"window", "every", "components", "method"},
            census.horizon,
            operator,
            after=self.curves,
        )
        self.decisions = entry(
            "test",
            {"distance", "tolerance", "alpha", "horizon", "alarm_scope"},
            self.fleet_sizes,
            after=self.estimates,
        )
        self.explanations = entry("explain", set(), after=self.decisions)
        self.changes = entry("changes", set(), after=self.decisions)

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
        parts = [range_sums(self.cell_ids, self.census.cells.ranges(segment, *s)) for s in stretches]
        edges = [edge for stretch in stretches for edge in stretch]
        return mix(self.segment_ids[segment], int(digest(self.operator)[:15], 16), *parts, *edges)
