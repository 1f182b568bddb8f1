"""Survey a monitor's source, split it into batches, and set aside the readings that the cache lacks.

The source is scanned at most twice, however many batches there are, and is not needed afterwards.
"""

import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from flrcore.arrays import Ints
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_SEGMENT_READINGS, MAX_SEGMENTS
from flrwatch.schemas.monitor import Monitor
from flrwatch.sources import Sources
from flrwatch.tasks.batch import Batch, Census
from flrwatch.tasks.identity import find
from flrwatch.tasks.operators import known_operator
from flrwatch.tasks.staging import deal_out
from flrwatch.tasks.timeline import Cells

# A batch's size in readings. A curve takes about as much memory and time as CELL_COST readings.
BATCH_SIZE = 6_000_000
CELL_COST = 50

SURVEY = """
CREATE OR REPLACE TEMP TABLE flrwatch_survey AS
SELECT segment, period, count(*) AS readings, least({counts}) > 0 AS complete,
       (sum(hash(position, {values})) & 18446744073709551615)::UBIGINT AS hash
FROM ({readings}) GROUP BY segment, period;
CREATE OR REPLACE TEMP TABLE flrwatch_segments AS
SELECT segment, row_number() OVER (ORDER BY segment) - 1 AS number
FROM (SELECT DISTINCT segment FROM flrwatch_survey WHERE period BETWEEN {start} AND {last});
"""
CELLS = """
SELECT number, period, readings, complete, hash, survey.rowid AS row
FROM flrwatch_survey AS survey JOIN flrwatch_segments USING (segment)
WHERE period BETWEEN {start} AND {last}
"""
STAGE = """
SELECT batch, cell, position, {values}
FROM (FROM ({readings}) WHERE period BETWEEN {start} AND {last})
JOIN (
    SELECT segment, period, batch, cell
    FROM flrwatch_survey AS survey JOIN flrwatch_wanted AS wanted ON survey.rowid = wanted.row
) USING (segment, period)
"""


@dataclass(frozen=True)
class Intake:
    """One monitor's work for this run."""

    monitor: Monitor
    clock: datetime
    """The local time that the run takes as now."""
    batches: list[Batch]
    counts: Counter[str]
    notes: list[str]


def ingest(sources: Sources, monitor: Monitor, clock: datetime, cache: Path, scratch: Path) -> Intake:
    """Plan a monitor's batches from the periods that are over at `clock`."""
    readings = sources.read(monitor)
    with sources.explained():
        current = monitor.calendar.holding(clock) if monitor.timed else 2**38
        last = current - 1 if readings.newest is None else min(readings.newest, current - 1)
        counts = Counter(readings.counts)
        census, sizes, rows = _survey(sources, monitor, readings.sql, last)
        counts.update(_count_unused(sources, monitor, current))
        batches, parts = _split(sources, monitor, census, sizes, cache)
        _stage(sources, monitor, readings.sql, census, batches, parts, rows, scratch)
    return Intake(monitor, clock, batches, +counts, list(readings.notes))


def _first_needed(monitor: Monitor) -> int:
    references = monitor.references_of([*monitor.reference.segments, None])
    return min((periods.start for periods in references), default=-(2**38))


def _survey(sources: Sources, monitor: Monitor, sql: str, last: int) -> tuple[Census, Ints, Ints]:
    """The census, with each cell's count of readings and its row in the table `survey`."""
    con, span = sources.connection, {"start": _first_needed(monitor), "last": last}
    values = [f"v{n}" for n in range(len(monitor.variables))]
    counts = ", ".join(f"count({value})" for value in values)
    con.execute(SURVEY.format(readings=sql, values=", ".join(values), counts=counts, **span))
    segments = con.execute(
        f"SELECT segment, hash(segment) AS hash FROM flrwatch_segments ORDER BY number LIMIT {MAX_SEGMENTS + 1}"
    ).fetchall()
    if len(segments) > MAX_SEGMENTS:
        raise SourceError(f"`by` gives over {MAX_SEGMENTS:,} segments; is it a column of readings or of ids?")
    found = con.execute(CELLS.format(**span)).fetchnumpy()
    order = np.argsort((np.asarray(found["number"]) << 40) + found["period"])
    column = {name: np.asarray(values)[order] for name, values in found.items()}
    cells = Cells(column["number"], column["period"])
    names = np.array([name for name, _ in segments], object)
    ends = np.searchsorted(cells.segment, np.arange(len(names)), side="right") - 1
    horizon = np.full(len(names), last) if monitor.timed else cells.period[ends]
    name_hashes = np.array([value for _, value in segments], np.uint64)
    census = Census(names, name_hashes, horizon, cells, column["hash"], column["complete"])
    return census, column["readings"], column["row"]


def _count_unused(sources: Sources, monitor: Monitor, current: int) -> dict[str, int]:
    """Count readings from the future. A source with nothing to use is an error, not a reason to drop results."""
    lag = max(variable.lag for variable in monitor.variables)
    ((last, future),) = sources.connection.execute(
        f"SELECT max(period), sum(readings) FILTER (period > {current + lag}) FROM flrwatch_survey"
    ).fetchall()
    if last is None:
        raise SourceError("the source has no readings" + (" that pass `where`" if monitor.where else ""))
    if last < _first_needed(monitor):
        raise SourceError(
            f"the readings end at {monitor.name_period(last)}, before the reference starts; check `reference`"
        )
    return {"readings later than the run's clock": int(future or 0)}


def _split(
    sources: Sources, monitor: Monitor, census: Census, sizes: Ints, cache: Path
) -> tuple[list[Batch], list[Ints]]:
    """Deal segments out by their names' hashes, so that a new segment disturbs only one batch."""
    per_segment = np.bincount(census.cells.segment, sizes)
    if per_segment.max(initial=0) > MAX_SEGMENT_READINGS:
        raise SourceError(
            f"segment `{census.names[per_segment.argmax()]}` has over {MAX_SEGMENT_READINGS:,} readings; "
            "average them by the minute in a `query`, or split them with `by`"
        )
    count = 1 << (int(sizes.sum() + CELL_COST * len(sizes)) // BATCH_SIZE).bit_length()
    numbers = (census.name_hashes % np.uint64(count)).astype(np.int64)
    of_cell = numbers[census.cells.segment]
    order = np.argsort(of_cell, kind="stable")
    rows = np.split(order, np.searchsorted(of_cell[order], np.arange(1, count)))
    operator, fleet = known_operator(sources, monitor), np.sort(census.first)
    parts = {n: part for n, part in enumerate(rows) if len(part)}
    batches = [
        Batch(
            monitor,
            census.part(np.flatnonzero(numbers == n), part),
            place=f"{n} of {count}",
            cache=cache,
            operator=operator,
            fleet=fleet,
        )
        for n, part in parts.items()
    ]
    return batches, list(parts.values())


def _stage(
    sources: Sources,
    monitor: Monitor,
    sql: str,
    census: Census,
    batches: list[Batch],
    parts: list[Ints],
    rows: Ints,
    scratch: Path,
) -> None:
    wanted, files = [], list[Path]()
    for batch, part in zip(batches, parts, strict=True):
        if batch.curves.ready:
            continue
        unknown = find(batch.cell_ids, batch.curves.read("id").get("id")) < 0
        if len(cells := np.flatnonzero(unknown & ~batch.excluded)):
            wanted.append(np.stack([np.full(len(cells), len(files)), cells, part[cells]]))
            batch.staged = scratch / uuid.uuid4().hex
            files.append(batch.staged)
    if not wanted:
        return
    numbers, cells, surveyed = np.concatenate(wanted, axis=1)
    periods = census.cells.period[surveyed]
    values = ", ".join(f"coalesce(v{n}, 'nan') AS v{n}" for n in range(len(monitor.variables)))
    con = sources.connection
    con.register(
        "flrwatch_wanted",
        {"batch": numbers.astype(np.int32), "cell": cells.astype(np.int32), "row": rows[surveyed]},
    )
    query = STAGE.format(readings=sql, values=values, start=periods.min(), last=periods.max())
    deal_out(con.execute(query), files, len(monitor.variables))
    con.unregister("flrwatch_wanted")
