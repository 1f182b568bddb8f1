"""One text file or sheet as a table of text. A type guessed from the first rows would corrupt later ones."""

import csv
import glob
import gzip
import io
import json
import zlib
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.limits import MAX_COLUMNS, MAX_TEXT_BYTES
from flrwatch.schemas.quoting import literal
from flrwatch.sources.dialect import Dialect, find_dialect, split_tables
from flrwatch.sources.table import choices, folded, match, select_list, too_many

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
# Single-byte code pages cannot be told apart reliably, and a guess that changed would rename segments.
ENCODINGS = ["utf-8", "windows-1252"]
EMPTY_ROWS = "empty rows"
LONG_ROWS = "rows with too many fields or a stray quote, left out"
READ_CSV = """
DROP TABLE IF EXISTS temp.reject_errors;
DROP TABLE IF EXISTS temp.reject_scans;
CREATE OR REPLACE TEMP TABLE {rows} AS FROM read_csv(
    $path, columns = $columns, delim = $separator, quote = '"', escape = '"', new_line = '\\n',
    header = false, auto_detect = false, hive_partitioning = false, nullstr = chr(1), null_padding = true,
    store_rejects = true, parallel = $parallel
)
"""
REJECTS = "SELECT (SELECT count(*) FROM {rows}), count(DISTINCT line), min(csv_line) FROM temp.reject_errors"
BREAKS = "SELECT coalesce(sum(len(string_split(concat(*COLUMNS(*)), chr(10))) - 1), 0) FROM {rows}"


def load(
    con: duckdb.DuckDBPyConnection, path: Path, source: Source, labels: dict[str, str], into: Path
) -> None:
    """Write the rows `into` a Parquet file, with a column for each of the `labels` that they lack.

    What parsing found out about the file is stored as JSON in the Parquet file's metadata.
    """

    def save(select: str, **facts: object) -> None:
        metadata = f"KV_METADATA {{facts: {literal(json.dumps(facts))}}}"
        con.execute(f"COPY ({select}) TO {literal(into)} (FORMAT parquet, {metadata})")

    if is_workbook := path.suffix.lower() in WORKBOOKS:
        text, kind = _sheet_as_text(path, source.sheet)
        source = source.model_copy(update={"separator": ","})
    else:
        text, kind = _decoded(path, source.encoding)
    if not text or text.isspace():
        return save("SELECT 0", headers=[], marks=[], both_marks=False, counts={"empty files": 1}, notes=[])
    dialect = find_dialect(text, source, path.name)
    if len(dialect.names) > MAX_COLUMNS:
        raise SourceError(f"{path.name} has over {MAX_COLUMNS:,} columns; store one reading per row")
    tables, counts, selects = split_tables(text, dialect), Counter[str](), {}
    for number, (names, body) in enumerate(tables.items()):
        rows = f"flrwatch_rows_{number}"
        counts += _read_rows(con, path.name, body, dialect, len(names), rows, into)
        selects[rows] = f"SELECT {select_list({name: f'c{n}' for n, name in enumerate(names)})} FROM {rows}"
    known = {folded(name) for names in tables for name in names}
    added = {name: literal(label) for name, label in labels.items() if name not in known}
    between = "" if is_workbook else f", separator {dialect.separator!r}"
    header = f"header in row {dialect.header_row}" if dialect.header_row else "no header"
    several = [f"it holds {len(tables)} tables, whose columns are matched by name"] * (len(tables) > 1)
    save(
        f"SELECT *, {select_list(added)} FROM ({' UNION ALL BY NAME '.join(selects.values())})",
        headers=[*tables, list(added)],
        added=list(added),
        marks=sorted(dialect.marks),
        both_marks=len(dialect.marks) > 1 and dialect.separator == ",",
        counts=counts,
        notes=[f"read as {kind}{between}, {header}", *several],
    )
    con.execute("".join(f"DROP TABLE {rows};" for rows in selects))


def _read_rows(
    con: duckdb.DuckDBPyConnection,
    file: str,
    body: str,
    dialect: Dialect,
    width: int,
    rows: str,
    scratch: Path,
) -> Counter[str]:
    """Put the lines of `body` in the table `rows`, with spare columns beyond `width`, and account for every line."""
    body, counts = body.lstrip("\n"), Counter[str]()
    while "\n\n" in body:
        counts[EMPTY_ROWS] += body.count("\n\n")
        body = body.replace("\n\n", "\n")
    lines = body.count("\n") + (body[-1:] not in "\n")
    scratch.write_bytes(body.encode())
    columns = {f"c{n}": "VARCHAR" for n in range(width + dialect.unnamed + 1)}
    options = {"columns": columns, "separator": dialect.separator, "parallel": '"' not in body}
    con.execute(READ_CSV.format(rows=rows), {"path": glob.escape(str(scratch)), **options})
    scratch.unlink()
    ((read, rejected, example),) = con.execute(REJECTS.format(rows=rows)).fetchall()
    if read + rejected < lines:
        ((breaks,),) = con.execute(BREAKS.format(rows=rows)).fetchall()
        counts["line breaks inside quoted fields"] = breaks
        if read + rejected + breaks < lines:
            raise SourceError(f'{file} has a quote (") that is never closed; close or remove it')
    spare = ", ".join(list(columns)[width:])
    overflowing = con.execute(f"DELETE FROM {rows} WHERE trim(concat({spare})) <> '' RETURNING *").fetchall()
    counts[LONG_ROWS] = rejected + len(overflowing)
    if too_many(counts[LONG_ROWS], lines):
        example = example or dialect.separator.join(filter(None, overflowing[0]))
        raise SourceError(
            f"{counts[LONG_ROWS]:,} rows of {file} do not have the header's {width} fields, "
            f"such as `{example[:200]}`; quote fields that hold the separator, or set `separator`"
        )
    return counts


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return a file's text, and a description of how it was decoded."""
    from bs4.dammit import UnicodeDammit

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1) if path.stat().st_size <= MAX_TEXT_BYTES else None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"cannot read {path}: {error}") from None
    if content is None or len(content) > MAX_TEXT_BYTES:
        raise SourceError(f"{path.name} is over {MAX_TEXT_BYTES:,} bytes; split it, or convert it to Parquet")
    if not content:  # UnicodeDammit would log that it cannot decode it.
        return "", "no text"
    wanted = [encoding] if encoding else ENCODINGS
    found = UnicodeDammit(content, user_encodings=wanted)
    known = found.original_encoding in (*wanted, found.detector.sniffed_encoding)
    if found.detector.markup and (found.contains_replacement_characters or not known):
        raise SourceError(
            f"{path.name} is not text in {' or '.join(wanted)}; save it as UTF-8, or set `encoding`"
        )
    text = found.unicode_markup or ""
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"), f"{found.original_encoding} text"


def _sheet_as_text(path: Path, wanted: str | None) -> tuple[str, str]:
    """Return a workbook's sheet as CSV text, and a description of which sheet it is."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            if wanted is not None:
                if (name := match(wanted, book.sheet_names)) is None:
                    raise SourceError(
                        f"{path.name} has no sheet `{wanted}`; {choices(wanted, book.sheet_names)}"
                    )
                names = [name]
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names
            )
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        raise SourceError(f"cannot read the workbook {path.name}: {error}; save it again") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return text.getvalue().replace("\r", " "), f"sheet `{sheet.name}`"


def _spelt(cell: object) -> object:
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from looking like a thousand.
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text
    if isinstance(cell, datetime):
        # Filling a column of times downwards leaves midnight a few milliseconds short.
        return (cell + timedelta(milliseconds=50)).isoformat(" ", "milliseconds")[:-2]
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell
