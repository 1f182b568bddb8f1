"""One monitor's work for a run: the part of its history that is in use, in batches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrwatch.pipeline.batch import Batch, Segments
from flrwatch.pipeline.identity import hashed
from flrwatch.pipeline.rows import Value, of_segments, stamps
from flrwatch.pipeline.steps import Kept
from flrwatch.pipeline.timeline import FAR_PERIOD, FEWEST_TO_TUNE, NO_PERIOD
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_SEGMENT_READINGS
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.history import History, Holdings, Ledger
from flrwatch.store.tables import Columns

# A batch's size in readings. A curve takes about as much memory and time as CELL_COST readings.
BATCH_SIZE = 6_000_000
CELL_COST = 50
YEAR = 365 * 86_400


@dataclass(frozen=True)
class Intake:
    monitor: Monitor
    clock: datetime
    """The local time that the run takes as now."""
    reached: datetime | None
    """When the last period that is judged ends."""
    batches: list[Batch]
    problems: dict[str, str]
    """The segments whose results stay as they are, and why."""
    counts: Counter[str]
    notes: list[str]

    def quality(self, values: Sequence[Kept[Value]]) -> Counter[str]:
        """How often each kind of flaw occurs in the source, and in these steps' values."""
        return sum((kept.of(batch).quality(batch) for batch in self.batches for kept in values), self.counts)


def first_needed(monitor: Monitor) -> int:
    references = monitor.references_of([*monitor.reference.segments, None])
    return min((periods.start for periods in references), default=-FAR_PERIOD)


def batch_numbers(monitor: Monitor, ledger: Ledger) -> tuple[Ints, int]:
    """Each segment's batch, and how many there are. By names' hashes, so that a new segment disturbs only one."""
    sizes = np.bincount(ledger.cells.segment, ledger.cells.readings) / len(monitor.variables)
    if sizes.max(initial=0) > MAX_SEGMENT_READINGS:
        raise SourceError(
            f"segment `{ledger.names[sizes.argmax()]}` has over {MAX_SEGMENT_READINGS:,} readings; "
            "average them by the minute in a `query`, or split them with `by`"
        )
    count = 1 << (int(sizes.sum() + CELL_COST * len(ledger.cells.period)) // BATCH_SIZE).bit_length()
    return (hashed(ledger.names) % np.uint64(count)).astype(np.int64), count


def strays(monitor: Monitor, cells: Holdings) -> Bools:
    """A few cells that lie over a year before the rest of their segment, as from a clock that was not yet set."""
    long_gap = np.diff(cells.period) > max(YEAR // monitor.calendar.length, monitor.window)
    starts, found = (
        np.searchsorted(cells.segment, cells.segment[:-1][long_gap]),
        np.zeros(len(cells.period), bool),
    )
    for start, end in zip(starts, np.flatnonzero(long_gap) + 1, strict=True):
        if end - start < FEWEST_TO_TUNE and cells.segment[end] == cells.segment[start]:
            found[start:end] = True
    return found


def split(
    monitor: Monitor,
    ledger: Ledger,
    used: Bools,
    last: int,
    anchors: Mapping[str, datetime],
    history: History,
    cache: Path,
    operator: Floats | None,
) -> list[Batch]:
    """Batches of the cells that are `used`, as far as the period `last`."""
    cells, (numbers, count) = ledger.cells, batch_numbers(monitor, ledger)
    held, rows = periods_held(ledger, last), np.flatnonzero(used)
    present, starts, lengths = np.unique(cells.segment[rows], return_index=True, return_counts=True)
    names, first = ledger.names[present], cells.period[rows[starts]]
    ends = np.full(len(names), last) if monitor.timed else cells.period[rows[starts + lengths - 1]]
    anchor = [
        monitor.calendar.holding(anchors[name]) if name in anchors else n
        for name, n in zip(names, first, strict=True)
    ]
    segments, batches = Segments(names, first, ends, np.array(anchor), held[present]), []
    of_row, fleet = numbers[cells.segment[rows]], np.sort(first)
    for number in np.unique(numbers[present]):
        chosen, own = np.flatnonzero(numbers[present] == number), cells[rows[of_row == number]]
        own.segment[:] = np.repeat(np.arange(len(chosen)), lengths[chosen])
        place = f"{number} of {count}"
        batches.append(
            Batch(
                monitor,
                segments[chosen],
                own,
                history=history,
                place=place,
                cache=cache,
                operator=operator,
                fleet=fleet,
            )
        )
    return batches


def periods_held(ledger: Ledger, last: int) -> Ints:
    return np.bincount(ledger.cells.segment[ledger.cells.period <= last], minlength=len(ledger.names))


def segment_rows(batch: Batch) -> Columns:
    """What the table `segments` remembers for later runs."""
    segments, everyone = batch.segments, np.arange(len(batch.tuning))
    settled = np.isin(everyone, batch.windows.segment) & (segments.periods_held >= FEWEST_TO_TUNE)
    return of_segments(batch, everyone) | {
        "first_period": stamps(batch.monitor, segments.first),
        "anchor": stamps(batch.monitor, np.where(settled, segments.anchor, NO_PERIOD)),
        "periods_held": segments.periods_held,
    }
