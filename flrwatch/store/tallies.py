"""Telling, from one number a segment, that a table already holds all but its newest rows.

Most runs only add rows. With this, they neither check nor compare the rows of earlier runs again.
"""

from collections.abc import Mapping
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

GROWING = {
    "decisions": "window_end",
    "distances": "window_end",
    "periods": "period_start",
    "excluded_curves": "period_start",
}
"""The tables that grow with time, and the column that holds it."""
UNHASHED = ("monitor", "segment", "run_id")
EARLIER = """
SELECT number, through, tally FROM private.tallies JOIN owners USING (monitor, segment) WHERE name = ?
"""
RECORD = (
    "DELETE FROM private.tallies WHERE name = ? AND (monitor, segment) IN (FROM scope)",
    "INSERT INTO private.tallies SELECT monitor, segment, ?, through, tally FROM owners",
)
UNSETTLED = """
CREATE OR REPLACE TEMP TABLE unsettled AS FROM scope ANTI JOIN (FROM owners WHERE settled) USING (monitor, segment)
"""


def without_held_rows(
    con: duckdb.DuckDBPyConnection, table: str, columns: Mapping[str, NDArray[Any]]
) -> Mapping[str, NDArray[Any]]:
    """The rows that may be new. The segments of `scope` whose old rows may differ go to the table `unsettled`."""
    if table not in GROWING:
        con.execute("CREATE OR REPLACE TEMP TABLE unsettled AS FROM scope")
        return columns
    (monitor, monitors), (segment, segments) = (
        pd.factorize(columns[name]) for name in ("monitor", "segment")
    )
    owner, pairs = pd.factorize(monitor * len(segments) + segment)
    owners = pd.DataFrame(
        {"monitor": monitors[pairs // len(segments)], "segment": segments[pairs % len(segments)]}, dtype="str"
    )
    con.register("owners", owners.assign(number=np.arange(len(owners))))
    number, until, tally = con.execute(EARLIER, [table]).fetchnumpy().values()

    time, hashes = columns[GROWING[table]].astype("M8[us]").view(np.int64), _row_hashes(columns)
    through, tallies = np.full(len(owners), np.iinfo(np.int64).min), np.zeros(len(owners), np.uint64)
    through[number] = until
    is_old = time <= through[owner]
    np.add.at(tallies, owner[is_old], hashes[is_old])
    settled = np.zeros(len(owners), bool)
    settled[number] = tallies[number] == tally

    np.add.at(tallies, owner[~is_old], hashes[~is_old])
    np.maximum.at(through, owner, time)
    con.register("owners", owners.assign(through=through, tally=tallies, settled=settled))
    for statement in RECORD:
        con.execute(statement, [table])
    con.execute(UNSETTLED)
    con.unregister("owners")
    rows = np.flatnonzero(~(is_old & settled[owner]))
    return {name: values[rows] for name, values in columns.items()}


def _row_hashes(columns: Mapping[str, NDArray[Any]]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns["monitor"]), np.uint64)
    for name in sorted(columns.keys() - UNHASHED):
        values = columns[name]
        if values.dtype.kind == "f":
            # Single precision, because the last digits depend on which rows were computed together.
            values = values.clip(-1e38, 1e38).astype(np.float32)
        hashes = pd.util.hash_array(hashes + pd.util.hash_array(values))
    return hashes
