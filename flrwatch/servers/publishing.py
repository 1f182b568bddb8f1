"""Copying the results to the schema `flrwatch` in Postgres, in one transaction, sending only what changed.

A manifest beside the results holds a checksum for each key of each table, as last sent. The table `_owners` names that
manifest, and is committed with the rows. If it names one that is not there, everything is sent again.
"""

import glob
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import SourceError, StoreError
from flrwatch.schemas.project import Project
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.connecting import SECONDS_BETWEEN_TRIES, retried, with_secrets
from flrwatch.servers.postgres import SCHEME, Transaction, transaction
from flrwatch.servers.relations import OWNERS, SCHEMA, Relation, create_relations, create_schema, relations_of
from flrwatch.store.reading import reading
from flrwatch.store.workspace import Workspace

# Publishers take turns. The number is "flrwatch" in ASCII.
LOCK = "SET LOCAL lock_timeout = '120s'", "SELECT pg_advisory_xact_lock(7380399743096480616)"
_MONITORS = "SELECT monitor FROM monitors UNION SELECT monitor FROM health UNION SELECT monitor FROM alerts"


def publish_results(project: Project) -> None:
    """Bring Postgres up to date with the results file, if the project has `publish`. The workspace must be locked."""
    _with_server(project, lambda url: _publish(url, Workspace(project.results_path)))


def try_publishing(project: Project) -> None:
    """Raise the error that publishing would meet in connecting or in taking its monitors' rows. Nothing is changed."""

    def attempt(url: str) -> None:
        results, names = project.results_path, {monitor.name for monitor in project.monitors}
        with (
            reading(results) if results.exists() else duckdb.connect() as con,
            transaction(url, "publish", con) as server,
        ):
            _disown(server, results, names, _runs(con) if results.exists() else [])

    _with_server(project, attempt)


def _with_server(project: Project, attempt: Callable[[str], None]) -> None:
    try:
        if project.publish is not None:
            if not SCHEME.match(url := with_secrets(project.publish, "publish")):
                raise SourceError("`publish` must be a URL that begins with postgresql://")
            retried(lambda: attempt(url), list(SECONDS_BETWEEN_TRIES))
    except SourceError as error:
        raise StoreError(str(error)) from None


def _publish(url: str, workspace: Workspace) -> None:
    results, new = workspace.results, workspace.folder / "postgres" / uuid.uuid4().hex
    with reading(results) as con, transaction(url, "publish", con) as server:
        names, runs = {name for (name,) in con.sql(_MONITORS).fetchall()}, _runs(con)
        manifests = _disown(server, results, names, runs)
        owner = f"{literal(results)} AS results, {literal(runs[-1])} AS run_id, '{new.name}' AS manifest"
        server.append(SCHEMA, "_owners", f"SELECT monitor, {owner} FROM ({_MONITORS})")
        known = {*manifests.values()} if names <= manifests.keys() else set()
        old = new.with_name(*known) if len(known) == 1 else None
        _keep_only(old, new.parent)
        new.mkdir(parents=True)
        relations = relations_of(con)
        created = create_relations(server, relations)
        for relation in relations:
            _send(server, relation, {*names, *manifests}, None if relation in created else old, new)
        for relation in created:
            target = f"{SCHEMA}.{relation.table}"
            server.execute(f"CREATE INDEX ON {target} ({', '.join(relation.key)})", f"ANALYZE {target}")
        server.server.commit()
    _keep_only(new, new.parent)


def _keep_only(manifest: Path | None, folder: Path) -> None:
    """Delete the other manifests: those of failed tries, and earlier ones, which may name a forgotten segment."""
    for other in {*folder.glob("*")} - {manifest}:
        shutil.rmtree(other)


def _runs(con: duckdb.DuckDBPyConnection) -> list[str]:
    return [run for (run,) in con.sql("SELECT run_id FROM runs ORDER BY started_at").fetchall()]


def _disown(server: Transaction, results: Path, names: set[str], runs: list[str]) -> dict[str, str]:
    """Remove from the table of owners the monitors that these results published, and return each one's manifest.

    Rows are ours if a run that these results know published them. They are also ours if the monitor's name and the
    results' path are the same, as after the results were deleted and computed again.
    """
    server.execute(*LOCK)
    create_schema(server)
    manifests = {}
    for monitor, path, run, manifest in server.rows(f"SELECT * FROM {OWNERS}"):
        if run in runs or (monitor in names and path == str(results)):
            manifests[monitor] = manifest
        elif monitor in names:
            raise SourceError(
                f"{path} already publishes a monitor named `{monitor}` there; rename this one or, if those results "
                f"are no longer used, run there: DELETE FROM {OWNERS} WHERE monitor = {literal(monitor)}"
            )
    server.execute(f"DELETE FROM {OWNERS} WHERE {_among({*manifests})}")
    return manifests


def _among(monitors: set[str]) -> str:
    # Unlike a plain literal, hexadecimal reads the same whatever the server's `standard_conforming_strings`.
    listed = (f"convert_from(decode('{name.encode().hex()}', 'hex'), 'UTF8')" for name in monitors)
    return f"monitor IN ({', '.join(listed) or 'NULL'})"


def _send(server: Transaction, relation: Relation, monitors: set[str], old: Path | None, new: Path) -> None:
    """Replace the rows of each key whose checksum differs between the manifests."""
    con, table, key = server.local, relation.table, ", ".join(relation.key)
    checksum = f"(sum(hash({', '.join(map(identifier, relation.columns))})) & {2**64 - 1})::UBIGINT"
    con.execute(f"CREATE OR REPLACE TEMP TABLE present AS SELECT {key}, {checksum} FROM {table} GROUP BY ALL")
    con.execute(f"COPY present TO {literal(new / table)} (FORMAT parquet)")
    outdated = "sent NATURAL ANTI JOIN present"
    if not (old and _load_manifest(con, old / table)):
        con.execute("CREATE OR REPLACE TEMP TABLE sent AS FROM present LIMIT 0")
        if "monitor" in relation.columns:
            server.execute(f"DELETE FROM {SCHEMA}.{table} WHERE {_among(monitors)}")
        else:
            outdated = "present"
    if con.sql(f"FROM {outdated} LIMIT 1").fetchall():
        server.execute(f"CREATE TEMP TABLE outdated AS SELECT {key} FROM {SCHEMA}.{table} LIMIT 0")
        server.append(None, "outdated", f"SELECT {_listed(relation, relation.key)} FROM {outdated}")
        delete = f"DELETE FROM {SCHEMA}.{table} WHERE ({key}) IN (SELECT {key} FROM outdated)"
        server.execute("ANALYZE outdated", delete, "DROP TABLE outdated")
    changed = f"{table} SEMI JOIN (FROM present NATURAL ANTI JOIN sent) USING ({key})"
    server.append(SCHEMA, table, f"SELECT {_listed(relation, list(relation.columns))} FROM {changed}")


def _listed(relation: Relation, names: list[str]) -> str:
    """Return a select list of these columns. Postgres takes no NUL character in text."""
    text = "replace({0}, chr(0), '') AS {0}".format
    return ", ".join(
        text(identifier(n)) if relation.columns[n] == "VARCHAR" else identifier(n) for n in names
    )


def _load_manifest(con: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Load a table's earlier checksums as `sent`, unless they are missing, damaged or of another key."""
    try:
        con.execute("CREATE OR REPLACE TEMP TABLE sent AS FROM read_parquet(?)", [glob.escape(str(path))])
    except duckdb.Error:
        return False
    return con.table("sent").columns == con.table("present").columns
