"""Every reading that a monitor has read, kept for when the source no longer has it.

A history is a folder of files of readings, and a ledger that says in which file each cell lies. A cell is one
segment's readings in one period. Replacing the ledger is the one step that changes a history.
"""

import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Ints
from flrwatch.digests import digest
from flrwatch.schemas.errors import DamagedFileError
from flrwatch.schemas.layout import APPLIED_AFTER_READING, Layout
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Arrays, Ids, Words
from flrwatch.store.readings import ChunkWriter, chunk_path, read_chunk, record

log = logging.getLogger(__name__)
# The files are of no use without the ledger, so it is kept twice.
LEDGERS = ("ledger.npz", "ledger-copy.npz")


def cell_keys(segment: Ints, period: Ints | int) -> Ints:
    """One number per cell, which sorts by segment and then by period."""
    return segment * (4 * FAR_PERIOD) + period


@dataclass(frozen=True, eq=False)
class Holdings(Arrays):
    """One row per cell, in the order of segment and period."""

    segment: Ints
    period: Ints
    label: Ids
    """A hash of a numbered curve's name, or 0."""
    readings: Ints
    complete: Bools
    """Whether the cell has a reading of every variable."""
    seen: Ids
    """A hash of the cell as the source last had it."""
    content: Ids
    """Changes whenever the cell does."""
    chunk: Ids
    slot: Ints
    """The cell's number within that file."""

    @cached_property
    def keys(self) -> Ints:
        return cell_keys(self.segment, self.period)

    def places_of(self, cells: "Holdings") -> Ints:
        """The row here of each one's segment and period, or -1."""
        places = np.searchsorted(self.keys, cells.keys)
        found = places < len(self.keys)
        found[found] = self.keys[places[found]] == cells.keys[found]
        return np.where(found, places, -1)


@dataclass(frozen=True, eq=False)
class Ledger(Arrays):
    names: Words
    """The segments, sorted."""
    cells: Holdings

    @cached_property
    def edges(self) -> Ints:
        """Where each segment's cells start, and then their number."""
        return np.searchsorted(self.cells.segment, np.arange(len(self.names) + 1))

    @property
    def chunks(self) -> Ids:
        """The files that it needs."""
        chunk = self.cells.chunk
        return np.unique(np.r_[chunk[:1], chunk[1:][chunk[1:] != chunk[:-1]]])

    def rows_from(self, period: int) -> Ints:
        """For each segment, where its cells from this period on start."""
        return np.searchsorted(self.cells.keys, cell_keys(np.arange(len(self.names)), period))

    @classmethod
    def empty(cls) -> "Ledger":
        ints, ids = np.empty(0, np.int64), np.empty(0, np.uint64)
        return cls(np.empty(0, object), Holdings(ints, ints, ids, ints, ints > 0, ids, ids, ids, ints))


def on_common_names(left: Ledger, right: Ledger) -> tuple[Ledger, Ledger]:
    """Both, with their segments numbered alike."""
    names = np.union1d(left.names, right.names)
    left, right = (
        side
        if len(side.names) == len(names)
        else Ledger(
            names, replace(side.cells, segment=np.searchsorted(names, side.names)[side.cells.segment])
        )
        for side in (left, right)
    )
    return left, right


def folder_of(histories: Path, monitor: str) -> Path:
    """Holds a history for each layout that the monitor has had."""
    return histories / digest(monitor)[:16]


def meaning(layout: Layout) -> str:
    """The settings that decide what a stored reading stands for. Which table or file it came from is not one."""
    settings = layout.model_dump(mode="json", include=set(Layout.model_fields), exclude_defaults=True)
    for part in (settings, *settings["x"], settings["y"]):
        if query := part.pop("source", {}).get("query"):
            part["query"] = query
        for key in APPLIED_AFTER_READING:
            part.pop(key, None)
    return json.dumps(settings, sort_keys=True)


@dataclass(frozen=True)
class History:
    """New files are made in `scratch`, and stay there unless `commit` takes them in."""

    folder: Path
    scratch: Path
    variables: int

    @classmethod
    def of(cls, histories: Path, scratch: Path, monitor: Monitor) -> "History":
        name = f"{digest(meaning(monitor))[:16]}-{len(monitor.variables)}"
        return cls.at(folder_of(histories, monitor.name) / name, scratch)

    @classmethod
    def at(cls, folder: Path, scratch: Path) -> "History":
        return cls(folder, scratch, int(folder.name.rpartition("-")[2]))

    def ledger(self) -> Ledger:
        for path in (self.folder / name for name in LEDGERS):
            try:
                opened = Ledger.open(path)
                return Ledger(opened.names, Holdings(**opened.cells.fields()))
            except DamagedFileError:
                continue
        return Ledger.empty()

    def load(self, chunks: Ids, slots: Ints) -> NDArray[Any]:
        """The records of these cells, which are numbered from 0 in the order given."""
        parts = []
        for chunk in np.unique(chunks):
            rows, wanted = read_chunk(self._path(int(chunk)), self.variables), np.flatnonzero(chunks == chunk)
            numbers = np.full(max(rows["cell"].max(initial=0), slots[wanted].max()) + 1, -1, np.int32)
            numbers[slots[wanted]] = wanted
            if (numbers != np.arange(len(numbers))).any():
                cell = numbers.take(rows["cell"])
                rows = rows[cell >= 0]
                rows["cell"] = cell[cell >= 0]
            parts.append(rows)
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, record(self.variables)), *parts])

    def _path(self, chunk: int) -> Path:
        new = chunk_path(self.scratch, chunk)
        return new if new.exists() else chunk_path(self.folder, chunk)

    def commit(self, before: Ledger, after: Ledger) -> None:
        """Make `after` the ledger, and delete the files that only `before` needed."""
        old, new = (set(ledger.chunks.tolist()) for ledger in (before, after))
        self.folder.mkdir(parents=True, exist_ok=True)
        for chunk in new - old:
            self._path(chunk).replace(chunk_path(self.folder, chunk))
        draft, copy = (self.scratch / name for name in LEDGERS)
        with ThreadPoolExecutor(len(LEDGERS)) as pool:
            list(pool.map(after.save, (draft, copy)))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        for path in (draft, copy):
            path.replace(self.folder / path.name)
        for chunk in old - new:
            chunk_path(self.folder, chunk).unlink(missing_ok=True)

    def remove(self, ledger: Ledger, unwanted: Bools) -> None:
        """Take cells out of the ledger, and their readings out of the files."""
        kept = ledger.cells[~unwanted]
        for chunk in np.intersect1d(ledger.cells.chunk[unwanted], kept.chunk):
            rows, writer = np.flatnonzero(kept.chunk == chunk), ChunkWriter(self.scratch)
            writer.add(self.load(kept.chunk[rows], kept.slot[rows]))
            kept.chunk[rows], kept.slot[rows] = writer.finish(), np.arange(len(rows))
        self.commit(ledger, Ledger(ledger.names, kept))

    def discard_damaged(self) -> None:
        """Put each damaged file aside. Its cells are then new to the history, and are read from the source."""
        ledger, damaged = self.ledger(), []
        for chunk in ledger.chunks:
            try:
                read_chunk(self._path(int(chunk)), self.variables)
            except DamagedFileError as error:
                log.warning(
                    "%s is damaged or missing, so its readings are taken from the source.", error.path
                )
                damaged.append(chunk)
                if error.path.exists():
                    error.path.rename(error.path.with_suffix(".damaged"))
        self.remove(ledger, np.isin(ledger.cells.chunk, np.array(damaged, np.uint64)))
