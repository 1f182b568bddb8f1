"""Finding what is new, corrected or withdrawn in a source, and adding it to the history.

This is the one place where change is detected. A scan sums the hashes of the source's readings by segment and
period. Only where a sum differs from the last scan's are readings compared with the stored ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Bools, Ints
from flrwatch.pipeline.batch import batch_count
from flrwatch.pipeline.ingesting.corrections import Changes, compare
from flrwatch.schemas.quoting import literal
from flrwatch.sources import ReadingsQuery
from flrwatch.store.history import History, verified
from flrwatch.store.index import Index, Summary, periods_of

# The next run's curves may need the readings of so many periods that are over.
NEIGHBOURING = 8
ROWS_PER_FILE = 20_000
SMALL_FILE_BYTES, MOST_SMALL_FILES = 4_000_000, 16


@dataclass(frozen=True)
class Update:
    """One reading of a source, from the period `since` on.

    Attributes:
        last: The last period that is over.
        reach: The last period that may have readings by the run's clock.
    """

    history: History
    readings: ReadingsQuery
    run_id: str
    since: int
    last: int
    reach: int

    def apply(self, index: Index, scanned: Summary) -> tuple[Index, Changes]:
        """Write what differs to new files of the history, and return the index with them."""
        is_early = periods_of(scanned.key) > self.reach
        early, scanned = int(scanned.rows[is_early].sum()), scanned[~is_early]
        places, was_read = index.cells.searchsorted(scanned.key), periods_of(index.cells) >= self.since
        held = np.append(index.cells, -1)[places] == scanned.key
        checksums = np.where(was_read, 0, index.checksums)
        checksums[places[held]] = scanned.checksum[held]
        differs, changes = checksums != index.checksums, Changes()
        same = int(scanned.rows[held][~differs[places[held]]].sum())
        if len(doubted := self._doubted(index, differs, was_read & (checksums == 0))):
            changes = compare(self.history, index, self.readings, doubted)
        index = replace(index, checksums=checksums) if differs.any() else index
        index = self._added(index, scanned[~held], changes)
        return index, changes._replace(same=changes.same + same, early=early)

    def compacted(self, index: Index) -> Index:
        """Merge small files once there are many. Every row is kept, but for those of a file that is there twice."""
        small = {name: size for name, (size, _) in index.files.items() if size < SMALL_FILE_BYTES}
        if len(small) <= MOST_SMALL_FILES + batch_count(index):
            return index
        paths = [verified(self.history.folder / name) for name in small]
        once = "QUALIFY rank = max(rank) OVER (PARTITION BY segment, period, position, read_at)"
        query = f"SELECT * FROM ({self.history.rows(paths)}) {once} ORDER BY segment, period, position"
        index = self._written(index, query, sum(small.values()) // (8 * len(self.history.values)))
        self.history.commit()
        for path in paths:
            path.unlink()
        return replace(index, files={name: file for name, file in index.files.items() if name not in small})

    def _doubted(self, index: Index, differs: Bools, is_gone: Bools) -> Ints:
        """Return the stored cells to compare: those that changed, and those that are gone but have failing rows."""
        changed = index.cells[differs & ~is_gone]
        gone = np.setdiff1d(index.cells[is_gone], index.withdrawn, assume_unique=True)
        if self.readings.rejected is None or not len(gone):
            return changed
        con = self.history.con
        return np.union1d(changed, index.keys_of(con, index.within(con, self.readings.rejected, gone)))

    def _added(self, index: Index, new: Summary, changes: Changes) -> Index:
        """Write the readings of the `new` cells and the corrections that `compare` found."""
        con, version, selects = self.history.con, index.next_version(), []
        corrected = revised = new.key[:0]
        if len(new.key):
            rows = f"{self.history.without_nan(self.readings.sql)} WHERE period <= {self.reach}"
            selects.append(index.within(con, rows, new.key) if len(index.cells) else rows)
        if changes.added or changes.replaced or changes.withdrawn:
            selects.append("SELECT * EXCLUDE (stored) FROM flrwatch_corrections")
            corrected = index.keys_of(con, "FROM flrwatch_corrections")
            revised = index.keys_of(con, "FROM flrwatch_corrections WHERE stored")
        if not selects:
            return index
        index = index.with_rows(new, corrected, revised, version)
        run, rows = literal(self.run_id), " UNION ALL ".join(selects)
        query = f"SELECT *, epoch_ms({version}) AS read_at, {run}::ENUM({run}) AS run_id FROM ({rows})"
        index = self._written(index, query, new.rows.sum() + changes.replaced)
        refilled = np.intersect1d(corrected, index.withdrawn)
        doubted = np.union1d(revised, refilled) if changes.withdrawn else refilled
        return index.with_withdrawals(self.history, doubted)

    def _written(self, index: Index, query: str, rows: int) -> Index:
        batches = batch_count(index)
        partitions = batches if rows > ROWS_PER_FILE * batches else 1
        recent = range(self.last - NEIGHBOURING, self.last + 2)
        paths = self.history.write(query, list(index.numbers), partitions, recent)
        return index.with_files(self.history, paths)
