"""What a source holds, cell by cell, and the readings of the cells that are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np

from flrcore.arrays import Ints
from flrwatch.pipeline.ingesting.blocks import BLOCK, WEIGHED, differing, first_recent
from flrwatch.pipeline.timeline import Cells
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.limits import FAR_PERIOD, MAX_SEGMENTS
from flrwatch.sources import ReadingsQuery, Sources
from flrwatch.store.arrays import Ids, Words
from flrwatch.store.history import Holdings, Ledger
from flrwatch.store.readings import ChunkWriter, record

# In DuckDB's vectors of 2,048 rows. With many files a fetch grows, so that writes do not become tiny.
FEWEST_VECTORS, VECTORS_PER_FILE, MOST_VECTORS = 64, 4, 4096

SUMS = """
SELECT segment, {period} AS period, {total} AS readings, least({counts}) > 0 AS complete,
       (sum(hash) & 18446744073709551615)::UBIGINT AS hash, {weighed} AS weighed
FROM (SELECT *, hash(position, {values}) AS hash FROM {rows}) GROUP BY 1, 2
"""
SURVEY = """
CREATE OR REPLACE TEMP TABLE flrwatch_survey AS {sums};
CREATE OR REPLACE TEMP TABLE flrwatch_segments AS
SELECT segment, row_number() OVER (ORDER BY segment) - 1 AS number FROM (SELECT DISTINCT segment FROM flrwatch_survey)
"""
CELLS = """
SELECT number, period, readings, complete, hash, weighed, {label} AS label
FROM {sums} JOIN flrwatch_segments USING (segment) {labels}
"""
# Unlike `hash`, md5 is the same in every version of DuckDB.
LABEL = "coalesce(md5_number(label) & 18446744073709551615, 0)::UBIGINT"
WANTED = """
(SELECT *, {key} AS key FROM ({readings}) WHERE period BETWEEN {first} AND {last})
JOIN (FROM flrwatch_wanted JOIN flrwatch_segments USING (number)) USING (segment, key)
"""


@dataclass(frozen=True)
class Survey:
    """Holds until the connection's next survey."""

    con: duckdb.DuckDBPyConnection
    sql: str
    variables: int
    found: Ledger
    """Every segment. A cell's `slot` is its row here, before any renumbering."""

    @classmethod
    def take(
        cls,
        sources: Sources,
        read: ReadingsQuery,
        layout: Layout,
        known: Ledger | None = None,
        until: int = FAR_PERIOD,
    ) -> "Survey":
        """It may leave out cells before the period `until` that are as the `known` ledger last saw them."""
        con, variables = sources.connection, len(layout.variables)
        recent = first_recent(known, until) if known and layout.timed else -FAR_PERIOD
        with sources.explained():
            con.execute(SURVEY.format(sums=_sums(f"({read.sql})", variables, recent)))
            names, (cells, weighed) = _names(con), _cells(con, "flrwatch_survey", read.labels)
            if known and (old := cells.period < recent).any():
                blocks, cells = differing(Ledger(names, cells[old]), weighed[old], known), cells[~old]
                if len(blocks):
                    sums = _sums(_wanted(con, read.sql, blocks, BLOCK), variables, -FAR_PERIOD)
                    cells = Holdings.join([cells, _cells(con, f"({sums})", None)[0]])
        cells = cells[np.argsort(cells.keys, kind="stable")]
        cells.slot[:] = np.arange(len(cells.slot))
        return cls(con, read.sql, variables, Ledger(names, cells))

    def fetch(self, slots: Sequence[Ints], writers: Sequence[ChunkWriter]) -> None:
        """In one scan, give each writer the readings of its cells, numbered in the order of its slots."""
        rows = _wanted(
            self.con,
            self.sql,
            Cells(self.found.cells.segment, self.found.cells.period)[np.concatenate(slots)],
            1,
            file=np.repeat(
                np.arange(len(slots), dtype=np.min_scalar_type(len(slots))), list(map(len, slots))
            ),
            cell=np.concatenate([np.arange(len(part), dtype=np.int32) for part in slots]),
        )
        values = ", ".join(f"coalesce(v{n}, 'nan') AS v{n}" for n in range(self.variables))
        result = self.con.execute(f"SELECT file, cell, position, {values} FROM {rows}")
        kind, vectors = (
            record(self.variables),
            min(FEWEST_VECTORS + VECTORS_PER_FILE * len(slots), MOST_VECTORS),
        )
        while len(frame := result.fetch_df_chunk(vectors)):
            file, records = frame["file"].to_numpy(), np.empty(len(frame), kind)
            # A source that keeps each segment's readings together needs no sorting.
            together = np.count_nonzero(file[1:] != file[:-1]) < vectors
            order = slice(None) if together else np.argsort(file, kind="stable")
            for name in kind.names or ():
                records[name] = frame[name].to_numpy()[order]
            file = file[order]
            starts = np.flatnonzero(file[1:] != file[:-1]) + 1
            for number, part in zip(file[np.r_[0, starts]], np.split(records, starts), strict=True):
                writers[number].add(part)
        self.con.unregister("flrwatch_wanted")


def _sums(rows: str, variables: int, recent: int) -> str:
    """SQL for a row a cell, but before the period `recent` a row a block."""
    values, blocked = [f"v{n}" for n in range(variables)], recent > -FAR_PERIOD
    counts = [f"count({value})" for value in values]
    return SUMS.format(
        rows=rows,
        period=f"CASE WHEN period < {recent} THEN period & {-BLOCK} ELSE period END" if blocked else "period",
        weighed=WEIGHED if blocked else "0::UBIGINT",
        values=", ".join(values),
        counts=", ".join(counts),
        total=" + ".join(counts),
    )


def _names(con: duckdb.DuckDBPyConnection) -> Words:
    listing = "SELECT segment FROM flrwatch_segments ORDER BY number LIMIT ?"
    names = np.array([name for (name,) in con.execute(listing, [MAX_SEGMENTS + 1]).fetchall()], object)
    if len(names) > MAX_SEGMENTS:
        raise SourceError(f"`by` gives over {MAX_SEGMENTS:,} segments; is it a column of readings or of ids?")
    return names


def _cells(con: duckdb.DuckDBPyConnection, sums: str, labels: str | None) -> tuple[Holdings, Ids]:
    joined = f"LEFT JOIN ({labels}) USING (segment, period)" if labels else ""
    found = con.execute(CELLS.format(sums=sums, label=LABEL if labels else "0::UBIGINT", labels=joined))
    segment, period, readings, complete, seen, weighed, label = map(np.asarray, found.fetchnumpy().values())
    nowhere = np.zeros(len(seen), np.uint64)
    return Holdings(
        segment, period, label, readings, complete, seen, seen, nowhere, nowhere.view(np.int64)
    ), weighed


def _wanted(con: duckdb.DuckDBPyConnection, readings: str, starts: Cells, length: int, **more: Any) -> str:
    """SQL for the readings of these cells or blocks, with `more` columns that have a row for each."""
    con.register("flrwatch_wanted", {"number": starts.segment, "key": starts.period, **more})
    first, last = starts.period.min(), starts.period.max() + length - 1
    return WANTED.format(readings=readings, key=f"period & {-length}", first=first, last=last)
