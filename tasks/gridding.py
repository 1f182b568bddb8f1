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
    """Return None if readings come at an unusual rate, and the earlier ones are needed to judge or spread them."""
    monitor, gridding, periods = batch.monitor, batch.gridding, read.rows.period
    excluded = batch.excluded(periods) | batch.segments[n].is_overlong
    is_tuning = (periods >= timeline.tuning.start) & (periods < timeline.tuning.stop) & ~excluded
    grids = list(known or gridding.learn(read.traces, periods[is_tuning]))
    slotted = gridding.slots(read.traces, grids, periods, periods[is_tuning])
    is_tuning &= not known
    flaws, counts = (
        np.zeros((len(periods), size), np.int64) for size in (len(grids), len(COUNTED_IN_GRIDDING))
    )
    for v, (one, meaning) in enumerate(zip(slotted, gridding.meanings, strict=True)):
        doubt = one.grid.doubt
        needs_all = grids[v].mean_curve is None or (gridding.length and meaning.kind is None)
        if one.intervals is not None and needs_all and read.start > BEGINNING:
            return None
        if gridding.length and one.repeated.any() and not monitor.average_duplicates:
            flaw, flawed = repeated_times(read.traces[v].finite(), periods, gridding.length, meaning)
            doubt = flaw if 2 * np.count_nonzero(flawed[is_tuning]) > is_tuning.sum() else doubt
            # A period of one hour is wholly repeated when the clocks go back.
            flaws[flawed, v] = flaw if doubt or monitor.period != "hour" else Flaw.NONE
        if gridding.length and meaning.kind is None and doubt < Flaw.REPEATED:
            doubt, flawed = unstated_kind(one, is_tuning)
            flaws[flawed, v] = doubt
        grids[v] = one.grid._replace(doubt=doubt)
        # A repeated row repeats each of its variables, but counts once.
        counts[:, 0] = np.maximum(counts[:, 0], one.repeated)
        counts[:, 1] += one.off_grid
        counts[:, 2] += one.dropouts
    flaws[excluded] = Flaw.EXCLUDED
    new = slice(periods.searchsorted(since), None)
    values, y_rejected = [one.values[new] for one in slotted], read.rows.y_rejected[new]
    return Gridded(tuple(grids), periods[new], is_tuning[new], y_rejected, counts[new], flaws[new], values)
