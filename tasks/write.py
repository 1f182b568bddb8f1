"""Put a run's results in the store, in one transaction, and publish them."""

import shutil
from collections.abc import Iterable, Mapping, Sequence

import duckdb

from flrwatch.digests import digest
from flrwatch.pipeline.alerting.books import record_run
from flrwatch.pipeline.alerting.endings import Endings
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.ingesting.intake import Intake
from flrwatch.pipeline.rows import Value
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.steps import Kept
from flrwatch.pipeline.values.explanations import Changes
from flrwatch.pipeline.writing import segment_names, write_rows
from flrwatch.schemas.tables import OF_SEGMENTS
from flrwatch.store.cache import prune
from flrwatch.store.database import transaction
from flrwatch.store.tables import insert, supersede
from flrwatch.store.versions import Stored, current_versions

CHANGES_FOUND = "SELECT count(*) FROM change_points WHERE monitor IN ?"
DEPARTED = """
CREATE OR REPLACE TEMP TABLE departed AS
SELECT monitor, segment FROM segments ANTI JOIN present USING (monitor, segment) WHERE monitor IN ?
"""


def write(run: Run, values: Sequence[Kept[Value]], changes: Kept[Changes] | None) -> None:
    """Store the results and the alerts that they raise."""
    with transaction(run.workspace) as con:
        stored = current_versions(con)
        versions = {intake.monitor.name: _version(intake, stored) for intake in run.intakes}
        new = [
            name for name, number in versions.items() if name not in stored or stored[name].version != number
        ]
        held = {name: set() if name in new else set(stored[name].written) for name in versions}
        keys = {batch: _key(batch, values) for batch in run.batches}
        changed = [batch for batch, key in keys.items() if key not in held[batch.monitor.name]]
        endings = Endings.lift(con, [intake.monitor for intake in run.intakes], stored)
        run.windows_computed = write_rows(con, changed, values, versions, run.run_id)["decisions"]
        _drop_departed(
            con, run, [i for i in run.intakes if {keys[b] for b in i.batches} != held[i.monitor.name]], new
        )
        if changes:
            write_rows(con, run.batches, [changes], versions, run.run_id)
            ((run.changes_found,),) = con.execute(CHANGES_FOUND, [list(versions)]).fetchall()
        endings.settle(con)
        con.execute("DELETE FROM private.written WHERE monitor IN ?", [list(versions)])
        insert(
            con,
            "private.written",
            [{"monitor": batch.monitor.name, "key": key} for batch, key in keys.items()],
        )
        _record_monitors(con, run, values, versions, new)
        record_run(con, run, endings)
    run.journal.clear()
    for name in run.outdated_histories.keys() & versions:
        shutil.rmtree(run.outdated_histories[name], ignore_errors=True)
    prune(run.workspace.cache, run.project.cache_mb * 2**20)


def _version(intake: Intake, stored: Mapping[str, Stored]) -> int:
    before = stored.get(intake.monitor.name)
    return 1 if before is None else before.version + (before.definition != intake.monitor.definition())


def _key(batch: Batch, values: Iterable[Kept[Value]]) -> str:
    return digest(*(kept.entry(batch).key for kept in values), batch.segments.periods_held)


def _drop_departed(
    con: duckdb.DuckDBPyConnection, run: Run, changed: Sequence[Intake], new: list[str]
) -> None:
    """Supersede the rows of segments that a new version leaves out."""
    if not changed:
        return
    present = [(batch.monitor.name, batch.segments.names) for intake in changed for batch in intake.batches]
    con.register(
        "present", segment_names([*present, *((intake.monitor.name, intake.problems) for intake in changed)])
    )
    ((departed,),) = con.execute(DEPARTED, [[intake.monitor.name for intake in changed]]).fetchall()
    for table in (*OF_SEGMENTS, "private.tallies") if departed else ():
        supersede(con, table, "(monitor, segment) IN (FROM departed)", run.run_id)
    con.execute("CREATE OR REPLACE TEMP TABLE edited AS SELECT unnest(?::VARCHAR[])", [new])
    supersede(con, "change_points", "monitor IN (FROM edited)", run.run_id)


def _record_monitors(
    con: duckdb.DuckDBPyConnection,
    run: Run,
    values: Sequence[Kept[Value]],
    versions: Mapping[str, int],
    new: list[str],
) -> None:
    makers = dict(con.execute("SELECT monitor, run_id FROM monitors WHERE is_current").fetchall())
    con.execute("UPDATE monitors SET is_current = false WHERE is_current AND monitor IN ?", [new])
    con.execute("DELETE FROM monitors WHERE is_current AND monitor IN ?", [list(versions)])
    monitors, quality, file = [], [], run.file
    for intake in run.intakes:
        monitor = intake.monitor
        monitors.append(
            {
                "monitor": monitor.name,
                "version": versions[monitor.name],
                "is_current": True,
                "definition": monitor.definition(),
                "file": file,
                "run_id": run.run_id if monitor.name in new else makers[monitor.name],
                "checked_at": run.started_at,
                "clock": intake.clock,
                "reached": intake.reached,
                "period_seconds": monitor.calendar.length if monitor.timed else None,
                "stale_after": monitor.stale_after,
            }
        )
        quality += [
            {"monitor": monitor.name, "run_id": run.run_id, "issue": issue, "count": amount}
            for issue, amount in intake.quality(values).items()
        ]
        if intake.problems:
            con.execute(
                "UPDATE segments SET problem = why FROM (SELECT unnest(?) AS name, unnest(?) AS why) "
                "WHERE monitor = ? AND segment = name",
                [list(intake.problems), list(intake.problems.values()), monitor.name],
            )
    insert(con, "monitors", monitors)
    insert(con, "quality", quality)
