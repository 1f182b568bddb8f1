"""Telling, from one number a segment, that a table already holds all but its newest rows.

Most runs only add rows. With this, they neither check nor compare the rows of earlier runs again.
"""

from collections.abc import Mapping
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flrcore.arrays import Bools, Ints

GROWING = {
    "decisions": "window_end",
    "distances": "window_end",
    "periods": "period_start",
    "excluded_curves": "period_start",
}
"""The tables that grow with time, and the column that holds it."""
EARLIER = """
SELECT list_position($tables, name) - 1, number, through, tally
FROM private.tallies JOIN owners USING (monitor, segment) WHERE name IN $tables
"""
RECORD = """
DELETE FROM private.tallies WHERE (monitor, segment) IN (SELECT monitor, segment FROM owners);
INSERT INTO private.tallies SELECT monitor, segment, name, through, tally FROM tallied JOIN owners USING (number)
"""


class Tallies:
    """Those of the `count` segments in the relation `owners`, which has each one's monitor, segment and number."""

    def __init__(self, con: duckdb.DuckDBPyConnection, count: int) -> None:
        self._con, shape = con, (len(GROWING), count)
        self._through, self._tally = np.full(shape, np.iinfo(np.int64).min), np.zeros(shape, np.uint64)
        self._settled = np.zeros(shape, bool)
        table, number, through, tally = con.execute(EARLIER, {"tables": list(GROWING)}).fetchnumpy().values()
        self._through[table, number], self._tally[table, number] = through, tally
        self._settled[table, number] = True

    def sift(
        self, table: str, owners: slice, columns: Mapping[str, NDArray[Any]], version: int
    ) -> Ints | slice:
        """Which rows may be new, of all that these owners now have. `segment` counts from the first of them."""
        if table not in GROWING:
            return slice(None)
        place = list(GROWING).index(table), owners
        through, tally, settled = self._through[place], self._tally[place], self._settled[place]
        owner, time = columns["segment"], columns[GROWING[table]].astype("M8[us]", copy=False).view(np.int64)
        hashes, is_new = _row_hashes(columns, version), time > through[owner]
        total, new = np.zeros_like(tally), np.flatnonzero(is_new)
        np.add.at(total, owner, hashes)
        np.add.at(tally, owner[new], hashes[new])
        np.maximum.at(through, owner[new], time[new])
        settled &= tally == total
        tally[:] = total
        return new if settled.all() else np.flatnonzero(is_new | ~settled[owner])

    def unsettled(self, table: str) -> Bools:
        """Which owners' old rows may differ, once theirs have been sifted."""
        if table not in GROWING:
            return np.ones(self._settled.shape[1], bool)
        return np.asarray(~self._settled[list(GROWING).index(table)])

    def record(self) -> None:
        table, number = np.indices(self._tally.shape).reshape(2, -1)
        tallied = {
            "name": pd.Categorical.from_codes(table, pd.Index(GROWING)),
            "number": number,
            "through": self._through.ravel(),
            "tally": self._tally.ravel(),
        }
        self._con.register("tallied", pd.DataFrame(tallied))
        self._con.execute(RECORD)
        self._con.unregister("tallied")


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
