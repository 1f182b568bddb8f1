"""Removing readings from a monitor's histories on purpose. Nothing else ever does."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from flrwatch.schemas.calendar import Calendar
from flrwatch.schemas.quoting import literal
from flrwatch.store.history import FILE_NAME, PARQUET, listed, scan, sealed, sync, undamaged

SETTINGS = "SELECT decode(value) FROM parquet_kv_metadata({file}) WHERE decode(key) = 'flrwatch_settings'"


class Erasure(NamedTuple):
    """The rows of these segments, periods and run. Whatever is left out means all."""

    segments: Sequence[str]
    periods: range | None
    calendar: Calendar
    run_id: str | None = None

    def condition(self, timed: bool) -> str:
        parts = ["true"]
        if self.segments:
            parts.append(f"segment IN ({', '.join(map(literal, self.segments))})")
        if self.periods is not None:
            start, stop = (
                n * self.calendar.length + self.calendar.offset
                for n in (self.periods.start, self.periods.stop)
            )
            place = "epoch(time)" if timed else "curve"
            parts.append(f"{place} >= {start} AND {place} < {stop}")
        if self.run_id:
            parts.append(f"run_id = {literal(self.run_id)}")
        return " AND ".join(parts)


def matches(con: duckdb.DuckDBPyConnection, monitor: Path, erasure: Erasure) -> dict[Path, tuple[str, int]]:
    """Return, for each file in a monitor's folder that has such rows, their condition and their number."""
    found = {}
    paths = [path for path in monitor.glob("*/*") if FILE_NAME.fullmatch(path.name)]
    for path in undamaged(paths, repair=True):
        rows = scan([path])
        condition = erasure.condition("time" in con.sql(f"FROM {rows}").columns)
        if count := con.execute(f"SELECT count(*) FROM {rows} WHERE {condition}").fetchall()[0][0]:
            found[path] = condition, count
    return found


def erase(con: duckdb.DuckDBPyConnection, monitor: Path, erasure: Erasure) -> int:
    """Write each file again without those rows, and return their number. After a crash it can simply be repeated."""
    found = matches(con, monitor, erasure)
    # An index holds names. Files that are damaged or of an earlier format cannot be searched for a segment.
    for path in monitor.glob("*/index*" if erasure.run_id or erasure.periods else "*/*"):
        if not FILE_NAME.fullmatch(path.name):
            path.unlink()
    for path, (condition, _) in found.items():
        ((settings,),) = con.execute(SETTINGS.format(file=listed([path]))).fetchall()
        draft = path.with_name("index.partial")
        options = f"{PARQUET}, KV_METADATA {{flrwatch_settings: {literal(settings)}}}"
        query = f"COPY (FROM {scan([path])} WHERE NOT ({condition})) TO {literal(draft)} ({options})"
        if con.execute(query).fetchall() != [(0,)]:
            sync(draft)
            sealed(draft, path.parent, path.name.split("-")[1])
            sync(path.parent)
        path.unlink()
    if not (erasure.segments or erasure.periods or erasure.run_id):
        shutil.rmtree(monitor, ignore_errors=True)
    return sum(count for _, count in found.values())
