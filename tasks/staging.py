"""New readings on their way from the source to their batches: one scan, and one plain file per batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from flrwatch.store.cache import Columns

# In DuckDB's vectors of 2,048 rows. With many batches a chunk grows, so that writes do not become tiny.
FEWEST_VECTORS, VECTORS_PER_BATCH, MOST_VECTORS = 64, 4, 4096


def _record(variables: int) -> np.dtype[Any]:
    return np.dtype([("cell", "i4"), ("position", "f8"), *((f"v{n}", "f8") for n in range(variables))])


def deal_out(result: duckdb.DuckDBPyConnection, files: Sequence[Path], variables: int) -> None:
    """Append each row of a pending query to the file that its column `batch` numbers."""
    record, vectors = _record(variables), min(FEWEST_VECTORS + VECTORS_PER_BATCH * len(files), MOST_VECTORS)
    for path in files:
        path.touch()
    while len(chunk := result.fetch_df_chunk(vectors)):
        batch = chunk["batch"].to_numpy().astype(np.min_scalar_type(len(files)))
        order = np.argsort(batch, kind="stable")
        rows = np.empty(len(batch), record)
        for name in record.names or ():
            rows[name] = chunk[name].to_numpy().take(order)
        starts = np.searchsorted(batch[order], np.arange(1, len(files), dtype=batch.dtype))
        for path, part in zip(files, np.split(rows, starts), strict=True):
            if len(part):
                with path.open("ab") as file:
                    file.write(part.data)


def pick_up(path: Path, variables: int) -> Columns:
    rows = np.fromfile(path, _record(variables))
    return {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}
