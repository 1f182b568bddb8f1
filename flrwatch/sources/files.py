"""The files that a source names, as one table whose columns are matched by name."""

import glob
from collections import Counter
from pathlib import Path

import duckdb

from flrwatch.digests import digest
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.loading import Loaded, load
from flrwatch.sources.parse_cache import ParseCache, file_digest
from flrwatch.sources.table import Table, bound, folded, match, parquet

PARQUET = (".parquet", ".pq")
DATABASES = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")


def open_files(con: duckdb.DuckDBPyConnection, folder: Path, source: Source, cache: Path) -> Table:
    """Open a source's files as one table. Text is parsed once, and stays in `cache` until its file changes."""
    paths, label = _paths(folder, str(source.file)), str(source.file)
    labels = [_labels(path, glob.has_magic(str(Path(label).parent))) for path in paths]
    if all(path.suffix.lower() in PARQUET for path in paths):
        return _parquet_files(con, paths, labels, label)
    for path in paths:
        if (suffix := path.suffix.lower()) in PARQUET + DATABASES:
            remedy = (
                "match one kind of file" if suffix in PARQUET else "name it as `database`, and give `table`"
            )
            raise SourceError(f"{path.name} is not a text file; {remedy}")
    try:
        origins = [digest(file_digest(path), own) for path, own in zip(paths, labels, strict=True)]
    except OSError as error:
        raise SourceError(f"cannot read {error.filename}: {error.strerror}") from None
    parse_cache = ParseCache(cache / f"parsed-{digest(str(folder), source)}", {*origins, digest(origins)})
    parts = [_part(con, parse_cache, source, *file) for file in zip(paths, labels, origins, strict=True)]
    spellings, notes = dict[str, dict[str, str]](), dict[str, None]()
    for _, loaded in parts:
        notes |= dict.fromkeys(loaded["notes"])
        later = bool(spellings)
        for name in loaded["columns"]:
            known = match(name, spellings) if later or name in spellings else None
            spellings.setdefault(known or name, {}).setdefault(name.lower(), identifier(name))
            if later and known is None:
                notes[f"only some files have the column `{name}`"] = None
    if not spellings:
        raise SourceError(f"{label} is empty; export it again")
    filled = [(path, loaded["columns"]) for path, loaded in parts if loaded["columns"]]
    rows = parquet(
        con, [path for path, _ in filled], by_name=any(names != filled[0][1] for _, names in filled)
    )
    select = ", ".join(
        f"coalesce({', '.join(each.values())}) AS {identifier(n)}" for n, each in spellings.items()
    )
    return Table(
        con,
        f"(SELECT {select} FROM {rows})",
        label,
        textual=True,
        decimal=source.decimal,
        marks=frozenset(mark for _, loaded in parts for mark in loaded["marks"]),
        both_marks=any(len(loaded["marks"]) > 1 and loaded["separator"] == "," for _, loaded in parts),
        counts=sum((Counter(loaded["counts"]) for _, loaded in parts), Counter()),
        notes=list(notes),
        uniform=frozenset(() if glob.has_magic(label) else parts[0][1]["added"]),
        parse_cache=(parse_cache, digest(origins)),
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


def _labels(path: Path, with_folder: bool) -> dict[str, str]:
    """Return the values of the added columns `filename` and `folder`, which tell devices' files apart."""
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return {"filename": name} | ({"folder": path.parent.name} if with_folder else {})


def _part(
    con: duckdb.DuckDBPyConnection,
    parse_cache: ParseCache,
    source: Source,
    path: Path,
    labels: dict[str, str],
    origin: str,
) -> tuple[Path, Loaded]:
    learnt = []
    rows = parse_cache.file(origin, "rows", lambda into: learnt.append(load(con, path, source, labels, into)))
    spare = rows.with_name("spare")
    return rows, parse_cache.note(
        origin, "notes", lambda: learnt[0] if learnt else load(con, path, source, labels, spare)
    )


def _parquet_files(
    con: duckdb.DuckDBPyConnection, paths: list[Path], labels: list[dict[str, str]], label: str
) -> Table:
    rows = f"read_parquet({bound(con, [glob.escape(str(path)) for path in paths])}, union_by_name = true)"
    known = [folded(name) for name in con.sql(f"FROM {rows}").columns]
    added = [name for name in labels[0] if name not in known]
    select = "".join(
        f", {bound(con, [own[n] for own in labels])}[file_index::BIGINT + 1] AS {n}" for n in added
    )
    uniform = frozenset(() if glob.has_magic(label) else added)
    return Table(con, f"(SELECT *{select} FROM {rows})", label, uniform=uniform)
