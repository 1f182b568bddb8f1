"""Telling, from one number a segment, that a table already holds all but its newest rows.

Most runs only add rows. With this, they neither check nor compare the rows of earlier runs again.
"""

from collections.abc import Mapping
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flrcore.arrays import Ints

GROWING = {
    "decisions": "window_end",
    "distances": "window_end",
    "periods": "period_start",
    "excluded_curves": "period_start",
}
"""The tables that grow with time, and the column that holds it."""
EARLIER = """
SELECT number, through, tally FROM private.tallies JOIN owners USING (monitor, segment) WHERE name = ?
"""
RECORD = (
    "DELETE FROM private.tallies WHERE name = ? AND (monitor, segment) IN (SELECT monitor, segment FROM owners)",
    "INSERT INTO private.tallies SELECT monitor, segment, ?, through, tally FROM tallied JOIN owners USING (number)",
)


class Tallies:
    """One table's, for the `count` segments in the relation `owners`, which has their monitor, segment and number."""

    def __init__(self, con: duckdb.DuckDBPyConnection, table: str, count: int) -> None:
        self._con, self._table = con, table
        self._through, self._tally = np.full(count, np.iinfo(np.int64).min), np.zeros(count, np.uint64)
        self.settled = np.zeros(count, bool)
        """Whose old rows are as they were, once theirs have been sifted."""
        if table in GROWING:
            number, through, tally = con.execute(EARLIER, [table]).fetchnumpy().values()
            self._through[number], self._tally[number], self.settled[number] = through, tally, True

    def sift(self, owners: slice, columns: Mapping[str, NDArray[Any]], version: int) -> Ints | slice:
        """Which rows may be new, of all that these owners now have. `segment` counts from the first of them."""
        if self._table not in GROWING:
            return slice(None)
        through, tally, settled = self._through[owners], self._tally[owners], self.settled[owners]
        owner, time = columns["segment"], columns[GROWING[self._table]].astype("M8[us]").view(np.int64)
        hashes, is_new = _row_hashes(columns, version), time > through[owner]
        total, new = np.zeros_like(tally), np.flatnonzero(is_new)
        np.add.at(total, owner, hashes)
        np.add.at(tally, owner[new], hashes[new])
        np.maximum.at(through, owner[new], time[new])
        settled &= tally == total
        tally[:] = total
        return new if settled.all() else np.flatnonzero(is_new | ~settled[owner])

    def record(self) -> None:
        if self._table in GROWING:
            number = np.arange(len(self._tally))
            self._con.register("tallied", {"number": number, "through": self._through, "tally": self._tally})
            for statement in RECORD:
                self._con.execute(statement, [self._table])


def _row_hashes(columns: Mapping[str, NDArray[Any]], version: int) -> NDArray[np.uint64]:
    hashes = np.full(len(columns["segment"]), version, np.uint64)
    for name in sorted(columns.keys() - {"segment"}):
        values = columns[name]
        if values.dtype.kind == "f":
            # Single precision, because the last digits depend on which rows were computed together.
            values = values.clip(-1e38, 1e38).astype(np.float32).view(np.uint32)
        elif values.dtype.kind in "OU":
            values = pd.util.hash_array(values.astype(object, copy=False))
        hashes = pd.util.hash_array(hashes + values.astype(np.uint64, copy=False))
    return hashes
