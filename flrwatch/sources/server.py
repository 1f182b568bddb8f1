"""A source on a database server. The columns and rows that a monitor needs are copied into a local table."""

import re
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import duckdb

from flrwatch.schemas.calendar import EPOCH
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Source
from flrwatch.schemas.quoting import identifier
from flrwatch.servers.connecting import SECONDS_BETWEEN_TRIES, retried
from flrwatch.servers.fetching import OtherServer, Postgres, Request
from flrwatch.servers.postgres import SCHEME
from flrwatch.sources.dates import number_as_time
from flrwatch.sources.expressions import expression
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, choices, match
from flrwatch.sources.units import unit_columns

DEFAULT_LOOKBACK = 35
ROWS_SAMPLED = 100


class Server:
    """Fetches each part of a source once, however many monitors read it."""

    def __init__(self, con: duckdb.DuckDBPyConnection, url: str, folder: Path, scratch: Path) -> None:
        self._con, self._pauses = con, list(SECONDS_BETWEEN_TRIES)
        self._server = Postgres(url, con) if SCHEME.match(url) else OtherServer(url, con, folder, scratch)
        self._tables: dict[str, dict[str, str]] = {}
        self._fetched: dict[str, list[tuple[Request, Table]]] = {}

    def tables(self, schema: str = "") -> dict[str, str]:
        """Return the server's SQL for each table and view, by the name that a monitor would use."""
        if schema not in self._tables:
            self._tables[schema] = retried(lambda: self._server.tables(schema), self._pauses)
        return self._tables[schema]

    def open(self, source: Source, layout: Layout | None, start: datetime | None) -> Table:
        """Fetch the columns that `layout` reads, or all, and the rows from `start` on, or all."""
        relation, label = self._locate(source)
        header = self._fetch(Request(relation, limit=0), label)
        if layout is None:
            return self._fetch(Request(relation), label)
        names = (*layout.by, *([layout.series.name] if layout.series else ()))
        labels = frozenset(
            name for name, kind in header.types.items() if kind == "DOUBLE" and match(name, names)
        )
        request = Request(relation, _columns_read(header, source, layout), labels)
        clocks = {v.time or layout.time for v in layout.variables if (v.source or layout.source) == source}
        if start and len(clocks) <= 1:
            request = replace(
                request, at_least=self._bound(request, header, min(clocks or {layout.time}), start)
            )
        return self._fetch(request, label, header)

    def _locate(self, source: Source) -> tuple[str, str]:
        """Return the server's SQL for a source, and how messages name it."""
        if source.table is None:
            return f"({str(source.query).strip().rstrip(';')}\n)", "the query"
        known = self.tables(source.table.rpartition(".")[0])
        if (name := match(source.table, known)) is None:
            raise SourceError(f"`database` has no table `{source.table}`; {choices(source.table, known)}")
        return known[name], f"the table `{name}`"

    def _bound(
        self, request: Request, header: Table, time: tuple[str, ...], start: datetime
    ) -> tuple[str, date | int] | None:
        """Return a lower bound on the time column, if that holds timestamps, ISO text or epoch numbers."""
        unzoned = re.sub(r"(?i) at time zone '[^']*'$", "", time[0]).strip('"')
        if (name := match(unzoned, header.types)) is None:
            return None
        if header.types[name].startswith(("TIMESTAMP", "DATE")):
            return name, start.date()
        sample = self._fetch(Request(request.relation, [name], limit=ROWS_SAMPLED), header.label)
        if number := number_in(sample, name):
            with suppress(SourceError):
                microseconds, is_epoch = number_as_time(sample, number, name)
                if is_epoch:
                    ((unit,),) = sample.rows(f"SELECT median({microseconds} / {number}) FROM {sample.sql}")
                    return name, int((start - EPOCH).total_seconds() * 1e6 / unit)
        elif not sample.has(rf"NOT regexp_matches({identifier(name)}::VARCHAR, '^\d\d\d\d-\d\d-\d\d')"):
            return name, start.date()
        return None

    def _fetch(self, request: Request, label: str, header: Table | None = None) -> Table:
        """Return the rows as a local table. The columns of `header` that were not fetched are NULL in it."""
        fetched = self._fetched.setdefault(request.relation, [])
        for earlier, table in fetched:
            if earlier.covers(request):
                return table
        local = f"flrwatch_{uuid.uuid4().hex}"
        retried(lambda: self._server.fetch(request, local), self._pauses)
        if header and request.columns:
            columns = (f"{'' if n in request.columns else 'NULL AS '}{identifier(n)}" for n in header.types)
            local = f"(SELECT {', '.join(columns)} FROM {local})"
        fetched.append((request, Table(self._con, local, label, textual=self._server.textual, decimal=".")))
        return fetched[-1][1]


def _columns_read(header: Table, source: Source, layout: Layout) -> list[str]:
    """List the columns of a source that the layout may refer to, in the source's order."""
    texts = [*layout.time, *layout.by, layout.curve, layout.position, layout.where]
    texts += [layout.series.name, layout.series.value] if layout.series else []
    found: set[str | None] = {*unit_columns(header)}
    for variable in layout.variables:
        if (variable.source or layout.source) == source:
            texts += [variable.value, variable.where, *variable.time]
            if ends := variable.columns or variable.each:
                found.update(header.between(*ends, "columns" if variable.columns else "each"))
    for text in filter(None, texts):
        if name := match(text, header.types):
            found.add(name)
        else:
            with suppress(SourceError):  # Reading the table reports it, with its key.
                found.update(match(name, header.types) for name in expression(header.con, text, "").names)
    return [name for name in header.types if name in found]
