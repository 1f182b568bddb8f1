"""What a history holds and what last changed in it. The index only saves time, and is rebuilt from the files."""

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
from flrwatch.store.history import History, listed, undamaged, verified

BLOCK = 32
"""Older periods share a checksum in blocks of this many, which start at its multiples."""
_SHIFT = 40
SPANS = """
CREATE OR REPLACE TEMP TABLE flrwatch_spans AS
SELECT segment, {start} AS start, bit_or(1::BIGINT << (period & {mask})) AS periods, count(*) AS rows,
       (sum(hash(period, position, {values})) & 18446744073709551615)::UBIGINT AS checksum, {revised} AS revised
FROM ({rows}) GROUP BY 1, 2
"""
WITHDRAWN = """
SELECT segment, period FROM ({rows}) GROUP BY ALL
HAVING bool_or(isnan(greatest({values}))) AND bool_and(coalesce(isnan(least({values})), true))
"""
FILE_RANGES = """
SELECT parse_filename(file_name), min({low}), max({high}) FROM parquet_metadata({files})
WHERE path_in_schema = '{column}' GROUP BY ALL
"""


def cell_keys(segment: Ints, period: Ints | int) -> Ints:
    """Return one number for each cell, which is a segment's period. The numbers sort by segment, then period."""
    return np.asarray((segment << _SHIFT) + period + 2 * FAR_PERIOD)


def segments_of(keys: Ints) -> Ints:
    return keys >> _SHIFT


def periods_of(keys: Ints) -> Ints:
    return (keys & (1 << _SHIFT) - 1) - 2 * FAR_PERIOD


def among(keys: Ints, ordered: Ints) -> NDArray[np.bool_]:
    """Say which keys are among these sorted ones."""
    return np.asarray(ordered.searchsorted(keys) < ordered.searchsorted(keys, "right"))


@dataclass(frozen=True, eq=False)
class Spans(Table):
    """A summary of some readings, with a row for each segment and recent period or older block."""

    key: Ints
    periods: Ints
    """A bit for each period of the block that has rows."""
    rows: Ints
    checksum: NDArray[np.uint64]
    """A sum of DuckDB's hashes, which hold for one release of it."""
    revised: NDArray[np.bool_]

    def cells(self) -> Ints:
        bits = np.unpackbits(self.periods.astype("<u4").view(np.uint8), bitorder="little")
        span, offset = np.divmod(np.flatnonzero(bits), BLOCK)
        return np.asarray((self.key[span] & -BLOCK) + offset)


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
    """Sets of cells are sorted `cell_keys`.

    Attributes:
        files: The size and the periods of each file, by its name.
        withdrawn: Those of the `cells` whose readings have all been withdrawn.
        spans: With `checksums`, the source as it was last scanned.
        updated: When the history was last written, in milliseconds since 1970.
        revision: What is to be announced of the last run that rewrote much of it, should that run be killed.
    """

    files: dict[str, tuple[int, range]]
    segments: Segments
    cells: Ints
    withdrawn: Ints
    spans: Ints
    checksums: NDArray[np.uint64]
    updated: int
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
    def rebuilt(cls, con: duckdb.DuckDBPyConnection, history: History, repair: bool = False) -> "Index":
        """Read all the files. With `repair`, damaged ones are set aside, so that the source can stand in for them."""
        none = np.empty(0, np.int64)
        index = cls(
            {}, Segments(none.astype(object), *[none] * 5), none, none, none, none.astype(np.uint64), 0
        )
        if not (paths := undamaged(history.files().values(), repair)):
            return index
        rows = history.rows(paths)
        index, spans = index.scanned(con, history, rows, revised="min(rank) <> max(rank)")
        ((updated,),) = con.execute(f"SELECT epoch_ms(max(read_at)) FROM ({rows})").fetchall()
        index = replace(index, spans=spans.key, checksums=spans.checksum, updated=updated or 0)
        index = index.with_rows(spans.key, spans.rows, spans.key[spans.revised], index.next_version())
        return index.with_files(con, history, paths).with_withdrawals(con, history, spans.key[spans.revised])

    def save(self, history: History) -> None:
        state.save(history.folder / "index", self)

    def next_version(self) -> int:
        """Return the time in milliseconds, or a later one if the clock has gone back."""
        return max(time.time_ns() // 10**6, self.updated + 1)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.segments.name)}

    def keys_of(self, con: duckdb.DuckDBPyConnection, cells: str) -> Ints:
        """Return the keys of a query's distinct `segment` and `period`."""
        self._register(con)
        query = f"SELECT DISTINCT number, period FROM ({cells}) JOIN flrwatch_segments USING (segment)"
        return np.sort(cell_keys(*map(np.asarray, con.execute(query).fetchnumpy().values())))

    def within(self, con: duckdb.DuckDBPyConnection, rows: str, keys: Ints, join: str = "SEMI") -> str:
        """Return SQL for the rows in these cells, or with an ANTI join for the rest. Valid until the next call."""
        self._register(con)
        periods = periods_of(keys)
        con.register("flrwatch_keys", {"number": segments_of(keys), "period": periods})
        # A table of its own, or DuckDB may first join each reading to every segment's cell of its period.
        con.execute(
            "CREATE OR REPLACE TEMP TABLE flrwatch_cells AS "
            "SELECT segment, period FROM flrwatch_keys JOIN flrwatch_segments USING (number)"
        )
        bounds = f"WHERE period BETWEEN {periods.min()} AND {periods.max()}" if join == "SEMI" else ""
        return f"SELECT * FROM ({rows}) {join} JOIN flrwatch_cells USING (segment, period) {bounds}"

    def readings_in(self, con: duckdb.DuckDBPyConnection, history: History, keys: Ints) -> str:
        """Return SQL for the latest readings in these cells, which the history must hold."""
        periods, paths = np.unique(periods_of(keys)), history.files()
        names = [
            name
            for name, (_, held) in self.files.items()
            if np.ptp(periods.searchsorted([held.start, held.stop]))
        ]
        return history.latest(self.within(con, history.rows([verified(paths[name]) for name in names]), keys))

    def scanned(
        self,
        con: duckdb.DuckDBPyConnection,
        history: History,
        rows: str,
        start: str = "period",
        revised: str = "false",
    ) -> tuple["Index", Spans]:
        """Summarise rows by segment and `start`. Returns an index that has their segments too, and the summary."""
        values = ", ".join(history.values)
        con.execute(SPANS.format(start=start, mask=BLOCK - 1, values=values, revised=revised, rows=rows))
        listing = f"SELECT DISTINCT segment FROM flrwatch_spans ORDER BY ALL LIMIT {MAX_SEGMENTS + 1}"
        new = [name for (name,) in con.execute(listing).fetchall() if name not in self.numbers]
        if len(self.numbers) + len(new) > MAX_SEGMENTS:
            raise SourceError(
                f"`by` gives over {MAX_SEGMENTS:,} segments; is it a column of readings or of ids?"
            )
        zero = np.zeros(len(new), np.int64)
        added = Segments(np.array(new, object), zero, zero - FAR_PERIOD, zero, zero, zero)
        index = replace(self, segments=Segments.join([self.segments, added])) if new else self
        index._register(con)
        query = "SELECT number, s.* EXCLUDE (segment) FROM flrwatch_spans AS s JOIN flrwatch_segments USING (segment)"
        segment, period, *rest = map(np.asarray, con.execute(query).fetchnumpy().values())
        spans = Spans(cell_keys(segment, period), *rest)
        return index, spans[np.argsort(spans.key)]

    def with_rows(self, cells: Ints, rows: Ints, revised: Ints, version: int) -> "Index":
        """Note so many new rows in these cells, of which some are `revised`. This lowers the segments' watermarks."""
        old, segment = self.segments, segments_of(cells)
        since, until = np.full(len(old.name), FAR_PERIOD), old.revised_until.copy()
        np.minimum.at(since, segment, periods_of(cells))
        np.maximum.at(until, segments_of(revised), periods_of(revised))
        changed, new = since < FAR_PERIOD, np.unique(cells[~among(cells, self.cells)])
        segments = Segments(
            old.name,
            old.rows + np.bincount(segment, rows, len(old.name)).astype(np.int64),
            until,
            np.where(changed, version, old.version),
            np.where(changed, old.version, old.previous_version),
            np.where(changed, since, old.changed_since),
        )
        held = np.insert(self.cells, self.cells.searchsorted(new), new)
        return replace(self, segments=segments, cells=held, updated=version)

    def with_files(self, con: duckdb.DuckDBPyConnection, history: History, paths: Sequence[Path]) -> "Index":
        if not paths:
            return self
        calendar, timed = history.layout.calendar, history.layout.timed
        low, high = (
            f"floor((epoch(stats_{end}_value::TIMESTAMP) - {calendar.offset}) / {calendar.length})::BIGINT"
            if timed
            else f"stats_{end}_value::BIGINT"
            for end in ("min", "max")
        )
        query = FILE_RANGES.format(
            low=low, high=high, files=listed(paths), column="time" if timed else "curve"
        )
        held = {name: range(first, last + 1) for name, first, last in con.execute(query).fetchall()}
        files = {path.name: (path.stat().st_size, held.get(path.name, range(0))) for path in paths}
        return replace(self, files=self.files | files)

    def with_withdrawals(self, con: duckdb.DuckDBPyConnection, history: History, cells: Ints) -> "Index":
        """Look again at whether these cells have any reading left."""
        if not len(cells):
            return self
        rows = self.readings_in(con, history, cells)
        found = self.keys_of(con, WITHDRAWN.format(rows=rows, values=", ".join(history.values)))
        return replace(self, withdrawn=np.union1d(np.setdiff1d(self.withdrawn, cells), found))

    def _register(self, con: duckdb.DuckDBPyConnection) -> None:
        names = self.segments.name
        con.register("flrwatch_segments", {"segment": names, "number": np.arange(len(names))})
