"""Edits of how a source is read. Each way of reading has a history of its own, so no edit deletes a reading."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flrwatch.pipeline.batch import first_needed
from flrwatch.pipeline.ingesting.corrections import Changes
from flrwatch.pipeline.ingesting.numbering import renumbered
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import printable
from flrwatch.sources import Sources
from flrwatch.store.history import History, undamaged

GONE = """
SELECT period, min(segment)
FROM (SELECT segment, period, {readings} AS stored FROM ({stored}) GROUP BY ALL)
LEFT JOIN (SELECT segment, period, {readings} AS read FROM ({source}) GROUP BY ALL) USING (segment, period)
WHERE stored > 0 AND coalesce(read, 0) < {enough} GROUP BY ALL ORDER BY ALL
"""
OLDER = """
SELECT * FROM ({stored})
LEFT JOIN (SELECT segment, period, min(position) AS first FROM ({source}) GROUP BY ALL) USING (segment, period)
WHERE first IS NULL OR position < first
"""


def carry_over(
    sources: Sources,
    old: Monitor,
    earlier: History,
    new: Monitor,
    history: History,
    trial: Callable[[History], Changes],
    keep: bool,
) -> bool:
    """Give the new settings the readings of the `earlier` history that the source has lost, or refuse the edit.

    `trial` says how the source differs from a history, and `keep` accepts any difference. Returns whether readings
    were carried over.
    """
    if not (paths := undamaged(earlier.files().values())):
        return False
    starts, segments = _gone(sources, old, earlier, paths, new)
    if not len(starts):
        return False
    # Times are stored as such, so the same files can be cut into other periods.
    as_new = replace(
        earlier, layout=old.model_copy(update={"period": new.period, "starts_at": new.starts_at})
    )
    if old.timed == new.timed and len(old.x) == len(new.x):
        candidate = replace(history, staging=history.staging.with_suffix(".trial"))
        _link(paths, candidate.staging)
        found = trial(candidate)
        if found.same > found.added and not (found.replaced or found.nulled or found.withdrawn):
            _link(paths, history.staging)
            return True
    if keep and old.timed == new.timed:
        _keep_older(sources, as_new, paths, history)
        return True
    needed = starts >= new.calendar.starts(first_needed(new))
    if not needed.any():
        return False
    first, last = (old.name_period(old.calendar.holding(start.item())) for start in starts[needed][[0, -1]])
    segment = segments[needed.argmax()]
    raise SourceError(
        f"the new settings read the source differently, and it no longer has all of {first} to {last}"
        + (f", as in segment `{printable(segment)}`" if segment else "")
        + ". The old version's results are kept. Undo the edit, load those readings again, "
        + "keep them as they were read with `flrwatch run --keep-history`, " * (old.timed == new.timed)
        + f"or give them up with `flrwatch forget --monitor {shlex.quote(new.name)}` and --segment, or --from and --to"
    )


def _gone(
    sources: Sources, old: Monitor, earlier: History, paths: list[Path], new: Monitor
) -> tuple[NDArray[np.datetime64], list[str]]:
    """Return when each period starts that the source has lost readings of, and a segment that it lost them of."""
    moved = old.source and new.source and not (old.source.query or new.source.query)
    readings = " + ".join(f"count(nullif({v}, 'nan'))" for v in earlier.values)
    stored = earlier.latest(earlier.rows(paths))
    try:
        with sources.explained():
            read = sources.read(old.model_copy(update={"source": new.source}) if moved else old)
            source = renumbered(earlier, read).sql
            query = GONE.format(readings=readings, stored=stored, source=source, enough="stored")
            gone = sources.connection.execute(query).fetchall()
    except SourceError:
        # The old settings no longer fit the source, as when a column was renamed, so only periods can be compared.
        then, now = old.calendar, new.calendar
        seconds = f"period * {now.length} + {now.offset - then.offset} + position * {new.timed:d}"
        period = f"floor(({seconds}) / {then.length})"
        source = f"SELECT segment, {period}::BIGINT AS period FROM ({sources.read(new).sql})"
        query = GONE.format(readings="count(*)", stored=stored, source=source, enough="stored / 2")
        gone = sources.connection.execute(query).fetchall()
    return old.calendar.starts([period for period, _ in gone]), [segment for _, segment in gone]


def _link(paths: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        try:
            (folder / path.name).hardlink_to(path)
        except OSError:
            shutil.copyfile(path, folder / path.name)


def _keep_older(sources: Sources, earlier: History, paths: list[Path], history: History) -> None:
    """Copy the readings that lie outside the source's periods, or before its first reading in one of them."""
    con, stored = sources.connection, earlier.rows(paths)
    *x, y = earlier.values
    matching = [*(x + ["NULL::DOUBLE"] * len(history.values))[: len(history.values) - 1], y]
    values = ", ".join(f"{a} AS {b}" for a, b in zip(matching, history.values, strict=True))
    stored = f"SELECT * EXCLUDE ({', '.join(earlier.values)}), {values} FROM ({earlier.latest(stored)})"
    # Numbered curves have no time, so each stays, and the source's are matched with them as usual.
    source = sources.read(history.layout).sql
    rows = OLDER.format(stored=stored, source=source) if history.layout.timed else stored
    names = [name for (name,) in con.execute(f"SELECT DISTINCT segment FROM ({stored})").fetchall()]
    history.write(rows, names)
