"""Copying the results to the schema `flrwatch` in Postgres, in one transaction, sending only what changed.

A manifest beside the results holds a checksum for each key of each table, as last sent. The table `_owners` names that
manifest, and is committed with the rows. If it names one that is not there, everything is sent again.
"""

import glob
import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import SourceError, StoreError
from flrwatch.schemas.project import Project
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.connecting import SECONDS_BETWEEN_TRIES, retried, with_secrets
from flrwatch.servers.postgres import SCHEME, Transaction, transaction
from flrwatch.servers.relations import SCHEMA, Relation, create_relations, relations_of
from flrwatch.store.reading import reading
from flrwatch.store.workspace import Workspace

OWNERS = f"{SCHEMA}._owners"
# Publishers take turns. The number is "flrwatch" in ASCII.
LOCK = "SET LOCAL lock_timeout = '120s'", "SELECT pg_advisory_xact_lock(7380399743096480616)"


def publish_results(project: Project) -> None:
    """Bring Postgres up to date with the results file, if the project has `publish`. The workspace must be locked."""
    if project.publish is None:
        return
    try:
        if not SCHEME.match(url := with_secrets(project.publish, "publish")):
            raise SourceError("`publish` must be a URL that begins with postgresql://")
        retried(lambda: _publish(url, Workspace(project.results_path)), list(SECONDS_BETWEEN_TRIES))
    except SourceError as error:
        raise StoreError(str(error)) from None


def _publish(url: str, workspace: Workspace) -> None:
    manifests = workspace.folder / "postgres"
    with reading(workspace.results) as con, transaction(url, "publish", con) as server:
        server.execute(*LOCK)
        relations = relations_of(con)
        created = create_relations(server, relations)
        (new := manifests / uuid.uuid4().hex).mkdir(parents=True)
        with ExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, new)
            monitors, old = _take_ownership(server, workspace.results, new)
            for relation in relations:
                _send(server, relation, monitors, None if relation in created else old, new)
            for relation in created:
                server.execute(
                    f"CREATE INDEX ON {relation.target} ({relation.key})", f"ANALYZE {relation.target}"
                )
            on_failure.pop_all()
        server.server.commit()
    for manifest in manifests.iterdir():
        if manifest != new:
            shutil.rmtree(manifest)


def _take_ownership(server: Transaction, results: Path, new: Path) -> tuple[list[str], Path | None]:
    """Return the monitors whose rows these results replace, and the manifest that describes those rows, if any.

    Rows are ours if a run that these results know published them. They are also ours if the monitor's name and the
    results' path are the same, as after the results were deleted and computed again.
    """
    runs = [run for (run,) in server.local.sql("SELECT run_id FROM runs ORDER BY started_at").fetchall()]
    named = "SELECT monitor FROM monitors UNION SELECT monitor FROM health UNION SELECT monitor FROM alerts"
    names, manifests = {name for (name,) in server.local.sql(named).fetchall()}, dict[str, str]()
    for monitor, path, run, manifest in server.rows(
        f"SELECT monitor, results, run_id, manifest FROM {OWNERS}"
    ):
        if run in runs or (monitor in names and path == str(results)):
            manifests[monitor] = manifest
        elif monitor in names:
            raise SourceError(
                f"{path} already publishes a monitor named `{monitor}` there; rename this one or, if those results "
                f"are no longer used, run there: DELETE FROM {OWNERS} WHERE monitor = {literal(monitor)}"
            )
    monitors = sorted({*names, *manifests})
    server.execute(f"DELETE FROM {OWNERS} WHERE {_among(monitors)}")
    values = f"{literal(results)} AS results, {literal(runs[-1])} AS run_id, '{new.name}' AS manifest"
    server.append(SCHEMA, "_owners", f"SELECT monitor, {values} FROM ({named})")
    known = {*manifests.values()} if names <= manifests.keys() else set()
    return monitors, new.with_name(*known) if len(known) == 1 else None


def _among(monitors: list[str]) -> str:
    # Unlike a plain literal, hexadecimal reads the same whatever the server's `standard_conforming_strings`.
    listed = (f"convert_from(decode('{name.encode().hex()}', 'hex'), 'UTF8')" for name in monitors)
    return f"monitor IN ({', '.join(listed) or 'NULL'})"


def _send(server: Transaction, relation: Relation, monitors: list[str], old: Path | None, new: Path) -> None:
    """Replace the rows of each key whose checksum differs between the manifests."""
    con, key, file = server.local, relation.key, f"{relation.table}.parquet"
    checksum = f"(sum(hash({', '.join(map(identifier, relation.columns))})) & {2**64 - 1})::UBIGINT"
    con.execute(
        f"CREATE OR REPLACE TEMP TABLE present AS SELECT {key}, {checksum} FROM {relation.rows} GROUP BY ALL"
    )
    con.execute(f"COPY present TO {literal(new / file)}")
    if not (old and _load_manifest(con, old / file)):
        con.execute("CREATE OR REPLACE TEMP TABLE sent AS FROM present LIMIT 0")
        if "monitor" in relation.columns:
            server.execute(f"DELETE FROM {relation.target} WHERE {_among(monitors)}")
        else:
            _delete(server, relation, "FROM present")
    elif con.sql("FROM sent LIMIT 1").fetchall():
        con.execute("CREATE OR REPLACE TEMP TABLE outdated AS FROM sent NATURAL ANTI JOIN present")
        _delete(server, relation, "FROM outdated")
    rows = f"{relation.rows} SEMI JOIN (FROM present NATURAL ANTI JOIN sent) USING ({key})"
    server.append(SCHEMA, relation.table, f"SELECT {relation.select()} FROM {rows}")


def _load_manifest(con: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Load a table's earlier checksums as `sent`, unless they are missing, damaged or of another key."""
    try:
        con.execute("CREATE OR REPLACE TEMP TABLE sent AS FROM read_parquet(?)", [glob.escape(str(path))])
    except duckdb.Error:
        return False
    return con.table("sent").columns == con.table("present").columns


def _delete(server: Transaction, relation: Relation, keys: str) -> None:
    if server.local.sql(f"{keys} LIMIT 1").fetchall():
        key, target = relation.key, relation.target
        server.execute(f"CREATE TEMP TABLE outdated AS SELECT {key} FROM {target} LIMIT 0")
        server.append("pg_temp", "outdated", f"SELECT {relation.select(relation.key_columns)} {keys}")
        server.execute(
            "ANALYZE outdated",
            f"DELETE FROM {target} WHERE ({key}) IN (SELECT {key} FROM outdated)",
            "DROP TABLE outdated",
        )
