"""The files that a source names, as one table whose columns are matched by name."""

import glob
import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import duckdb

from flrwatch.digests import digest
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.quoting import identifier, literals
from flrwatch.sources.loading import load
from flrwatch.sources.table import Table, folded, match, select_list, temporary_name

PARQUET = (".parquet", ".pq")
DATABASES = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")
_NOT_TEXT = dict.fromkeys(PARQUET, "match one kind of file")
_NOT_TEXT |= dict.fromkeys(DATABASES, "name it as `database`, and give `table`")
Labels = dict[Path, dict[str, str]]


def open_files(con: duckdb.DuckDBPyConnection, folder: Path, source: Source, cache: Path) -> Table:
    """Open a source's files as one table. Text is parsed once, and stays in `cache` until its file changes."""
    pattern, view = str(source.file), temporary_name()
    files = {path: _labels(path, pattern) for path in _paths(folder, pattern)}
    if all(path.suffix.lower() in PARQUET for path in files):
        rows, labels = f"read_parquet({_listed(files)}, union_by_name = true)", list(files.values())
        added = sorted({*labels[0]} - {*map(folded, con.sql(f"FROM {rows}").columns)})
        more = {n: f"{literals(own[n] for own in labels)}[file_index::BIGINT + 1]" for n in added}
        con.execute(f"CREATE TEMP VIEW {view} AS SELECT *, {select_list(more)} FROM {rows}")
        return Table(con, view, pattern, uniform=() if glob.has_magic(pattern) else added)

    copies = _parsed(con, files, source, cache / f"parsed-{digest(str(folder), source)}")
    metadata = con.execute(f"SELECT value FROM parquet_kv_metadata({_listed(copies)})").fetchall()
    facts = [json.loads(value) for (value,) in metadata]
    headers = [file["headers"] for file in facts if file["headers"]]
    if not headers:
        raise SourceError(f"{pattern} is empty; export it again")
    columns, notes = _matched(headers)
    filled = _listed([copy for copy, file in zip(copies, facts, strict=True) if file["headers"]])
    differ = any(own != headers[0] for own in headers)
    rows = f"read_parquet({filled}, hive_partitioning = false, union_by_name = {differ})"
    con.execute(f"CREATE TEMP VIEW {view} AS SELECT {select_list(columns)} FROM {rows}")
    return Table(
        con,
        view,
        pattern,
        textual=True,
        decimal=source.decimal,
        marks=frozenset(mark for file in facts for mark in file["marks"]),
        both_marks=any(file["both_marks"] for file in facts),
        counts=sum((Counter(file["counts"]) for file in facts), Counter()),
        notes=[note for file in facts for note in file["notes"]] + notes,
        uniform=() if glob.has_magic(pattern) else facts[0]["added"],
    )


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


def _labels(path: Path, pattern: str) -> dict[str, str]:
    """Return the values of the added columns `filename` and `folder`, which tell devices' files apart."""
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    has_folders = glob.has_magic(str(Path(pattern).parent))
    return {"filename": name, "folder": path.parent.name} if has_folders else {"filename": name}


def _listed(paths: Iterable[Path]) -> str:
    return literals(glob.escape(str(path)) for path in paths)


def _matched(files: list[list[list[str]]]) -> tuple[dict[str, str], list[str]]:
    """Match the names in each file's headers. Return SQL for each column under its first spelling, and notes."""
    spellings, notes = dict[str, dict[str, str]](), []
    for headers in files:
        for header in headers:
            earlier = spellings.copy()
            for name in header:
                known = match(name, earlier)
                spellings.setdefault(known or name, {})[name.lower()] = identifier(name)
                if known is None and headers is not files[0]:
                    notes.append(f"only some files have the column `{name}`")
    return {name: f"coalesce({', '.join(each.values())})" for name, each in spellings.items()}, notes


def _parsed(con: duckdb.DuckDBPyConnection, files: Labels, source: Source, cache: Path) -> list[Path]:
    """Return a Parquet copy of each text file, and delete all other copies in the folder `cache`.

    A copy is named for the text and the code that it comes from, and has its own checksum as its suffix.
    """
    cache.mkdir(parents=True, exist_ok=True)
    sound = {copy.stem: copy for copy in cache.iterdir() if copy.suffix == f".{_checksum(copy)}"}
    copies, code = [], digest(duckdb.__version__, *map(_checksum, sorted(Path(__file__).parent.glob("*.py"))))
    for path, labels in files.items():
        if remedy := _NOT_TEXT.get(path.suffix.lower()):
            raise SourceError(f"{path.name} is not a text file; {remedy}")
        if (name := digest(code, _checksum(path), labels)) not in sound:
            load(con, path, source, labels, draft := cache / name)
            sound[name] = draft.replace(draft.with_suffix(f".{_checksum(draft)}"))
        copies.append(sound[name])
    for copy in {*cache.iterdir()} - {*copies}:
        copy.unlink()
    return copies


def _checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
