"""Every reading that a monitor has read, as Parquet files that never change.

A row has a segment, a time, a value of each variable, and the run that read it and when. NULL means that the run did
not read that variable, and NaN that it withdrew the reading. Of the rows for one time and variable, those that were
read last count. So a file that is there twice, as after a restore or a crash, does no harm.
"""

import glob
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from flrcore.arrays import Ints
from flrwatch.digests import digest
from flrwatch.schemas.errors import DamagedFileError
from flrwatch.schemas.layout import APPLIED_AFTER_READING, Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.quoting import literal
from flrwatch.store.state import read_bytes

log = logging.getLogger(__name__)
ROW_GROUP = 122_880
FILE_NAME = re.compile(r"[0-9a-f]{16}-(?P<part>\d+)of(?P<parts>\d+)-(?P<checksum>[0-9a-f]{8})\.parquet")
PARQUET = (
    "FORMAT parquet, PARQUET_VERSION v2, COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 1000"
)
# Names are written far quicker from an enumeration than as text. In the file they are text either way.
PARTITIONS = """
CREATE TEMP TYPE {names} AS ENUM (SELECT DISTINCT segment FROM flrwatch_names);
CREATE OR REPLACE TEMP TABLE flrwatch_partitions AS SELECT segment, segment::{names} AS name, part FROM flrwatch_names
"""
WRITE = """
COPY (SELECT name AS segment, {columns}, {part} AS part FROM ({rows}) JOIN flrwatch_partitions USING (segment))
TO {folder} ({options}, PARTITION_BY part, KV_METADATA {{flrwatch_settings: {settings}}})
"""
EXTENT = (
    "SELECT min({first}), max({last}) + 1 FROM parquet_metadata({file}) WHERE path_in_schema = '{column}'"
)


def folder_of(histories: Path, monitor: str) -> Path:
    """Return the folder that holds a history for each way in which the monitor has read its source."""
    return histories / digest(monitor)[:16]


def meaning(layout: Layout) -> str:
    """Return the settings that decide what a stored reading stands for. Its table or file is not one of them."""
    settings = layout.model_dump(mode="json", include=set(Layout.model_fields), exclude_defaults=True)
    for part in (settings, *settings["x"], settings["y"]):
        if query := part.pop("source", {}).get("query"):
            part["query"] = query
        for key in APPLIED_AFTER_READING:
            part.pop(key, None)
    return json.dumps(settings, sort_keys=True)


def partition_of(segments: Iterable[str], partitions: int) -> Ints:
    """Return each segment's partition. Their number is a power of two, so doubling it splits each in two."""
    hashes = b"".join(hashlib.sha256(name.encode()).digest()[:4] for name in segments)
    return np.frombuffer(hashes, "<u4").astype(np.int64) % partitions


def may_hold(file: str, partition: int, partitions: int) -> bool:
    """Say whether a file may hold segments of this partition."""
    found = FILE_NAME.fullmatch(file)
    return bool(found and (int(found["part"]) - partition) % min(int(found["parts"]), partitions) == 0)


def verified(path: Path) -> Path:
    """Return the path if the file has the checksum in its name. An error in reading it is not taken for damage."""
    if not path.exists() or not path.stem.endswith(_checksum(path)):
        raise DamagedFileError(path)
    return path


def undamaged(paths: Iterable[Path], repair: bool = False) -> list[Path]:
    """Return the files that pass their checksums. With `repair`, the others are set aside."""
    good = []
    for path in paths:
        try:
            good.append(verified(path))
        except DamagedFileError:
            log.warning("%s is damaged, so its readings are taken from the source.", path)
            if repair:
                path.rename(path.with_suffix(".damaged"))
    return good


def _checksum(path: Path) -> str:
    return f"{zlib.crc32(read_bytes(path)):08x}"


def sealed(draft: Path, folder: Path, partition: str) -> Path:
    """Move a finished file into a folder, under a name that gives its partition (`3of8`) and its checksum."""
    return draft.replace(folder / f"{uuid.uuid4().hex[:16]}-{partition}-{_checksum(draft)}.parquet")


def sync(path: Path) -> None:
    """Make a file or a folder's listing survive a power cut."""
    if path.is_file() or os.name == "posix":
        descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def listed(paths: Iterable[Path]) -> str:
    """Return a SQL list of these files. DuckDB would take some characters of a folder's name for a pattern."""
    return f"[{', '.join(literal(glob.escape(str(path))) for path in paths)}]"


def scan(paths: Iterable[Path]) -> str:
    return f"read_parquet({listed(paths)}, hive_partitioning = false)"


@dataclass(frozen=True)
class HistoryQueries:
    """SQL for the files of a history that was read with these settings."""

    layout: Layout
    folder: Path

    @property
    def values(self) -> list[str]:
        """The columns of the variables in queries: `v0` onwards."""
        return [f"v{n}" for n in range(len(self.layout.variables))]

    @property
    def _stored_values(self) -> list[str]:
        return [*(f"x{n + 1}" for n in range(len(self.layout.x))), "y"]

    def rows(self, paths: Sequence[Path]) -> str:
        """Return SQL for all the rows of these files, by period and position. Later ones have a higher `rank`."""
        values = ", ".join(f"{a} AS {b}" for a, b in zip(self._stored_values, self.values, strict=True))
        place = "curve AS period, position, curve_key"
        if self.layout.timed:
            place = "{} AS period, {} AS position".format(*self.layout.calendar.place_sql("epoch_us(time)"))
        rank = "(epoch_ms(read_at) << 20) + file_index::BIGINT"
        return f"SELECT segment, {place}, {values}, read_at, run_id, {rank} AS rank FROM {scan(paths)}"

    def without_nan(self, rows: str) -> str:
        """Return SQL for these rows, with NULL in place of NaN."""
        values = ", ".join(f"nullif({v}, 'nan') AS {v}" for v in self.values)
        return f"SELECT * REPLACE ({values}) FROM ({rows})"

    def latest(self, rows: str) -> str:
        """Return SQL for these rows, with NULL in place of each value that a later row replaced."""
        values = ", ".join(
            f"CASE WHEN rank = max(CASE WHEN {v} IS NOT NULL THEN rank END) OVER same_time THEN {v} END AS {v}"
            for v in self.values
        )
        window = "WINDOW same_time AS (PARTITION BY segment, period, position)"
        return f"SELECT * REPLACE ({values}) FROM ({rows}) {window}"


@dataclass(frozen=True)
class History(HistoryQueries):
    """New files are made in `staging` and count from then on, but only `commit` keeps them beyond the run."""

    staging: Path
    con: duckdb.DuckDBPyConnection

    @classmethod
    def of(
        cls, con: duckdb.DuckDBPyConnection, histories: Path, scratch: Path, monitor: Monitor
    ) -> "History":
        name = f"{digest(meaning(monitor))[:16]}-{len(monitor.variables)}"
        return cls(monitor, folder_of(histories, monitor.name) / name, scratch / uuid.uuid4().hex, con)

    def files(self) -> dict[str, Path]:
        """Return the path of each file, by its name."""
        paths = sorted(
            path for folder in (self.folder, self.staging) if folder.exists() for path in folder.iterdir()
        )
        return {path.name: path for path in paths if FILE_NAME.fullmatch(path.name)}

    def periods_in(self, path: Path) -> range:
        """Return the periods from a file's first to its last."""
        first, last = (
            self.layout.calendar.place_sql(f"epoch_us({end}::TIMESTAMP)")[0]
            if self.layout.timed
            else f"{end}::BIGINT"
            for end in ("stats_min_value", "stats_max_value")
        )
        column = "time" if self.layout.timed else "curve"
        query = EXTENT.format(first=first, last=last, file=listed([path]), column=column)
        return range(*self.con.execute(query).fetchall()[0])

    def write(
        self, rows: str, segments: Sequence[str], partitions: int = 1, recent: range = range(0)
    ) -> list[Path]:
        """Write rows that have the columns of `rows()`, in a file for each partition of these segments.

        Each of the `recent` periods gets a file of its own, so that the next days' runs need not open large ones.
        """
        values = (f"{b} AS {a}" for a, b in zip(self._stored_values, self.values, strict=True))
        place = "period AS curve, position, curve_key"
        if self.layout.timed:
            length, offset = self.layout.calendar.length * 10**6, self.layout.calendar.offset * 10**6
            place = f"make_timestamp(period * {length} + {offset} + (position * 1e6)::BIGINT) AS time"
        con, drafts, names = self.con, self.staging / "drafts", f"flrwatch_{uuid.uuid4().hex}"
        self.staging.mkdir(parents=True, exist_ok=True)
        table = {"segment": np.array(segments, object), "part": partition_of(segments, partitions)}
        con.register("flrwatch_names", table)
        con.execute(PARTITIONS.format(names=names))
        # A partition must not be spread over several files, of which only one would count.
        con.execute(f"SET partitioned_write_max_open_files = {partitions + len(recent)}")
        con.execute(f"SET partitioned_write_flush_threshold = {ROW_GROUP}")  # Fresh memory is slow.
        own = f"least(period - {recent.stop}, -1)"
        con.execute(
            WRITE.format(
                columns=", ".join([place, *values, "read_at", "run_id"]),
                part=f"IF(period < {recent.start}, part, {own})" if recent and partitions > 1 else "part",
                rows=rows,
                folder=literal(drafts),
                options=PARQUET,
                settings=literal(meaning(self.layout)),
            )
        )
        parts = {path: int(path.parent.name.removeprefix("part=")) for path in drafts.glob("*/*.parquet")}
        written = [
            sealed(path, self.staging, f"{n}of{partitions}" if n >= 0 else "0of1")
            for path, n in parts.items()
        ]
        shutil.rmtree(drafts, ignore_errors=True)
        return written

    def commit(self) -> None:
        """Move the new files into the folder, once they are safely on disk."""
        if new := [path for path in self.files().values() if path.parent == self.staging]:
            self.folder.mkdir(parents=True, exist_ok=True)
            for path in new:
                sync(path)
            for path in new:
                path.replace(self.folder / path.name)
            for folder in (self.folder, *self.folder.parents[:3]):
                sync(folder)
