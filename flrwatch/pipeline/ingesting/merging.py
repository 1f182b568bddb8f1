"""Adding a survey to a history. A reading that is read again replaces the stored one; one that is not, stays."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Bools, Ints
from flrwatch.pipeline.identity import find, mix
from flrwatch.pipeline.ingesting.survey import Survey
from flrwatch.schemas.errors import SourceError
from flrwatch.store.history import History, Holdings, Ledger, on_common_names
from flrwatch.store.readings import ChunkWriter, chunk_path, overlay


@dataclass(frozen=True)
class Merger:
    """A ledger in which the cells that are new or changed still wait for their readings."""

    ledger: Ledger
    changed: Ints
    replaced: Holdings
    """The stored form of those that have one."""
    of_replaced: Ints
    """Their rows in the ledger."""

    @classmethod
    def of(cls, stored: Ledger, found: Ledger) -> "Merger":
        old, new = on_common_names(stored, found)
        places = old.cells.places_of(new.cells)
        changed = places < 0
        changed[~changed] = new.cells.seen[~changed] != old.cells.seen[places[~changed]]
        cells, places = new.cells[changed], places[changed]
        added, at = places < 0, np.searchsorted(old.cells.keys, cells.keys)
        rows, replaced = at + np.cumsum(added) - added, old.cells[places[~added]]
        if not (len(rows) and len(old.cells.period)):
            return cls(Ledger(new.names, cells) if len(rows) else old, rows, replaced, rows[:0])
        merged = {}
        for name, values in cells.fields().items():
            merged[name] = np.insert(getattr(old.cells, name), at[added], values[added])
            merged[name][rows] = values
        return cls(Ledger(new.names, Holdings(**merged)), rows, replaced, rows[~added])

    def fill(self, survey: Survey, history: History, files: Ints) -> None:
        """Fetch the waiting readings, and note where they lie. Cells with the same number in `files` share one."""
        cells = self.ledger.cells
        order = np.argsort(files, kind="stable")
        groups = np.split(self.changed[order], np.flatnonzero(np.diff(files[order])) + 1)
        chunks = survey.fetch([cells.slot[rows] for rows in groups], history.scratch)
        for rows, chunk in zip(groups, chunks, strict=True):
            cells.chunk[rows], cells.slot[rows] = chunk, np.arange(len(rows))
            if (again := np.isin(self.of_replaced, rows)).any():
                self._keep_vanished(history, rows, again)

    def _keep_vanished(self, history: History, rows: Ints, again: Bools) -> None:
        cells, replaced, changed = self.ledger.cells, self.replaced[again], self.of_replaced[again]
        new, old = (
            history.load(cells.chunk[rows], cells.slot[rows]),
            history.load(replaced.chunk, replaced.slot).copy(),
        )
        old["cell"] = cells.slot[changed][old["cell"]]
        if not len(left := overlay(old, new)):
            return
        both, writer = np.concatenate([new, left]), ChunkWriter(history.scratch)
        writer.add(both)
        chunk_path(history.scratch, int(cells.chunk[rows[0]])).unlink()
        cells.chunk[rows] = writer.finish()
        counts = np.array(
            [np.bincount(both["cell"], ~np.isnan(both[f"v{n}"]), len(rows)) for n in range(history.variables)]
        )
        cells.readings[rows], cells.complete[rows] = counts.sum(axis=0), counts.all(axis=0)
        mixed = np.isin(cells.slot[changed], left["cell"])
        cells.content[changed[mixed]] = mix(cells.seen[changed], replaced.content)[mixed]


def renumbered(stored: Ledger, found: Ledger) -> Ledger:
    """Numbered curves keep the numbers that they were first given, and new ones follow the last of those."""
    old, new = (ledger.cells for ledger in on_common_names(stored, found))
    if new.label.any():
        old = old[old.label != 0]
        places = find(mix(new.segment, new.label), mix(old.segment, old.label))
    else:
        # Rows with no name are known by their place, unless most have moved up, as when old ones are deleted.
        places = find(mix(new.segment, new.seen), mix(old.segment, old.seen))
        if len(new.period) < len(old.period) and (places < 0).all():
            raise SourceError(
                "the source has fewer curves than before, and none of the same; name each in a `curve` column, "
                "or start again with `flrwatch forget`"
            )
        stayed = new.seen == np.append(old.seen, np.uint64(0))[old.places_of(new)]
        if 2 * np.count_nonzero(stayed) >= np.count_nonzero(places >= 0):
            return found
    last = np.zeros(len(stored.names) + len(found.names), np.int64)
    np.maximum.at(last, old.segment, old.period)
    unknown = np.cumulative_sum(places < 0, include_initial=True)
    rank: Ints = unknown[1:] - unknown[np.searchsorted(new.segment, new.segment)]
    cells = replace(
        found.cells, period=np.where(places < 0, last[new.segment] + rank, np.append(old.period, 0)[places])
    )
    return Ledger(found.names, cells[np.unique(cells.keys, return_index=True)[1]])
