"""Opening files. Text is loaded as text, because a type guessed from the first rows corrupts later ones."""

import csv
import glob
import gzip
import io
import uuid
import zlib
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.limits import MAX_COLUMNS, MAX_TEXT_BYTES
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dialect import Dialect, find_dialect
from flrwatch.sources.table import Table, bound, choices, folded, match, too_many

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
DATABASES = (".duckdb", ".ddb", ".db")
# Single-byte code pages cannot be told apart reliably, and a guess that changed would rename segments.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
EMPTY_ROWS = "empty rows"
LONG_ROWS = "rows with too many fields or a stray quote, left out"
READ_CSV = """
CREATE TEMP TABLE {name} AS FROM read_csv(
    $path, columns = $columns, delim = $separator, quote = '"', escape = '"', new_line = '\\n',
    header = false, auto_detect = false, hive_partitioning = false, nullstr = chr(1), null_padding = true,
    store_rejects = true, parallel = $parallel
)
"""


def open_files(con: duckdb.DuckDBPyConnection, folder: Path, source: Source, scratch: Path) -> Table:
    paths, label = _paths(folder, str(source.file)), str(source.file)
    if all(path.suffix.lower() in PARQUET for path in paths):
        listed = bound(con, [glob.escape(str(path)) for path in paths])
        return Table(con, f"read_parquet({listed}, union_by_name = true)", label)
    loader = _Loader(con, source, scratch)
    for path in paths:
        loader.add(path)
    if not loader.columns:
        raise SourceError(f"{label} is empty; export it again")
    marks = frozenset(loader.marks)
    return Table(con, loader.name, label, True, source.decimal, marks, +loader.counts, list(loader.notes))


def _paths(folder: Path, pattern: str) -> list[Path]:
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel keeps a file named ~$... beside a workbook that is open.
    paths = sorted(p for name in names if (p := folder / name).is_file() and not p.name.startswith("~$"))
    if not paths:
        raise SourceError(f"no file matches {path}; `file` is a file or a glob, relative to the monitor file")
    return paths


class _Loader:
    """Collects text files and sheets in one table, matching their columns by name."""

    def __init__(self, con: duckdb.DuckDBPyConnection, source: Source, scratch: Path) -> None:
        self.con, self.source, self.scratch = con, source, scratch
        self.name = f"flrwatch_{uuid.uuid4().hex}"
        self.columns: list[str] = []
        self.marks: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.notes: dict[str, None] = {}

    def add(self, path: Path) -> None:
        suffix, source = path.suffix.lower(), self.source
        if suffix in PARQUET + DATABASES:
            remedy = (
                "match one kind of file" if suffix in PARQUET else "name it as `database`, and give `table`"
            )
            raise SourceError(f"{path.name} is not a text file; {remedy}")
        if suffix in WORKBOOKS:
            text, kind = _sheet_as_text(path, source.sheet)
            source = source.model_copy(update={"separator": ","})
        else:
            text, kind = _decoded(path, source.encoding)
        if not text or text.isspace():
            self.counts["empty files"] += 1
            return
        dialect = find_dialect(text, source, path.name)
        if len(dialect.names) > MAX_COLUMNS:
            raise SourceError(f"{path.name} has over {MAX_COLUMNS:,} columns; store one reading per row")
        between = "" if suffix in WORKBOOKS else f", separator {dialect.separator!r}"
        self.notes[f"read as {kind}{between}, header in row {dialect.header_row}"] = None
        self.marks |= dialect.marks
        self._append(path, dialect, self._load(path, text, dialect))

    def _load(self, path: Path, text: str, dialect: Dialect) -> str:
        """Put the rows in a table with spare columns, and account for every line."""
        body = "".join(text.split("\n", dialect.lines_above)[dialect.lines_above :]).lstrip("\n")
        while "\n\n" in body:
            self.counts[EMPTY_ROWS] += body.count("\n\n")
            body = body.replace("\n\n", "\n")
        lines, width, part = (
            body.count("\n") + (body[-1:] not in "\n"),
            len(dialect.names),
            f"{self.name}_part",
        )
        copy = self.scratch / f"{part}.csv"
        copy.write_bytes(body.encode())
        self.con.execute("DROP TABLE IF EXISTS temp.reject_errors; DROP TABLE IF EXISTS temp.reject_scans")
        self.con.execute(
            READ_CSV.format(name=part),
            {
                "path": glob.escape(str(copy)),
                "columns": {f"c{n}": "VARCHAR" for n in range(dialect.width + 1)},
                "separator": dialect.separator,
                "parallel": '"' not in body,
            },
        )
        copy.unlink()
        cells = "concat(*COLUMNS(*))"
        ((rows, rejected, example),) = self.con.execute(
            f"SELECT (SELECT count(*) FROM {part}), count(DISTINCT line), min(csv_line) FROM temp.reject_errors"
        ).fetchall()
        if rows + rejected < lines:
            ((breaks,),) = self.con.execute(
                f"SELECT sum(len(string_split({cells}, chr(10))) - 1) FROM {part}"
            ).fetchall()
            self.counts["line breaks inside quoted fields"] += int(breaks or 0)
            if rows + rejected + (breaks or 0) < lines:
                raise SourceError(f'{path.name} has a quote (") that is never closed; close or remove it')
        spare = ", ".join(f"c{n}" for n in range(width, dialect.width + 1))
        overflowing = self.con.execute(
            f"DELETE FROM {part} WHERE trim(concat({spare})) <> '' RETURNING *"
        ).fetchall()
        if too_many(rejected + len(overflowing), lines):
            example = example or dialect.separator.join(filter(None, overflowing[0]))
            raise SourceError(
                f"{rejected + len(overflowing):,} rows of {path.name} do not have the header's {width} fields, "
                f"such as `{example[:200]}`; quote fields that hold the separator, or set `separator`"
            )
        self.counts[LONG_ROWS] += rejected + len(overflowing)
        return part

    def _append(self, path: Path, dialect: Dialect, part: str) -> None:
        values = {name: f"c{n}" for n, name in enumerate(dialect.names)}
        if "filename" not in map(folded, values):
            values["filename"] = bound(self.con, path.name.partition(".")[0])
        if not self.columns:
            self.columns = list(values)
            select = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
            self.con.execute(f"CREATE TEMP TABLE {self.name} AS SELECT {select} FROM {part}")
        else:
            known = {name: match(name, self.columns) for name in values}
            for name in (name for name in values if known[name] is None):
                self.notes[f"only some files have the column `{name}`"] = None
                self.columns.append(name)
                self.con.execute(f"ALTER TABLE {self.name} ADD COLUMN {identifier(name)} VARCHAR")
            select = ", ".join(
                f"{value} AS {identifier(known[name] or name)}" for name, value in values.items()
            )
            self.con.execute(f"INSERT INTO {self.name} BY NAME SELECT {select} FROM {part}")
        self.con.execute(f"DROP TABLE {part}")


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    import charset_normalizer

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = (
                b"" if (large := path.stat().st_size > MAX_TEXT_BYTES) else file.read(MAX_TEXT_BYTES + 1)
            )
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"cannot read {path}: {error}") from None
    if large or len(content) > MAX_TEXT_BYTES:
        raise SourceError(f"{path.name} is over {MAX_TEXT_BYTES:,} bytes; split it, or convert it to Parquet")
    found = charset_normalizer.from_bytes(content, cp_isolation=[encoding] if encoding else ENCODINGS).best()
    if found is None:
        raise SourceError(f"{path.name} is not text in a known encoding; save it as UTF-8, or set `encoding`")
    return str(found).replace("\r\n", "\n").replace("\r", "\n").replace("\0", ""), f"{found.encoding} text"


def _sheet_as_text(path: Path, wanted: str | None) -> tuple[str, str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if wanted is not None and match(wanted, book.sheet_names) is None:
                raise SourceError(f"{path.name} has no sheet `{wanted}`; {choices(wanted, book.sheet_names)}")
            names = book.sheet_names if wanted is None else [str(match(wanted, book.sheet_names))]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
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
