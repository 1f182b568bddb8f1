"""One text file or sheet as a table of text. A type guessed from the first rows would corrupt later ones."""

import glob
from collections import Counter
from pathlib import Path
from typing import TypedDict

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.limits import MAX_COLUMNS
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dialect import Dialect, find_dialect, split_tables
from flrwatch.sources.table import bound, folded, match, save, too_many
from flrwatch.sources.text import decoded, sheet_as_text

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
EMPTY_ROWS = "empty rows"
LONG_ROWS = "rows with too many fields or a stray quote, left out"
READ_CSV = """
DROP TABLE IF EXISTS temp.reject_errors;
DROP TABLE IF EXISTS temp.reject_scans;
CREATE OR REPLACE TEMP TABLE flrwatch_rows AS FROM read_csv(
    $path, columns = $columns, delim = $separator, quote = '"', escape = '"', new_line = '\\n',
    header = false, auto_detect = false, hive_partitioning = false, nullstr = chr(1), null_padding = true,
    store_rejects = true, parallel = $parallel
)
"""
REJECTS = (
    "SELECT (SELECT count(*) FROM flrwatch_rows), count(DISTINCT line), min(csv_line) FROM temp.reject_errors"
)
BREAKS = "SELECT coalesce(sum(len(string_split(concat(*COLUMNS(*)), chr(10))) - 1), 0) FROM flrwatch_rows"


class Loaded(TypedDict):
    """What parsing a file found out about it."""

    columns: list[str]
    added: list[str]
    marks: list[str]
    separator: str
    counts: dict[str, int]
    notes: list[str]


def load(
    con: duckdb.DuckDBPyConnection, path: Path, source: Source, labels: dict[str, str], into: Path
) -> Loaded:
    """Write the rows `into` a Parquet file, with a column for each of the `labels` that they lack."""
    if is_workbook := path.suffix.lower() in WORKBOOKS:
        (text, kind), source = sheet_as_text(path, source.sheet), source.model_copy(update={"separator": ","})
    else:
        text, kind = decoded(path, source.encoding)
    if not text or text.isspace():
        into.touch()
        return Loaded(columns=[], added=[], marks=[], separator="", counts={"empty files": 1}, notes=[])
    dialect = find_dialect(text, source, path.name)
    if len(dialect.names) > MAX_COLUMNS:
        raise SourceError(f"{path.name} has over {MAX_COLUMNS:,} columns; store one reading per row")
    counts, selects, names = Counter[str](), [], dict[str, None]()
    for number, (table, body) in enumerate(split_tables(text, dialect)):
        counts += _read_rows(con, path, body, table, into)
        con.execute(f"DROP TABLE IF EXISTS temp.flrwatch_rows_{number}")
        con.execute(f"ALTER TABLE flrwatch_rows RENAME TO flrwatch_rows_{number}")
        own = [match(name, names) or name for name in table.names] if number else table.names
        cells = ", ".join(f"c{n} AS {identifier(name)}" for n, name in enumerate(own))
        selects.append(f"SELECT {cells} FROM flrwatch_rows_{number}")
        names |= dict.fromkeys(own)
    added = [name for name in labels if name not in map(folded, names)]
    more = "".join(f", {bound(con, labels[name])} AS {name}" for name in added)
    save(con, f"SELECT *{more} FROM ({' UNION ALL BY NAME '.join(selects)})", into)
    con.execute("".join(f"DROP TABLE flrwatch_rows_{number};" for number in range(len(selects))))
    between = "" if is_workbook else f", separator {dialect.separator!r}"
    header = f"header in row {dialect.header_row}" if dialect.header_row else "no header"
    notes = [f"read as {kind}{between}, {header}"]
    notes += [f"it holds {len(selects)} tables, whose columns are matched by name"] * (len(selects) > 1)
    return Loaded(
        columns=[*names, *added],
        added=added,
        marks=sorted(dialect.marks),
        separator=dialect.separator,
        counts=counts,
        notes=notes,
    )


def _read_rows(
    con: duckdb.DuckDBPyConnection, path: Path, body: str, dialect: Dialect, copy: Path
) -> Counter[str]:
    """Put the rows in a table with spare columns, and account for every line."""
    body, counts = body.lstrip("\n"), Counter[str]()
    while "\n\n" in body:
        counts[EMPTY_ROWS] += body.count("\n\n")
        body = body.replace("\n\n", "\n")
    lines, width = body.count("\n") + (body[-1:] not in "\n"), len(dialect.names)
    copy.write_bytes(body.encode())
    columns = {f"c{n}": "VARCHAR" for n in range(dialect.width + 1)}
    options = {"columns": columns, "separator": dialect.separator, "parallel": '"' not in body}
    con.execute(READ_CSV, {"path": glob.escape(str(copy)), **options})
    copy.unlink()
    ((rows, rejected, example),) = con.execute(REJECTS).fetchall()
    if rows + rejected < lines:
        ((breaks,),) = con.execute(BREAKS).fetchall()
        counts["line breaks inside quoted fields"] = breaks
        if rows + rejected + breaks < lines:
            raise SourceError(f'{path.name} has a quote (") that is never closed; close or remove it')
    spare = ", ".join(list(columns)[width:])
    overflowing = con.execute(
        f"DELETE FROM flrwatch_rows WHERE trim(concat({spare})) <> '' RETURNING *"
    ).fetchall()
    counts[LONG_ROWS] = rejected + len(overflowing)
    if too_many(counts[LONG_ROWS], lines):
        example = example or dialect.separator.join(filter(None, overflowing[0]))
        raise SourceError(
            f"{counts[LONG_ROWS]:,} rows of {path.name} do not have the header's {width} fields, "
            f"such as `{example[:200]}`; quote fields that hold the separator, or set `separator`"
        )
    return counts
