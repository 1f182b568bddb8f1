"""The first half of `smooth`: a batch's new readings, put in the slots of their grids."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.kinds import repeated_times, unstated_kind
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.tasks.validate import Timeline, Validated, valid_readings

COUNTED_IN_GRIDDING = (
    "duplicate times, averaged",
    "readings outside the curve's usual span",
    "readings of a counter that had dropped out, taken for gaps",
)


class Gridded(NamedTuple):
    """One segment's new periods. Each array has a row for each."""

    grids: tuple[Grid, ...]
    period: Ints
    is_tuning: Bools
    y_rejected: Bools
    counts: Ints
    """(periods, COUNTED_IN_GRIDDING)."""
    flaws: Ints
    """(periods, variables): the flaws that hold whatever the curve looks like."""
    values: list[Floats]
    """For each variable (periods, slots), with NaN for gaps. It has no slots if there is no grid."""


def gridded(
    batch: Batch, timelines: Sequence[Timeline], since: Sequence[int], known: Mapping[int, Sequence[Grid]]
) -> Iterator[tuple[int, Gridded]]:
    """Grid each segment's periods from `since` on, in no fixed order. Grids that are not `known` are learnt."""
    starts = {
        n: timeline.context(batch, start) if timeline.rows.period[-1] >= start else start
        for n, (timeline, start) in enumerate(zip(timelines, since, strict=True))
    }
    passed, batch.validated = batch.validated, {}
    while starts:
        lacking = {n: start for n, start in starts.items() if n not in passed or passed[n].start > start}
        passed |= valid_readings(batch, lacking) if lacking else {}
        again = {}
        for n in starts:
            if found := _of_segment(batch, n, timelines[n], passed.pop(n), since[n], known.get(n)):
                yield n, found
            else:
                again[n] = BEGINNING
        starts = again


def _of_segment(
    batch: Batch, n: int, timeline: Timeline, read: Validated, since: int, known: Sequence[Grid] | None
) -> Gridded | None:
    """Return None if readings of no stated kind come at an unusual rate, which must be judged beside all others."""
    monitor, gridding, periods = batch.monitor, batch.gridding, read.rows.period
    excluded = batch.excluded(periods) | batch.segments[n].is_overlong
    is_tuning = (
        (periods >= timeline.tuning.start) & (periods < timeline.tuning.stop) & ~excluded & (not known)
    )
    tuning = periods[is_tuning]
    slotted = gridding.slots(read.traces, known or gridding.learn(read.traces, tuning), periods, tuning)
    grids, flaws = [], np.zeros((len(periods), len(slotted)), np.int64)
    for v, (one, meaning) in enumerate(zip(slotted, gridding.meanings, strict=True)):
        doubt = one.grid.doubt
        if gridding.length and one.repeated.any() and not monitor.average_duplicates:
            flaw, flawed = repeated_times(read.traces[v].finite(), periods, gridding.length, meaning)
            doubt = flaw if 2 * np.count_nonzero(flawed[is_tuning]) > len(tuning) else doubt
            # A period of one hour is wholly repeated when the clocks go back.
            flaws[flawed, v] = flaw if doubt or monitor.period != "hour" else Flaw.NONE
        if gridding.length and meaning.kind is None and doubt < Flaw.REPEATED:
            if one.intervals is not None and read.start > BEGINNING:
                return None
            doubt, flawed = unstated_kind(one, is_tuning)
            flaws[flawed, v] = doubt
        grids.append(one.grid._replace(doubt=doubt))
    flaws[excluded] = Flaw.EXCLUDED
    # A repeated row repeats each of its variables, but counts once.
    counts = np.array([(one.repeated, one.off_grid, one.dropouts) for one in slotted])
    counts = np.vstack([counts[:, 0].max(axis=0), counts[:, 1:].sum(axis=0)]).T
    new = slice(periods.searchsorted(since), None)
    values, y_rejected = [one.values[new] for one in slotted], read.rows.y_rejected[new]
    return Gridded(tuple(grids), periods[new], is_tuning[new], y_rejected, counts[new], flaws[new], values)
