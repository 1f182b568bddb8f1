"""What a history holds and what last changed in it. The index only saves time, and is rebuilt from the files.

A cell is one period of one segment. Its key is a number that sorts by segment and then by period.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Ints
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import FAR_PERIOD, MAX_SEGMENTS
from flrwatch.store import state
from flrwatch.store.arrays import Strings, Table
from flrwatch.store.history import History, undamaged, verified

_SHIFT, _OFFSET = 40, 2 * FAR_PERIOD
SUMMARISE = """
CREATE OR REPLACE TEMP TABLE flrwatch_summary AS
SELECT segment, least(period, {beyond}) AS period, count(*) AS rows,
       (sum(hash(position, {values})) & 18446744073709551615)::UBIGINT AS checksum
FROM ({rows}) GROUP BY 1, 2
"""
REVISED = "SELECT segment, period FROM ({rows}) GROUP BY ALL HAVING min(rank) < max(rank)"
WITHDRAWN = """
SELECT segment, period FROM ({rows}) GROUP BY ALL
HAVING bool_or(isnan(greatest({values}))) AND bool_and(coalesce(isnan(least({values})), true))
"""


def cell_keys(segments: Ints, periods: Ints | int) -> Ints:
    return np.asarray((segments << _SHIFT) + periods + _OFFSET)


def periods_of(keys: Ints) -> Ints:
    return (keys & (1 << _SHIFT) - 1) - _OFFSET


def segments_of(keys: Ints) -> Ints:
    return keys >> _SHIFT


def first_from(keys: Ints, segments: Ints, period: Ints | int) -> Ints:
    """Return the place among sorted keys of each segment's first cell from a period on."""
    return keys.searchsorted(cell_keys(segments, period))


@dataclass(frozen=True, eq=False)
class Summary(Table):
    """The number of readings in each cell, and a sum of their hashes that holds for one release of DuckDB."""

    key: Ints
    rows: Ints
    checksum: NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Segments(Table):
    """A row for each segment, in the order in which they were first read."""

    name: Strings
    rows: Ints
    revised_until: Ints
    """No later period has rows that replace others."""
    version: Ints
    """When its readings last changed, in milliseconds since 1970."""
    previous_version: Ints
    changed_since: Ints
    """The first period in which those two versions differ."""


@dataclass(frozen=True, eq=False)
class Index:
    """A history's files, segments and cells.

    Attributes:
        files: The size and the periods of each file, by its name.
        cells: The sorted keys of the cells that have rows.
        checksums: For each of them, that of the source when it was last scanned, or 0 if it had no such cell.
        withdrawn: The keys of the cells whose readings have all been withdrawn.
        updated: When the history was last written, in milliseconds since 1970.
        revision: What is to be announced of the last run that rewrote much of it, should that run be killed.
    """

    files: dict[str, tuple[int, range]]
    segments: Segments
    cells: Ints
    checksums: NDArray[np.uint64]
    withdrawn: Ints
    updated: int = 0
    revision: str = ""
    release: str = duckdb.__version__

    @classmethod
    def stored(cls, history: History) -> "Index | None":
        """Return the saved index, if it describes the very files that are there."""
        saved = state.load(history.folder / "index")
        if saved is None or saved.value.release != duckdb.__version__:
            return None
        index: Index = saved.value
        sizes = {name: path.stat().st_size for name, path in history.files().items()}
        return index if sizes == {name: size for name, (size, _) in index.files.items()} else None

    @classmethod
    def rebuilt(cls, history: History, repair: bool = False) -> "Index":
        """Read all the files. With `repair`, damaged ones are set aside, so that the source can stand in for them."""
        none, con = np.empty(0, np.int64), history.con
        index = cls({}, Segments(none.astype(object), *[none] * 5), none, none.astype(np.uint64), none)
        if not (paths := undamaged(history.files().values(), repair)):
            return index
        rows = history.rows(paths)
        ((updated,),) = con.execute(f"SELECT epoch_ms(max(read_at)) FROM ({rows})").fetchall()
        index, summary = replace(index, updated=updated or 0).scanned(history, rows)
        revised = index.keys_of(con, REVISED.format(rows=rows))
        index = index.with_rows(summary, none, revised, index.next_version())
        return index.with_files(history, paths).with_withdrawals(history, revised)

    def next_version(self) -> int:
        """Return the time in milliseconds, or a later one if the clock has gone back."""
        return max(time.time_ns() // 10**6, self.updated + 1)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.segments.name)}

    def count(self, segments: Ints, last: Ints | int) -> Ints:
        """Count the cells of each of these segments up to a period."""
        return first_from(self.cells, segments, last + 1) - first_from(self.cells, segments, -FAR_PERIOD)

    def last_periods(self) -> Ints:
        """Return each segment's last period with rows, or a very early one if it has none."""
        everyone = np.arange(len(self.numbers))
        last = periods_of(self.cells[first_from(self.cells, everyone, FAR_PERIOD) - 1])
        return np.where(self.count(everyone, FAR_PERIOD) > 0, last, -FAR_PERIOD)

    def keys_of(self, con: duckdb.DuckDBPyConnection, rows: str) -> Ints:
        """Return the sorted keys of the cells that a query has rows in."""
        return np.sort(con.sql(f"SELECT DISTINCT key FROM ({self._keyed(con, rows)})").fetchnumpy()["key"])

    def within(self, con: duckdb.DuckDBPyConnection, rows: str, keys: Ints) -> str:
        """Return SQL for a query's rows in these cells. It is valid until the next call."""
        con.register("flrwatch_keys", {"key": keys})
        periods = periods_of(keys)
        rows = f"SELECT * FROM ({rows}) WHERE period BETWEEN {periods.min()} AND {periods.max()}"
        return f"SELECT * EXCLUDE (key) FROM ({self._keyed(con, rows)}) SEMI JOIN flrwatch_keys USING (key)"

    def readings_in(self, history: History, keys: Ints) -> str:
        """Return SQL for the latest readings in these cells, which the history must hold."""
        periods, paths = np.unique(periods_of(keys)), history.files()
        holding = [
            verified(paths[name])
            for name, (_, held) in self.files.items()
            if np.ptp(periods.searchsorted([held.start, held.stop]))
        ]
        return history.latest(self.within(history.con, history.rows(holding), keys))

    def scanned(self, history: History, rows: str, beyond: int = FAR_PERIOD) -> tuple["Index", Summary]:
        """Return an index that has the segments of these rows too, and their summary.

        The periods from `beyond` on count as one.
        """
        con = history.con
        con.execute(SUMMARISE.format(beyond=beyond, values=", ".join(history.values), rows=rows))
        listing = f"SELECT DISTINCT segment FROM flrwatch_summary ORDER BY ALL LIMIT {MAX_SEGMENTS + 1}"
        new = [name for (name,) in con.execute(listing).fetchall() if name not in self.numbers]
        if len(self.numbers) + len(new) > MAX_SEGMENTS:
            raise SourceError(
                f"`by` gives over {MAX_SEGMENTS:,} segments; is it a column of readings or of ids?"
            )
        zero = np.zeros(len(new), np.int64)
        added = Segments(np.array(new, object), zero, zero - FAR_PERIOD, zero, zero, zero)
        index = replace(self, segments=Segments.join([self.segments, added])) if new else self
        keyed = index._keyed(con, "FROM flrwatch_summary")
        columns = con.sql(f"SELECT key, rows, checksum FROM ({keyed}) ORDER BY key").fetchnumpy()
        return index, Summary(**columns)

    def with_rows(self, new: Summary, corrected: Ints, revised: Ints, version: int) -> "Index":
        """Note `new` cells and `corrected` ones, of which some are `revised`. This lowers the segments' watermarks."""
        old, cells = self.segments, np.r_[new.key, corrected]
        since, until = np.full(len(old.name), FAR_PERIOD), old.revised_until.copy()
        np.minimum.at(since, segments_of(cells), periods_of(cells))
        np.maximum.at(until, segments_of(revised), periods_of(revised))
        changed, places = since < FAR_PERIOD, self.cells.searchsorted(new.key)
        segments = Segments(
            old.name,
            old.rows + np.bincount(segments_of(new.key), new.rows, len(old.name)).astype(np.int64),
            until,
            np.where(changed, version, old.version),
            np.where(changed, old.version, old.previous_version),
            np.where(changed, since, old.changed_since),
        )
        cells = np.insert(self.cells, places, new.key)
        checksums = np.insert(self.checksums, places, new.checksum)
        return replace(self, segments=segments, cells=cells, checksums=checksums, updated=version)

    def with_files(self, history: History, paths: Sequence[Path]) -> "Index":
        files = {path.name: (path.stat().st_size, history.periods_in(path)) for path in paths}
        return replace(self, files=self.files | files)

    def with_withdrawals(self, history: History, cells: Ints) -> "Index":
        """Look again at whether these cells have any reading left."""
        if not len(cells):
            return self
        query = WITHDRAWN.format(rows=self.readings_in(history, cells), values=", ".join(history.values))
        empty = self.keys_of(history.con, query)
        return replace(self, withdrawn=np.union1d(np.setdiff1d(self.withdrawn, cells), empty))

    def _keyed(self, con: duckdb.DuckDBPyConnection, rows: str) -> str:
        """Return SQL for a query's rows with the `key` of their cells."""
        zeros = cell_keys(np.arange(len(self.numbers)), 0)
        con.register("flrwatch_segments", {"segment": self.segments.name, "zero": zeros})
        return f"SELECT r.*, zero + period AS key FROM ({rows}) AS r JOIN flrwatch_segments USING (segment)"
