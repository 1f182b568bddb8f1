"""Put a run's results in the store, in one transaction, and publish them."""

import json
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
from flrwatch.schemas.quoting import literal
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
SELECT monitor, segment FROM segments ANTI JOIN private.held USING (monitor, segment) WHERE monitor IN ?
"""
PROBLEMS = """
UPDATE segments SET problem = why FROM (SELECT unnest(?) AS name, unnest(?) AS why) WHERE monitor = ? AND segment = name
"""


def write(run: Run, results: Mapping[Batch, Results]) -> None:
    """Store the results and the alerts that they raise."""
    with transaction(run.workspace) as con:
        stored = current_versions(con)
        versions = {each.monitor.name: _version(each, stored) for each in run.ingest_results}
        new = [name for name in versions if name not in stored or stored[name].version != versions[name]]
        results = {batch: rows for batch, rows in results.items() if batch.monitor.name in versions}
        endings = Endings.lift(con, [each.monitor for each in run.ingest_results], stored)
        outdated = set(run.outdated)
        for table in OF_SEGMENTS:
            # Of a batch that is up to date, only the changes that were searched for can be new.
            wanted = {b: rows for b, rows in results.items() if b in outdated or table == "change_points"}
            written = _write_table(con, table, wanted, versions, run.run_id)
            run.windows_computed += written * (table == "decisions")
        _record_progress(con, run, results)
        _supersede_unwatched(con, run, list(versions), new)
        if run.with_changes:
            ((run.changes_found,),) = con.execute(CHANGES_FOUND, [list(versions)]).fetchall()
        endings.settle(con)
        _record_monitors(con, run, versions, new)
        announced = {"", *(message for (message,) in con.execute(ANNOUNCED).fetchall())}
        revisions = {
            each.monitor.name: each.revision for each in run.ingest_results if each.revision not in announced
        }
        record_run(con, run, endings, revisions)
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
        names = repeated(monitor.name, len(since))
        replaced.append({"monitor": names, "segment": own.names[chosen], "watermark": watermark})
        rows.append(own.named(table, monitor.name, versions[monitor.name], run_id))
        if n == len(having) or sum(len(each["segment"]) for each in rows) > ROWS_AT_ONCE:
            if len(segments := pd.DataFrame(joined(replaced))):
                written += synchronise(con, table, joined(rows), segments, run_id)
            rows, replaced = [], []
    return written


def _record_progress(con: duckdb.DuckDBPyConnection, run: Run, results: Mapping[Batch, Results]) -> None:
    """Note what the tables now rest on, and how often each kind of flaw occurs in each monitor."""
    tables: dict[str, list[tuple[object, ...]]] = {"batches": [], "held": [], "holidays": []}
    quality = []
    for ingested in run.ingest_results:
        name, flaws = ingested.monitor.name, ingested.counts.copy()
        for batch in ingested.batches:
            key = batch.key(batch.version)
            flaws += (own := results[batch].quality if batch in results else batch.written[key])
            tables["batches"].append((name, key, json.dumps(own)))
        tables["held"] += [(name, segment, *held) for segment, held in ingested.held.items()]
        if known := ingested.holidays:
            tables["holidays"].append((name, known.span.start, known.span.stop, known.days.tolist()))
        quality += [
            {"monitor": name, "run_id": run.run_id, "issue": issue, "count": n} for issue, n in flaws.items()
        ]
        if ingested.problems:
            con.execute(PROBLEMS, [list(ingested.problems), list(ingested.problems.values()), name])
    insert(con, "quality", quality)
    names = [ingested.monitor.name for ingested in run.ingest_results]
    for table, rows in tables.items():
        con.execute(f"DELETE FROM private.{table} WHERE monitor IN ?", [names])
        if rows:
            con.register("progress", pd.DataFrame(rows)).execute(f"INSERT INTO private.{table} FROM progress")


def _supersede_unwatched(con: duckdb.DuckDBPyConnection, run: Run, names: list[str], new: list[str]) -> None:
    """Supersede the rows of segments that are no longer watched, and the changes that an earlier version found."""
    ((departed,),) = con.execute(DEPARTED, [names]).fetchall()
    for table in OF_SEGMENTS if departed else ():
        supersede(con, table, "(monitor, segment) IN (FROM departed)", run.run_id)
    if new and not run.with_changes:
        supersede(con, "change_points", f"monitor IN ({', '.join(map(literal, new))})", run.run_id)


def _record_monitors(
    con: duckdb.DuckDBPyConnection, run: Run, versions: Mapping[str, int], new: list[str]
) -> None:
    con.execute("UPDATE monitors SET is_current = false WHERE is_current AND monitor IN ?", [new])
    replaced = "DELETE FROM monitors WHERE is_current AND monitor IN ? RETURNING monitor, run_id"
    first_runs, file = dict(con.execute(replaced, [list(versions)]).fetchall()), run.file
    rows = [
        {
            "monitor": (monitor := ingested.monitor).name,
            "version": versions[monitor.name],
            "is_current": True,
            "definition": monitor.definition(),
            "file": file,
            "run_id": first_runs.get(monitor.name, run.run_id),
            "checked_at": run.started_at,
            "clock": ingested.clock,
            "reached": ingested.reached,
            "period_seconds": monitor.calendar.length if monitor.timed else None,
            "stale_after": monitor.stale_after,
        }
        for ingested in run.ingest_results
    ]
    insert(con, "monitors", rows)
