"""One monitor's work for a run: the part of its history that is in use, in batches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Ints
from flrwatch.pipeline.batch import Batch, Segments
from flrwatch.pipeline.identity import hashed, range_sums
from flrwatch.pipeline.rows import Value, stamps
from flrwatch.pipeline.steps import Kept
from flrwatch.pipeline.timeline import FEWEST_TO_TUNE, NO_PERIOD, progressions
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import FAR_PERIOD, MAX_SEGMENT_READINGS
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.history import History, Ledger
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


class Deal(NamedTuple):
    """Segments dealt out to batches by their names' hashes, so that a new one disturbs only one batch."""

    numbers: Ints
    """Each segment's batch."""
    batches: int

    @classmethod
    def of(cls, monitor: Monitor, ledger: Ledger) -> "Deal":
        ranges = np.column_stack([ledger.edges[:-1], ledger.edges[1:]])
        sizes = range_sums(ledger.cells.readings, ranges) / len(monitor.variables)
        if sizes.max(initial=0) > MAX_SEGMENT_READINGS:
            raise SourceError(
                f"segment `{ledger.names[sizes.argmax()]}` has over {MAX_SEGMENT_READINGS:,} readings; "
                "average them by the minute in a `query`, or split them with `by`"
            )
        count = 1 << (int(sizes.sum() + CELL_COST * len(ledger.cells.period)) // BATCH_SIZE).bit_length()
        return cls((hashed(ledger.names) % np.uint64(count)).astype(np.int64), count)


def after_strays(monitor: Monitor, ledger: Ledger) -> Ints:
    """Each segment's first row, but for a few that lie over a year before the rest, as from a clock not yet set."""
    cells, starts = ledger.cells, ledger.edges[:-1].copy()
    rows = np.flatnonzero(np.diff(cells.period) > max(YEAR // monitor.calendar.length, monitor.window)) + 1
    rows = rows[rows - starts[cells.segment[rows]] < FEWEST_TO_TUNE]
    np.maximum.at(starts, cells.segment[rows], rows)
    return starts


def split(
    monitor: Monitor,
    ledger: Ledger,
    deal: Deal,
    used: tuple[Ints, Ints],
    last: int,
    anchors: Mapping[str, datetime],
    history: History,
    cache: Path,
    operator: Floats | None,
) -> list[Batch]:
    """Batches of the cells as far as the period `last`. `used` is where each segment's rows start and stop."""
    cells, present = ledger.cells, np.flatnonzero(used[0] < used[1])
    names, numbers, (start, stop) = ledger.names[present], deal.numbers[present], np.array(used)[:, present]
    first = cells.period[start]
    ends = np.full(len(names), last) if monitor.timed else cells.period[stop - 1]
    anchor = [
        monitor.calendar.holding(anchors[name]) if name in anchors else n
        for name, n in zip(names, first, strict=True)
    ]
    segments = Segments(names, first, ends, np.array(anchor), periods_held(ledger, last)[present])
    batches, fleet = [], np.sort(first)
    for number in np.unique(numbers):
        chosen = np.flatnonzero(numbers == number)
        rows = progressions(start[chosen], stop[chosen] - 1)
        batches.append(
            Batch(
                monitor,
                segments[chosen],
                replace(cells[rows.period], segment=rows.segment),
                history=history,
                place=f"{number} of {deal.batches}",
                cache=cache,
                operator=operator,
                fleet=fleet,
            )
        )
    return batches


def periods_held(ledger: Ledger, last: int) -> Ints:
    return ledger.rows_from(last + 1) - ledger.edges[:-1]


def segment_rows(batch: Batch) -> Columns:
    """What the table `segments` remembers for later runs."""
    segments, everyone = batch.segments, np.arange(len(batch.tuning))
    settled = np.isin(everyone, batch.windows.segment) & (segments.periods_held >= FEWEST_TO_TUNE)
    return {
        "segment": everyone,
        "first_period": stamps(batch.monitor, segments.first),
        "anchor": stamps(batch.monitor, np.where(settled, segments.anchor, NO_PERIOD)),
        "periods_held": segments.periods_held,
    }
