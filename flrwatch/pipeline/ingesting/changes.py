"""Finding what is new, corrected or withdrawn in a source, and adding it to the history.

This is the one place where change is detected. A scan sums the hashes of the source's readings by segment and
period. Only where a sum differs from the last scan's are readings compared with the stored ones.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import duckdb
import numpy as np

from flrcore.arrays import Ints
from flrwatch.pipeline.batch import batch_count
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.quoting import literal
from flrwatch.sources import ReadingsQuery, Sources
from flrwatch.store.history import History, verified
from flrwatch.store.index import BLOCK, Index, Spans, among, cell_keys, periods_of, segments_of

# So many recent periods have a checksum each. That covers late readings, and a source that keeps a month.
RECENT = 40
# The next run's curves may need the readings of so many periods that are over.
NEIGHBOURING = 8
ROWS_PER_FILE = 20_000
SMALL_FILE_BYTES, MOST_SMALL_FILES = 4_000_000, 16
COMPARE = """
CREATE OR REPLACE TEMP TABLE flrwatch_compared AS
SELECT segment, period, position, old.present IS NOT NULL AS stored, {added} AS added, {replaced} AS replaced,
       new.present IS NOT NULL AS read, {unread} AS unread, {kept}
FROM (SELECT segment, period, position, true AS present, {sums} FROM flrwatch_incoming GROUP BY ALL) AS new
FULL JOIN (SELECT segment, period, position, true AS present, {sums}, {least} FROM ({stored}) GROUP BY ALL) AS old
USING (segment, period, position)
"""
TOTALS = """
SELECT count(*) FILTER (stored AND read AND NOT replaced), count(*) FILTER (replaced),
       count(DISTINCT period) FILTER (replaced), count(*) FILTER (read AND unread), count(*) FILTER (added)
FROM flrwatch_compared
"""
CORRECTIONS = """
CREATE OR REPLACE TEMP TABLE flrwatch_corrections AS
SELECT i.*, stored FROM flrwatch_incoming AS i JOIN flrwatch_compared USING (segment, period, position)
WHERE added OR replaced
"""
WITHDRAW = """
INSERT INTO flrwatch_corrections BY NAME
SELECT DISTINCT segment, period, position, true AS stored, {marks}
FROM flrwatch_failing JOIN flrwatch_compared USING (segment, period, position) WHERE ({any_kept}) AND ({same_row})
"""


class Changes(NamedTuple):
    """How a source differed from the history. Each figure counts times at which a segment has readings.

    Attributes:
        replaced_periods: The number of periods in which readings were `replaced`.
        added: New readings in periods that the history already had.
        nulled: Those that are now NULL in the source, and were kept.
        withdrawn: Those whose row has come to fail `where`.
        early: Those later than the run's clock, which were not stored.
    """

    same: int = 0
    replaced: int = 0
    replaced_periods: int = 0
    nulled: int = 0
    added: int = 0
    withdrawn: int = 0
    early: int = 0


@dataclass(frozen=True)
class Update:
    """One reading of a source, from the period `since` on. `last` is the last period that is over."""

    sources: Sources
    history: History
    readings: ReadingsQuery
    run_id: str
    since: int
    last: int
    reach: int
    """The last period that may have readings by the run's clock."""

    @property
    def con(self) -> duckdb.DuckDBPyConnection:
        return self.sources.connection

    @property
    def _recent(self) -> int:
        return (self.last - RECENT) & -BLOCK if self.history.layout.timed else -FAR_PERIOD

    def scan(self, index: Index) -> tuple[Index, Spans]:
        """Summarise the source. Periods after `reach` count as one."""
        start = f"IF(period < {self._recent}, period & {-BLOCK}, least(period, {self.reach + 1}))"
        return self.sources.sparingly(
            self.readings, lambda: index.scanned(self.con, self.history, self.readings.sql, start)
        )

    def apply(self, index: Index, spans: Spans) -> tuple[Index, Changes]:
        """Write what differs to new files of the history, and return the index with them."""
        is_early = periods_of(spans.key) > self.reach
        early, spans = int(spans.rows[is_early].sum()), spans[~is_early]
        keys, starts = np.unique(self._span_of(index.spans), return_index=True)
        checksums = np.add.reduceat(index.checksums, starts)
        same = among(spans.key, keys)
        same[same] = checksums[keys.searchsorted(spans.key[same])] == spans.checksum[same]
        changed = spans[~same]
        cells = changed.cells()
        held, version = among(cells, index.cells), index.next_version()
        changes = self._compare(index, np.union1d(cells[held], self._failing(index, spans, changed)))
        new, counts = cells[~held], np.bitwise_count(changed.periods)
        rows = np.repeat(-(-changed.rows // counts), counts)[~held]
        stamp = (
            f"epoch_ms({version}) AS read_at, {literal(self.run_id)}::ENUM({literal(self.run_id)}) AS run_id"
        )
        selects, corrected, revised = [], cells[:0], cells[:0]
        if len(new):
            selects.append(self._new_rows(index, new))
        if changes.added or changes.replaced or changes.withdrawn:
            selects.append("SELECT * EXCLUDE (stored) FROM flrwatch_corrections")
            corrected = index.keys_of(self.con, "FROM flrwatch_corrections")
            revised = index.keys_of(self.con, "FROM flrwatch_corrections WHERE stored")
        if selects:
            index = index.with_rows(np.r_[new, corrected], np.r_[rows, 0 * corrected], revised, version)
            query = f"SELECT *, {stamp} FROM ({' UNION ALL '.join(selects)})"
            index = self._written(index, query, rows.sum() + changes.replaced)
            emptied = revised if changes.withdrawn else cells[:0]
            refilled = corrected[among(corrected, index.withdrawn)]
            index = index.with_withdrawals(self.con, self.history, np.union1d(emptied, refilled))
        older = periods_of(keys) < self.since
        keys, checksums = np.r_[keys[older], spans.key], np.r_[checksums[older], spans.checksum]
        if selects or not (same.all() and np.array_equal(np.sort(keys), index.spans)):
            order = np.argsort(keys, kind="stable")
            index = replace(index, spans=keys[order], checksums=checksums[order])
        return index, changes._replace(same=changes.same + int(spans.rows[same].sum()), early=early)

    def compacted(self, index: Index) -> Index:
        """Merge small files once there are many. Every row is kept, but for those of a file that is there twice."""
        small = {name: size for name, (size, _) in index.files.items() if size < SMALL_FILE_BYTES}
        if len(small) <= MOST_SMALL_FILES + batch_count(index):
            return index
        rows = self.history.rows([verified(self.history.files()[name]) for name in small])
        once = "QUALIFY rank = max(rank) OVER (PARTITION BY segment, period, position, read_at)"
        query = f"SELECT * FROM ({rows}) {once} ORDER BY segment, period, position"
        index = self._written(index, query, sum(small.values()) // (8 * len(self.history.values)))
        self.history.commit()
        for name in small:
            (self.history.folder / name).unlink()
        return replace(index, files={name: file for name, file in index.files.items() if name not in small})

    def _written(self, index: Index, query: str, rows: int) -> Index:
        batches = batch_count(index)
        partitions = batches if rows > ROWS_PER_FILE * batches else 1
        paths = self.history.write(self.con, query, list(index.numbers), partitions, self.last - NEIGHBOURING)
        return index.with_files(self.con, self.history, paths)

    def _span_of(self, cells: Ints) -> Ints:
        return np.where(periods_of(cells) < self._recent, cells & -BLOCK, cells)

    @property
    def _source(self) -> str:
        values = ", ".join(f"nullif({v}, 'nan') AS {v}" for v in self.history.values)
        return f"SELECT * REPLACE ({values}) FROM ({self.readings.sql})"

    def _new_rows(self, index: Index, new: Ints) -> str:
        """Return SQL for the readings of new cells, by way of whichever are fewer, they or the stored ones."""
        first = periods_of(new).min()
        held = index.cells[periods_of(index.cells) >= first]
        if len(new) < len(held):
            return index.within(self.con, self._source, new)
        rows = f"{self._source} WHERE period BETWEEN {first} AND {self.reach}"
        return index.within(self.con, rows, held, "ANTI") if len(held) else rows

    def _failing(self, index: Index, spans: Spans, changed: Spans) -> Ints:
        """Find rows that fail `where` in stored cells whose readings changed or are gone, and return those cells."""
        if self.readings.rejected is None:
            return index.cells[:0]
        span = self._span_of(index.cells)
        doubted = index.cells[among(span, changed.key) | ~among(span, spans.key)]
        doubted = doubted[(periods_of(doubted) >= self.since) & ~among(doubted, index.withdrawn)]
        self.con.execute("DROP TABLE IF EXISTS flrwatch_failing")
        rows = index.within(self.con, self.readings.rejected, doubted) if len(doubted) else None
        self.con.execute(
            f"CREATE TEMP TABLE flrwatch_failing AS {rows or self.readings.rejected + ' LIMIT 0'}"
        )
        return index.keys_of(self.con, "FROM flrwatch_failing")

    def _compare(self, index: Index, cells: Ints) -> Changes:
        """Put in `flrwatch_corrections` the rows that make these cells of the history agree with the source."""
        if not len(cells):
            return Changes()
        con, values = self.con, self.history.values

        def each(template: str, separator: str = ", ") -> str:
            return separator.join(template.format(v=v) for v in values)

        con.execute(
            f"CREATE OR REPLACE TEMP TABLE flrwatch_incoming AS {index.within(con, self._source, cells)}"
        )
        stored = index.readings_in(con, self.history, cells)
        con.execute(
            COMPARE.format(
                stored=f"""SELECT * REPLACE ({each("nullif({v}, 'nan') AS {v}")}) FROM ({stored})""",
                sums=each("sum(hash({v})) FILTER ({v} IS NOT NULL) AS {v}"),
                least=each("min({v}) AS least_{v}"),
                added=each("(new.{v} IS NOT NULL AND old.{v} IS NULL)", " OR "),
                replaced=each("coalesce(new.{v} <> old.{v}, false)", " OR "),
                unread=each("(new.{v} IS NULL AND old.{v} IS NOT NULL)", " OR "),
                kept=each("CASE WHEN new.{v} IS NULL THEN least_{v} END AS kept_{v}"),
            )
        )
        con.execute(CORRECTIONS)
        withdrawn = 0
        if self.readings.rejected is not None:
            # A failing row may be another meter's, as under `where: site = 'north'`, so its values must be the
            # stored ones. That cannot be asked of a `where` on the values themselves.
            by_value = self.readings.filters_values and not any(
                v.where for v in self.history.layout.variables
            )
            differs = each("coalesce(nullif({v}, 'nan') <> kept_{v}, false)", " OR ")
            query = WITHDRAW.format(
                marks=each(
                    "CASE WHEN {v} IS NOT NULL AND kept_{v} IS NOT NULL THEN 'nan'::DOUBLE END AS {v}"
                ),
                any_kept=each("({v} IS NOT NULL AND kept_{v} IS NOT NULL)", " OR "),
                same_row="true" if by_value else f"({each('{v} = kept_{v}', ' OR ')}) AND NOT ({differs})",
            )
            ((withdrawn,),) = con.execute(query).fetchall()
        return Changes(*con.execute(TOTALS).fetchall()[0])._replace(withdrawn=withdrawn)


def first_to_read(index: Index, lookback: int | None) -> int:
    """Return the period from which a source is read: `lookback` before the newest, or where a segment left off.

    A segment that has long been silent holds nobody back. If it returns, `returned_from` tells.
    """
    if lookback is None or not len(index.cells):
        return -FAR_PERIOD
    ends = _left_off(index)
    first = min(ends.max() - lookback, ends[ends >= ends.max() - 3 * lookback].min())
    return int(first if first >= (ends.max() + 1 - RECENT) & -BLOCK else first & -BLOCK)


def returned_from(index: Index, spans: Spans) -> int:
    """Return the earliest period at which the history of any scanned segment ends; very early for a new one."""
    return int(_left_off(index)[segments_of(spans.key)].min(initial=FAR_PERIOD))


def _left_off(index: Index) -> Ints:
    everyone = np.arange(len(index.segments.name))
    start, stop = (index.cells.searchsorted(cell_keys(everyone, edge)) for edge in (-FAR_PERIOD, FAR_PERIOD))
    return np.where(start < stop, periods_of(index.cells[stop - 1]), -FAR_PERIOD)
