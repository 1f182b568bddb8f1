"""Noticing that readings are gone, before results that rest on them are withdrawn."""

import shlex
from collections.abc import Mapping

import numpy as np

from flrcore.arrays import Bools
from flrwatch.pipeline.ingesting.intake import first_needed, periods_held
from flrwatch.pipeline.ingesting.merging import renumbered
from flrwatch.pipeline.ingesting.survey import Survey
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, printable
from flrwatch.sources import Sources
from flrwatch.store.history import Ledger, on_common_names

LOST = (
    "{lost} that the results rest on are in neither the source nor the history, so the results stand still; "
    "restore the folder `history` or load those readings again, or else `flrwatch forget` this segment"
)


def lost_segments(
    monitor: Monitor, ledger: Ledger, last: int, once_held: Mapping[str, int]
) -> dict[str, str]:
    """The segments with fewer periods than the last run had, as when the history was deleted."""
    held = dict(zip(ledger.names, periods_held(ledger, last).tolist(), strict=True))
    short = {name: periods - held.get(name, 0) for name, periods in once_held.items()}
    return {name: LOST.format(lost=count(n, monitor.noun)) for name, n in short.items() if n > 0}


def check_edit(sources: Sources, old: Monitor, kept: Ledger, new: Monitor) -> bool:
    """Refuse an edit that has to read again what the source no longer has. Says whether it still has all."""
    gone = _gone(sources, old, kept, new)
    needed = gone & (old.calendar.starts(kept.cells.period) >= new.calendar.starts(first_needed(new)))
    if needed.any():
        periods, segment = kept.cells.period[needed], kept.names[kept.cells.segment[needed][0]]
        first, last = (old.name_period(period) for period in (periods.min(), periods.max()))
        raise SourceError(
            f"the new settings have to read the source again, but it no longer has all of {first} to {last}"
            + (f", as in segment `{printable(segment)}`" if segment else "")
            + ". The old version's results are kept. Undo the edit, load those readings again, or give them up "
            f"with `flrwatch forget --monitor {shlex.quote(new.name)}` and --segment, or --from and --to"
        )
    return not gone.any()


def _gone(sources: Sources, old: Monitor, kept: Ledger, new: Monitor) -> Bools:
    moved = old.source and new.source and not (old.source.query or new.source.query)
    try:
        found = Survey.take(
            sources, sources.read(old.model_copy(update={"source": new.source}) if moved else old), old
        ).found
    except SourceError:
        # The old settings no longer fit the source, as when a column was renamed, so only the spans can be compared.
        periods = Survey.take(sources, sources.read(new), new).found.cells.period
        start, stop = new.calendar.starts([periods.min(initial=FAR_PERIOD), periods.max(initial=0) + 1])
        return np.asarray(
            (old.calendar.starts(kept.cells.period + 1) <= start)
            | (old.calendar.starts(kept.cells.period) >= stop)
        )
    if not old.timed:
        found = renumbered(kept, found)
    before, now = (ledger.cells for ledger in on_common_names(kept, found))
    return np.asarray(np.append(now.readings, 0)[now.places_of(before)] < before.readings)
