"""What a source holds, cell by cell, and the readings of the cells that are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import numpy as np

from flrcore.arrays import Ints
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.limits import MAX_SEGMENTS
from flrwatch.sources import ReadingsQuery, Sources
from flrwatch.store.history import Holdings, Ledger
from flrwatch.store.readings import ChunkWriter, record

# In DuckDB's vectors of 2,048 rows. With many files a fetch grows, so that writes do not become tiny.
FEWEST_VECTORS, VECTORS_PER_FILE, MOST_VECTORS = 64, 4, 4096

SURVEY = """
CREATE OR REPLACE TEMP TABLE flrwatch_survey AS
SELECT segment, period, {total} AS readings, least({counts}) > 0 AS complete,
       (sum(hash(position, {values})) & 18446744073709551615)::UBIGINT AS hash
FROM ({readings}) GROUP BY segment, period;
CREATE OR REPLACE TEMP TABLE flrwatch_segments AS
SELECT segment, row_number() OVER (ORDER BY segment) - 1 AS number FROM (SELECT DISTINCT segment FROM flrwatch_survey)
"""
CELLS = """
SELECT number, period, readings, complete, hash, survey.rowid AS row, {label} AS label
FROM flrwatch_survey AS survey JOIN flrwatch_segments USING (segment) {labels}
"""
# Unlike `hash`, md5 is the same in every version of DuckDB.
LABEL = "coalesce(md5_number(label) & 18446744073709551615, 0)::UBIGINT"
FETCH = """
SELECT file, cell, position, {values}
FROM (FROM ({readings}) WHERE period BETWEEN $first AND $last)
JOIN (
    SELECT segment, period, file, cell
    FROM flrwatch_survey AS survey JOIN flrwatch_wanted AS wanted ON survey.rowid = wanted.row
) USING (segment, period)
"""


@dataclass(frozen=True)
class Survey:
    """Holds until the connection's next survey. A cell's `slot` is its row in the table `flrwatch_survey`."""

    con: duckdb.DuckDBPyConnection
    sql: str
    variables: int
    found: Ledger
    periods: Ints
    """By slot: the period as the source numbers it."""

    @classmethod
    def take(cls, sources: Sources, read: ReadingsQuery, layout: Layout) -> "Survey":
        con, sql, labels, variables = sources.connection, read.sql, read.labels, len(layout.variables)
        values = [f"v{n}" for n in range(variables)]
        counts = [f"count({value})" for value in values]
        with sources.explained():
            con.execute(
                SURVEY.format(
                    readings=sql, values=", ".join(values), counts=", ".join(counts), total=" + ".join(counts)
                )
            )
        listing = "SELECT segment FROM flrwatch_segments ORDER BY number LIMIT ?"
        names = np.array([name for (name,) in con.execute(listing, [MAX_SEGMENTS + 1]).fetchall()], object)
        if len(names) > MAX_SEGMENTS:
            raise SourceError(
                f"`by` gives over {MAX_SEGMENTS:,} segments; is it a column of readings or of ids?"
            )
        joined = f"LEFT JOIN ({labels}) USING (segment, period)" if labels else ""
        found = con.execute(CELLS.format(label=LABEL if labels else "0::UBIGINT", labels=joined)).fetchnumpy()
        segment, period, readings, complete, seen, row, label = map(np.asarray, found.values())
        cells = Holdings(segment, period, label, readings, complete, seen, seen, np.zeros_like(seen), row)
        periods = np.empty_like(period)
        periods[row] = period
        return cls(con, sql, variables, Ledger(names, cells[np.argsort(cells.keys)]), periods)

    def fetch(self, slots: Sequence[Ints], writers: Sequence[ChunkWriter]) -> None:
        """In one scan, give each writer the readings of its cells, numbered in the order of its slots."""
        row = np.concatenate(slots)
        wanted = {
            "file": np.repeat(np.arange(len(slots), dtype=np.int32), list(map(len, slots))),
            "cell": np.concatenate([np.arange(len(part), dtype=np.int32) for part in slots]),
            "row": row,
        }
        self.con.register("flrwatch_wanted", wanted)
        values = ", ".join(f"coalesce(v{n}, 'nan') AS v{n}" for n in range(self.variables))
        span = {"first": int(self.periods[row].min()), "last": int(self.periods[row].max())}
        result = self.con.execute(FETCH.format(readings=self.sql, values=values), span)
        kind, vectors = (
            record(self.variables),
            min(FEWEST_VECTORS + VECTORS_PER_FILE * len(slots), MOST_VECTORS),
        )
        while len(frame := result.fetch_df_chunk(vectors)):
            file = frame["file"].to_numpy().astype(np.min_scalar_type(len(slots)))
            order, rows = np.argsort(file, kind="stable"), np.empty(len(file), kind)
            for name in kind.names or ():
                rows[name] = frame[name].to_numpy().take(order)
            starts = np.searchsorted(file[order], np.arange(1, len(slots), dtype=file.dtype))
            for writer, part in zip(writers, np.split(rows, starts), strict=True):
                if len(part):
                    writer.add(part)
        self.con.unregister("flrwatch_wanted")
