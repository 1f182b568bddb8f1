"""Put a run's results in the store, in one transaction, and publish them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import duckdb

from flrwatch.schemas.project import Project
from flrwatch.schemas.quoting import listed
from flrwatch.store.cache import Columns
from flrwatch.store.database import transaction
from flrwatch.store.history import retire, synchronise
from flrwatch.store.versions import Stored, current_versions
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.alerts import raise_alerts
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.ingest import Intake
from flrwatch.tasks.rows import change_rows, insert, quality_counts, result_rows, stamped, validated
from flrwatch.tasks.run import Run, utc_now

PER_SEGMENT = ("decisions", "distances", "incidents", "explanations", "excluded_curves", "segments")
ROWS_AT_ONCE = 500_000
EXPLANATION_ROWS = 100


def write(workspace: Workspace, project: Project, run: Run) -> None:
    """Store the results and the alerts that they raise."""
    with transaction(workspace) as con:
        stored = current_versions(con)
        versions = {intake.monitor.name: _version(intake, stored) for intake in run.intakes}
        new = {
            name
            for name, version in versions.items()
            if name not in stored or stored[name].version != version
        }
        held = {name: frozenset() if name in new else stored[name].written for name in versions}
        changed = [intake for intake in run.intakes if _keys(intake) != held[intake.monitor.name]]
        batches = [b for i in changed for b in i.batches if b.explanations.key not in held[i.monitor.name]]
        run.windows_computed = sum(
            _write_group(con, group, versions, run.run_id) for group in _groups(batches)
        )
        if changed:
            _forget_departed(con, changed, new, run.run_id)
        if run.with_changes:
            _write_changes(con, run, versions)
        _keep_books(con, run, versions, new, check=bool(changed))
        if run.official:
            run.alerts = raise_alerts(con, project, run)


def _version(intake: Intake, stored: Mapping[str, Stored]) -> int:
    before = stored.get(intake.monitor.name)
    return 1 if before is None else before.version + (before.definition != intake.monitor.definition())


def _keys(intake: Intake) -> set[str]:
    return {batch.explanations.key for batch in intake.batches}


def _groups(batches: Sequence[Batch]) -> Iterator[dict[str, list[Columns]]]:
    """Rows of as many batches as fit in memory, since each statement has a fixed cost."""
    group: dict[str, list[Columns]] = defaultdict(list)
    size = 0
    for batch in batches:
        for table, rows in result_rows(batch).items():
            group[table].append(rows)
            size += len(rows["monitor"]) * (EXPLANATION_ROWS if table == "explanations" else 1)
        if size > ROWS_AT_ONCE or batch is batches[-1]:
            yield group
            group, size = defaultdict(list), 0


def _write_group(
    con: duckdb.DuckDBPyConnection,
    group: Mapping[str, list[Columns]],
    versions: Mapping[str, int],
    run_id: str,
) -> int:
    frames = {table: validated(table, stamped(parts, versions, run_id)) for table, parts in group.items()}
    con.register("scope", frames["segments"][["monitor", "segment"]])
    return {table: synchronise(con, table, frame, run_id) for table, frame in frames.items()}["decisions"]


def _write_changes(con: duckdb.DuckDBPyConnection, run: Run, versions: Mapping[str, int]) -> None:
    con.unregister("scope")
    if parts := [change_rows(batch) for intake in run.intakes for batch in intake.batches]:
        con.execute(f"CREATE OR REPLACE TEMP VIEW scope AS FROM segments WHERE monitor IN {listed(versions)}")
        synchronise(
            con, "change_points", validated("change_points", stamped(parts, versions, run.run_id)), run.run_id
        )


def _forget_departed(
    con: duckdb.DuckDBPyConnection, changed: Sequence[Intake], new: set[str], run_id: str
) -> None:
    """Retire segments that the source no longer has, and record which batches the tables now hold."""
    import pandas as pd

    names = listed([intake.monitor.name for intake in changed])
    present = [(i.monitor.name, name) for i in changed for batch in i.batches for name in batch.census.names]
    con.register("present", pd.DataFrame(present, columns=["monitor", "segment"], dtype="str"))
    ((departed,),) = con.execute(
        "CREATE OR REPLACE TEMP TABLE departed AS SELECT monitor, segment FROM segments "
        f"ANTI JOIN present USING (monitor, segment) WHERE monitor IN {names}"
    ).fetchall()
    for table in (*PER_SEGMENT, "change_points") if departed else ():
        retire(con, table, "(monitor, segment) IN (FROM departed)", run_id)
    retire(con, "change_points", f"monitor IN {listed(new)}", run_id)
    con.execute(f"DELETE FROM private.written WHERE monitor IN {names}")
    keys = [{"monitor": intake.monitor.name, "key": key} for intake in changed for key in _keys(intake)]
    insert(con, "private.written", keys)


def _record_run(con: duckdb.DuckDBPyConnection, run: Run, check: bool) -> None:
    row = {
        "run_id": run.run_id,
        "started_at": run.started_at,
        "finished_at": utc_now(),
        "status": "failed" if run.failures else "completed",
        "windows_computed": run.windows_computed,
        "error": "\n".join(f"{name}: {message}" for name, message in run.failures.items()) or None,
    }
    insert(con, "runs", [row], check)


def _keep_books(
    con: duckdb.DuckDBPyConnection,
    run: Run,
    versions: Mapping[str, int],
    new: set[str],
    check: bool,
) -> None:
    makers = dict(con.execute("SELECT monitor, run_id FROM monitors WHERE is_current").fetchall())
    con.execute(f"UPDATE monitors SET is_current = false WHERE is_current AND monitor IN {listed(new)}")
    con.execute(f"DELETE FROM monitors WHERE is_current AND monitor IN {listed(versions)}")
    monitors, quality = [], []
    for intake in run.intakes:
        monitor = intake.monitor
        monitors.append(
            {
                "monitor": monitor.name,
                "version": versions[monitor.name],
                "is_current": True,
                "definition": monitor.definition(),
                "run_id": run.run_id if monitor.name in new else makers[monitor.name],
                "checked_at": run.started_at,
                "clock": intake.clock,
                "period_seconds": monitor.calendar.length if monitor.timed else None,
                "stale_after": monitor.stale_after,
            }
        )
        counts: Counter[str] = sum(map(quality_counts, intake.batches), intake.counts)
        quality += [
            {"monitor": monitor.name, "run_id": run.run_id, "issue": issue, "count": amount}
            for issue, amount in counts.items()
        ]
    insert(con, "monitors", monitors, check)
    insert(con, "quality", quality, check)
    _record_run(con, run, check)
