"""The unit of work: some segments of one monitor, and the way to their readings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import duckdb
import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves import splines
from flrcore.curves.gridding import Gridding
from flrcore.curves.intervals import Meaning
from flrwatch.digests import digest
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Variable
from flrwatch.schemas.limits import FAR_PERIOD, MAX_PERIODS, MAX_SEGMENT_READINGS
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.cache import code_version
from flrwatch.store.history import HistoryQueries, verified
from flrwatch.store.index import Index

BEGINNING = -FAR_PERIOD
"""Earlier than any period. As a watermark it says that nothing stored is valid."""
SPLINES = {"hour": 24, "day": 24, "week": 84}
SPLINES_PER_NUMBERED_CURVE = 40
FEWEST_TO_TUNE = 20
# A batch's size in readings. A curve takes about as much memory and time as CURVE_COST readings.
BATCH_SIZE, CURVE_COST = 6_000_000, 50
LONG_RUN = 100
READINGS = """
SELECT number, period, position, {values}
FROM ({rows}) JOIN flrwatch_wanted USING (segment) WHERE period >= start AND period < stop
"""


def basis_of(layout: Layout) -> splines.Basis:
    return splines.basis(SPLINES[layout.period] if layout.timed else SPLINES_PER_NUMBERED_CURVE)


def widths_of(layout: Layout) -> tuple[int, ...]:
    """Return how many coordinates each X has."""
    return tuple(1 if variable.reduce else basis_of(layout).size for variable in layout.x)


def meaning_of(layout: Layout, variable: Variable) -> Meaning:
    """Return what a monitor says of a variable's readings, in the terms of `flrcore`."""
    logger = [other.source for other in layout.variables].index(variable.source)
    return Meaning(variable.kind, variable.absent, variable.stamps or layout.stamps, logger)


def first_needed(monitor: Monitor) -> int:
    references = monitor.references_of([*monitor.reference.segments, None])
    return min((periods.start for periods in references), default=BEGINNING)


def batch_count(index: Index) -> int:
    """Return the number of batches that a history needs, which is a power of two."""
    rows = index.segments.rows
    if rows.max(initial=0) > MAX_SEGMENT_READINGS:
        raise SourceError(
            f"segment `{index.segments.name[rows.argmax()]}` has over {MAX_SEGMENT_READINGS:,} readings; "
            "average them by the minute in a `query`, or split them with `by`"
        )
    return 1 << (int(rows.sum() + CURVE_COST * len(index.cells)) // BATCH_SIZE).bit_length()


class Segment(NamedTuple):
    """One segment as ingest found it. The last four fields are those of the history's index.

    Attributes:
        periods: Those in use that have readings.
        last: The last period that is over.
        anchor: The period that windows are counted from, where there is no reference period. It never moves.
        periods_held: How many periods that are over have readings, in use or not.
    """

    name: str
    periods: Ints
    last: int
    anchor: int
    periods_held: int
    revised_until: int
    version: int
    previous_version: int
    changed_since: int

    @property
    def first(self) -> int:
        return int(self.periods[0])

    @property
    def is_overlong(self) -> bool:
        """Whether it spans too many periods to evaluate, as when one stamp is centuries out."""
        return self.last - self.first >= MAX_PERIODS

    def changed_from(self, version: int) -> int:
        """Return the first period whose readings may differ from those of an earlier version."""
        if version == self.version:
            return FAR_PERIOD
        return self.changed_since if version == self.previous_version else BEGINNING


class Readings(NamedTuple):
    """One segment's readings in no particular order, with NaN for each value that a row lacks."""

    period: Ints
    position: Floats
    values: Sequence[Floats]


class Batch:
    """Not a dataclass, because Prefect searches every field of one each time that it is passed to a task."""

    def __init__(
        self,
        monitor: Monitor,
        segments: list[Segment],
        history: HistoryQueries,
        *,
        folder: Path,
        operator: Floats | None,
        holidays: Ints | None,
        fleet: Ints,
        written: Mapping[str, Counter[str]],
    ) -> None:
        """`operator` is that of a kernel `table`, and `fleet` the sorted first period of all the segments."""
        self.monitor, self.segments, self.history = monitor, segments, history
        self.files: Mapping[Path, range] = {}
        self.folder, self.operator, self.holidays, self.fleet = folder, operator, holidays, fleet
        self.written = written
        """By the `key` of each batch whose rows the result tables hold: the flaws that it counted."""
        self.peers: Any = None
        self.fleet_version = ""
        """For an X of peers: their pool, and a digest of all the batches' readings, on which that depends."""
        self.validated: dict[int, Any] = {}
        """By segment: the readings that `validate` passed, until `smooth` takes them."""

    def part(self, name: str, segments: list[Segment], files: Mapping[Path, range]) -> Self:
        """Return a batch of some of the segments, with a folder of its own for its state."""
        part = copy(self)
        part.segments, part.files, part.validated = segments, files, {}
        part.folder = self.folder / f"batch-{digest(self.monitor.name, name)}"
        return part

    @property
    def version(self) -> str:
        """A digest of the readings and periods that the batch stands for."""
        facts = [(s.name, s.version, s.first, s.last, s.anchor) for s in self.segments]
        return digest(self.history.folder.name, facts, self.holidays, self.fleet_version)

    def key(self, version: str) -> str:
        """Return a digest of all that the batch's rows in the result tables depend on, at a version of its readings."""
        return digest(code_version(), self.monitor.definition(), self.operator, self.fleet, version)

    @cached_property
    def gridding(self) -> Gridding:
        monitor = self.monitor
        return Gridding(
            [meaning_of(monitor, variable) for variable in monitor.variables],
            monitor.calendar.length if monitor.timed else None,
            monitor.grid,
            matched=monitor.reference.operator == "identity"
            and not monitor.y.reduce
            and not monitor.x[0].peers,
        )

    def fleet_size(self, periods: Ints) -> Ints:
        """Return how many of the monitor's segments had begun by each period."""
        return np.searchsorted(self.fleet, periods, side="right")

    def excluded(self, periods: Ints) -> Bools:
        """Say which periods the monitor's `exclude` names."""
        named = np.zeros(len(periods), bool)
        for span in self._exclusions:
            named |= (periods >= span.start) & (periods < span.stop)
        return named

    @cached_property
    def _exclusions(self) -> list[range]:
        return [self.monitor.calendar.excluded_by(each.first, each.last) for each in self.monitor.exclude]

    def read(self, wanted: Mapping[int, range]) -> tuple[Readings, Ints]:
        """Load the periods wanted of each segment, by its place in the batch.

        Returns all their readings in the order of `wanted`, and where each segment's start, and then their number.
        """
        history, spans = self.history, [span for span in wanted.values() if span]
        start, stop = min((s.start for s in spans), default=0), max((s.stop for s in spans), default=0)
        paths = [
            verified(path) for path, held in self.files.items() if held.start < stop and start < held.stop
        ]
        if not (spans and paths):
            none, edges = np.empty(0), np.zeros(len(wanted) + 1, int)
            return Readings(none.astype(int), none, [none] * len(history.values)), edges
        rows = f"SELECT * FROM ({history.rows(paths)}) WHERE period >= {start}"
        if any(span.start <= self.segments[n].revised_until for n, span in wanted.items()):
            rows = history.latest(f"FROM ({rows}) SEMI JOIN flrwatch_wanted USING (segment)")
        starts, stops = np.array([(span.start, span.stop) for span in wanted.values()]).T.copy()
        names = np.array([self.segments[n].name for n in wanted], object)
        numbers = np.arange(len(names), dtype=np.min_scalar_type(len(names)))
        query = READINGS.format(rows=rows, values=", ".join(f"coalesce({v}, 'nan')" for v in history.values))
        with _database().cursor() as con:
            con.register(
                "flrwatch_wanted", {"segment": names, "number": numbers, "start": starts, "stop": stops}
            )
            number, *columns = con.sql(query).fetchnumpy().values()
        number, period, position, *values = _grouped(number, *columns)
        return Readings(period, position, values), np.r_[number.searchsorted(numbers), len(number)]


def _grouped(number: Ints, period: Ints, *others: Floats) -> list[Any]:
    """Return the columns sorted by `number`. Long runs of rising periods are moved whole, which is far quicker."""
    starts = np.flatnonzero(np.r_[True, (number[1:] != number[:-1]) | (period[1:] < period[:-1])])
    if len(starts) * LONG_RUN > len(number):
        order = np.argsort(number, kind="stable")  # Small whole numbers are sorted by radix.
        return [column.take(order) for column in (number, period, *others)]
    stops = np.r_[starts[1:], len(number)]
    runs = [
        slice(starts[n], stops[n]) for n in np.lexsort((period[stops - 1], period[starts], number[starts]))
    ]
    return [np.concatenate([column[run] for run in runs]) for column in (number, period, *others)]


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Return a database whose queries use only the calling thread, since batches run side by side."""
    return duckdb.connect(config={"threads": 1, "python_enable_replacements": False})
