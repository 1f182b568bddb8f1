"""What a source holds, cell by cell, and the readings of the cells that are wanted."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
# What DuckDB takes to look a wanted cell up by.
BYTES_PER_CELL = 250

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
# A table of its own, or DuckDB may first join each reading to every segment's cell of its period.
NAMED = "CREATE OR REPLACE TEMP TABLE flrwatch_wanted AS FROM flrwatch_numbered JOIN flrwatch_segments USING (number)"
WANTED = """
(SELECT *, {key} AS key FROM ({readings}) WHERE period BETWEEN {first} AND {last})
JOIN flrwatch_wanted USING (segment, key)
"""


@dataclass(frozen=True)
class Survey:
    """Holds until the connection's next survey."""

    sources: Sources
    read: ReadingsQuery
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

        def scan() -> Ledger:
            con.execute(SURVEY.format(sums=_sums(f"({read.sql})", variables, recent)))
            names, (cells, weighed) = _names(con), _cells(con, "flrwatch_survey", read.labels)
            con.execute("DROP TABLE flrwatch_survey")
            if known and (old := cells.period < recent).any():
                blocks, cells = differing(Ledger(names, cells[old]), weighed[old], known), cells[~old]
                if len(blocks):
                    sums = _sums(_wanted(con, read.sql, blocks, BLOCK), variables, -FAR_PERIOD)
                    cells = Holdings.join([cells, _cells(con, f"({sums})", None)[0]])
            return Ledger(names, cells[np.argsort(cells.keys)])

        with sources.explained():
            found = sources.sparingly(read, scan)
        found.cells.slot[:] = np.arange(len(found.cells.slot))
        return cls(sources, read, variables, found)

    def fetch(self, slots: Sequence[Ints], folder: Path) -> list[int]:
        """In one scan, write a file for each set of cells, numbered in the order of its slots. Gives their chunks."""
        con, cells, count = self.sources.connection, self.found.cells, len(slots)
        rows = _wanted(
            con,
            self.read.sql,
            Cells(cells.segment, cells.period)[np.concatenate(slots)],
            1,
            file=np.repeat(np.arange(count, dtype=np.min_scalar_type(count)), list(map(len, slots))),
            cell=np.concatenate([np.arange(len(part), dtype=np.int32) for part in slots]),
        )
        values = ", ".join(f"coalesce(v{n}, 'nan') AS v{n}" for n in range(self.variables))
        vectors = min(FEWEST_VECTORS + VECTORS_PER_FILE * count, MOST_VECTORS)

        def scan() -> list[int]:
            writers, written = [ChunkWriter(folder) for _ in slots], list[Future[None]]()
            result = con.execute(f"SELECT file, cell, position, {values} FROM {rows}")
            # One part is written while the next is fetched.
            with ThreadPoolExecutor(1) as scribe:
                while len(frame := result.fetch_df_chunk(vectors)):
                    parts = _by_file(frame, record(self.variables), vectors)
                    for write in written:
                        write.result()
                    written = [scribe.submit(writers[file].add, part) for file, part in parts]
                for write in written:
                    write.result()
            return [writer.finish() for writer in writers]

        chunks = self.sources.sparingly(self.read, scan, BYTES_PER_CELL * sum(map(len, slots)))
        con.execute("DROP TABLE flrwatch_wanted")
        return chunks


def _by_file(frame: pd.DataFrame, kind: np.dtype[Any], most: int) -> list[tuple[int, NDArray[Any]]]:
    """Runs of records, each of one file. They are sorted only if there would be more than `most`."""
    file, records = frame["file"].to_numpy(), np.empty(len(frame), kind)
    order = slice(None) if np.count_nonzero(file[1:] != file[:-1]) < most else np.argsort(file, kind="stable")
    for name in kind.names or ():
        records[name] = frame[name].to_numpy()[order]
    file = file[order]
    starts = np.flatnonzero(file[1:] != file[:-1]) + 1
    return list(zip(file[np.r_[0, starts]].tolist(), np.split(records, starts), strict=True))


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
    con.register("flrwatch_numbered", {"number": starts.segment, "key": starts.period, **more})
    con.execute(NAMED)
    con.unregister("flrwatch_numbered")
    first, last = starts.period.min(), starts.period.max() + length - 1
    return WANTED.format(readings=readings, key=f"period & {-length}", first=first, last=last)
