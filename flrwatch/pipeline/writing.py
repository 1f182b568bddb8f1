"""Putting the rows of batches' values in their tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

import duckdb
import numpy as np
import pandas as pd

from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.ingesting.intake import segment_rows
from flrwatch.pipeline.rows import Value, named, stamped
from flrwatch.pipeline.steps import Kept
from flrwatch.store.tables import Columns, synchronise
from flrwatch.store.tallies import Tallies

# Each statement has a fixed cost, so rows wait until they take about this many bytes.
BYTES_AT_ONCE = 100_000_000
BYTES_PER_ROW, BYTES_PER_SEGMENT = 100, 20_000


def segment_names(segments: Iterable[tuple[str, Iterable[str]]]) -> pd.DataFrame:
    pairs = [(monitor, name) for monitor, names in segments for name in names]
    return pd.DataFrame(np.array(pairs, object).reshape(-1, 2), columns=["monitor", "segment"], dtype="str")


def write_rows(
    con: duckdb.DuckDBPyConnection,
    batches: Sequence[Batch],
    values: Sequence[Kept[Value]],
    versions: Mapping[str, int],
    run_id: str,
) -> Counter[str]:
    """Returns how many rows of each table were new or changed."""
    written: Counter[str] = Counter()
    if not batches:
        return written
    owners = segment_names((batch.monitor.name, batch.segments.names) for batch in batches)
    con.register("owners", owners.assign(number=np.arange(len(owners))))
    edges = accumulate((len(batch.tuning) for batch in batches), initial=0)
    tallies: dict[str, Tallies] = {}
    waiting: dict[str, list[Columns]] = defaultdict(list)
    first, size = 0, 0
    for batch, (start, stop) in zip(batches, pairwise(edges), strict=True):
        version = versions[batch.monitor.name]
        for table, columns in _tables(batch, values).items():
            if table not in tallies:
                tallies[table] = Tallies(con, table, len(owners))
            rows = tallies[table].sift(slice(start, stop), columns, version)
            sifted = {name: column[rows] for name, column in columns.items()}
            waiting[table].append(named(batch, sifted, version))
            size += BYTES_PER_ROW * len(sifted["segment"])
        if size + BYTES_PER_SEGMENT * (stop - first) > BYTES_AT_ONCE or batch is batches[-1]:
            for table, parts in waiting.items():
                unsettled = owners[first:stop][~tallies[table].settled[first:stop]]
                written[table] += synchronise(con, table, stamped(parts, run_id), unsettled, run_id)
            waiting.clear()
            first, size = stop, 0
    for each in tallies.values():
        each.record()
    con.unregister("owners")
    return written


def _tables(batch: Batch, values: Sequence[Kept[Value]]) -> dict[str, Columns]:
    tables: dict[str, Columns] = defaultdict(dict)
    for kept in values:
        for table, columns in kept.of(batch).tables(batch).items():
            tables[table] |= columns
    if "segments" in tables:
        tables["segments"] |= segment_rows(batch)
    return tables
