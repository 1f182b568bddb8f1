"""Put a run's results in the store, in one transaction, and publish them."""

import json
from collections import Counter
from collections.abc import Mapping

import duckdb
import numpy as np
import pandas as pd

from flrwatch.pipeline.alerting.endings import Endings
from flrwatch.pipeline.alerting.run_log import record_run
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.rows import Results, joined, repeated
from flrwatch.pipeline.run import IngestResult, Run
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.tables import OF_SEGMENTS
from flrwatch.store.cache import prune
from flrwatch.store.database import transaction
from flrwatch.store.tables import insert, supersede, synchronise
from flrwatch.store.versions import Stored, current_versions

# Each statement has a fixed cost, so the rows of batches are written together, until there are this many.
ROWS_AT_ONCE = 1_000_000
EARLIEST = np.datetime64("0001-01-01", "us")
ANNOUNCED = "SELECT message FROM alerts WHERE kind = 'revised'"
CHANGES_FOUND = "SELECT count(*) FROM change_points WHERE monitor IN ?"
DEPARTED = """
CREATE OR REPLACE TEMP TABLE departed AS
SELECT monitor, segment FROM segments ANTI JOIN present USING (monitor, segment) WHERE monitor IN ?
"""


def write(run: Run, results: Mapping[Batch, Results]) -> None:
    """Store the results and the alerts that they raise."""
    with transaction(run.workspace) as con:
        stored = current_versions(con)
        versions = {ingested.monitor.name: _version(ingested, stored) for ingested in run.ingest_results}
        new = [
            name for name, number in versions.items() if name not in stored or stored[name].version != number
        ]
        results = {batch: rows for batch, rows in results.items() if batch.monitor.name in versions}
        outdated = set(run.outdated)
        endings = Endings.lift(con, [ingested.monitor for ingested in run.ingest_results], stored)
        for table in OF_SEGMENTS:
            # Of a batch that is up to date, only the changes that were searched for can be new.
            wanted = {b: rows for b, rows in results.items() if b in outdated or table == "change_points"}
            written = _write_table(con, table, wanted, versions, run.run_id)
            run.windows_computed += written * (table == "decisions")
        _drop_departed(con, run, new)
        if run.with_changes:
            ((run.changes_found,),) = con.execute(CHANGES_FOUND, [list(versions)]).fetchall()
        endings.settle(con)
        _record_monitors(con, run, _record_progress(con, run, results), versions, new)
        announced = {"", *(message for (message,) in con.execute(ANNOUNCED).fetchall())}
        record_run(
            con,
            run,
            endings,
            {i.monitor.name: i.revision for i in run.ingest_results if i.revision not in announced},
        )
    run.journal.clear()
    prune(run.workspace.cache, run.project.cache_mb * 2**20)


def _version(ingested: IngestResult, stored: Mapping[str, Stored]) -> int:
    before = stored.get(ingested.monitor.name)
    return 1 if before is None else before.version + (before.definition != ingested.monitor.definition())


def _write_table(
    con: duckdb.DuckDBPyConnection,
    table: str,
    results: Mapping[Batch, Results],
    versions: Mapping[str, int],
    run_id: str,
) -> int:
    """Return how many rows were new or changed."""
    having = [(batch.monitor, own) for batch, own in results.items() if table in own.tables]
    written, rows, replaced = 0, [], []
    for n, (monitor, own) in enumerate(having, 1):
        since = own.replaced[table][chosen := own.replaced[table] < FAR_PERIOD]
        watermark = np.where(since == BEGINNING, EARLIEST, monitor.calendar.starts(since))
        replaced.append(
            {
                "monitor": repeated(monitor.name, len(since)),
                "segment": own.names[chosen],
                "watermark": watermark,
            }
        )
        rows.append(own.named(table, monitor.name, versions[monitor.name], run_id))
        if n == len(having) or sum(len(each["segment"]) for each in rows) > ROWS_AT_ONCE:
            if len(segments := pd.DataFrame(joined(replaced))):
                written += synchronise(con, table, joined(rows), segments, run_id)
            rows, replaced = [], []
    return written


def _drop_departed(con: duckdb.DuckDBPyConnection, run: Run, new: list[str]) -> None:
    """Supersede the rows of segments that are no longer watched, and the changes that an earlier version found."""
    present = [(i.monitor.name, name) for i in run.ingest_results for name in (*i.held, *i.problems)]
    con.register(
        "present",
        pd.DataFrame(np.array(present, object).reshape(-1, 2), columns=["monitor", "segment"], dtype="str"),
    )
    ((departed,),) = con.execute(
        DEPARTED, [[ingested.monitor.name for ingested in run.ingest_results]]
    ).fetchall()
    for table in OF_SEGMENTS if departed else ():
        supersede(con, table, "(monitor, segment) IN (FROM departed)", run.run_id)
    if new and not run.with_changes:
        con.execute("CREATE OR REPLACE TEMP TABLE edited AS SELECT unnest(?::VARCHAR[])", [new])
        supersede(con, "change_points", "monitor IN (FROM edited)", run.run_id)


def _record_progress(
    con: duckdb.DuckDBPyConnection, run: Run, results: Mapping[Batch, Results]
) -> dict[str, Counter[str]]:
    """Note what the tables now rest on, and return how often each kind of flaw occurs in each monitor."""
    names, quality = (
        [ingested.monitor.name for ingested in run.ingest_results],
        {i.monitor.name: i.counts.copy() for i in run.ingest_results},
    )
    batches, held, holidays = [], [], []
    for ingested in run.ingest_results:
        name = ingested.monitor.name
        for batch in ingested.batches:
            key = batch.key(batch.version)
            quality[name] += (counts := results[batch].quality if batch in results else batch.written[key])
            batches.append({"monitor": name, "key": key, "quality": json.dumps(counts)})
        held += [
            {"monitor": name, "segment": s, "reached": ingested.reached, "periods": n}
            for s, n in ingested.held.items()
        ]
        if known := ingested.holidays:
            holidays.append([name, known.span.start, known.span.stop, known.days.tolist()])
    for table in ("batches", "holidays"):
        con.execute(f"DELETE FROM private.{table} WHERE monitor IN ?", [names])
    lost = [
        f"{ingested.monitor.name} {segment}"
        for ingested in run.ingest_results
        for segment in ingested.problems
    ]
    con.execute(
        "DELETE FROM private.held WHERE monitor IN ? AND monitor || ' ' || segment NOT IN ?::VARCHAR[]",
        [names, lost],
    )
    insert(con, "private.batches", batches)
    insert(con, "private.held", held)
    for row in holidays:
        con.execute("INSERT INTO private.holidays VALUES (?, ?, ?, ?)", row)
    return quality


def _record_monitors(
    con: duckdb.DuckDBPyConnection,
    run: Run,
    counts: Mapping[str, Counter[str]],
    versions: Mapping[str, int],
    new: list[str],
) -> None:
    makers = dict(con.execute("SELECT monitor, run_id FROM monitors WHERE is_current").fetchall())
    con.execute("UPDATE monitors SET is_current = false WHERE is_current AND monitor IN ?", [new])
    con.execute("DELETE FROM monitors WHERE is_current AND monitor IN ?", [list(versions)])
    monitors, quality, file = [], [], run.file
    for ingested in run.ingest_results:
        monitor = ingested.monitor
        monitors.append(
            {
                "monitor": monitor.name,
                "version": versions[monitor.name],
                "is_current": True,
                "definition": monitor.definition(),
                "file": file,
                "run_id": run.run_id if monitor.name in new else makers[monitor.name],
                "checked_at": run.started_at,
                "clock": ingested.clock,
                "reached": ingested.reached,
                "period_seconds": monitor.calendar.length if monitor.timed else None,
                "stale_after": monitor.stale_after,
            }
        )
        quality += [
            {"monitor": monitor.name, "run_id": run.run_id, "issue": issue, "count": amount}
            for issue, amount in counts[monitor.name].items()
        ]
        if ingested.problems:
            con.execute(
                "UPDATE segments SET problem = why FROM (SELECT unnest(?) AS name, unnest(?) AS why) "
                "WHERE monitor = ? AND segment = name",
                [list(ingested.problems), list(ingested.problems.values()), monitor.name],
            )
    insert(con, "monitors", monitors)
    insert(con, "quality", quality)
