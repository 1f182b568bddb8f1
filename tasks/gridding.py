"""The first half of `smooth`: a batch's new readings, put in the slots of their grids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.kinds import in_doubt, kind_judged, repeated_times, verdict_stands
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
    batch: Batch, timelines: Sequence[Timeline], since: Mapping[int, int], known: Mapping[int, Sequence[Grid]]
) -> Iterator[tuple[int, Gridded]]:
    """Grid some segments' periods from `since` on, in no fixed order. Grids that are not `known` are learnt."""
    starts = {
        n: timelines[n].context(batch, start) if timelines[n].rows.period[-1] >= start else start
        for n, start in since.items()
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


def regridded(batch: Batch, timelines: Sequence[Timeline], segments: Iterable[int]) -> dict[int, Gridded]:
    """Grid all the periods of these segments from nothing."""
    return dict(gridded(batch, timelines, dict.fromkeys(segments, BEGINNING), {}))


def _of_segment(
    batch: Batch, n: int, timeline: Timeline, read: Validated, since: int, known: Sequence[Grid] | None
) -> Gridded | None:
    """Grid one segment, or return None if its rate has changed and its earlier readings are needed too."""
    monitor, gridding, periods = batch.monitor, batch.gridding, read.rows.period
    excluded = batch.excluded(periods) | batch.segments[n].is_overlong
    is_tuning = (periods >= timeline.tuning.start) & (periods < timeline.tuning.stop) & ~excluded
    grids = list(known or gridding.learn(read.traces, periods[is_tuning]))
    slotted = gridding.slots(read.traces, grids, periods, periods[is_tuning])
    is_tuning &= not known
    is_part = read.start > BEGINNING
    flaws = np.zeros((len(periods), len(grids)), np.int64)
    counts = np.zeros((len(periods), len(COUNTED_IN_GRIDDING)), np.int64)
    for v, (one, meaning) in enumerate(zip(slotted, gridding.meanings, strict=True)):
        grid, is_unstated = one.grid, gridding.length and meaning.kind is None
        lacks_mean_curve = one.intervals is not None and grids[v].mean_curve is None
        if is_part and (lacks_mean_curve or (is_unstated and not verdict_stands(one, periods, since))):
            return None
        if gridding.length and one.repeated.any() and not monitor.average_duplicates:
            flaw, flawed = repeated_times(read.traces[v].finite(), periods, gridding.length, meaning)
            if 2 * np.count_nonzero(flawed[is_tuning]) > is_tuning.sum():
                grid = grid._replace(doubt=flaw)
            # A period of one hour is wholly repeated when the clocks go back.
            flaws[flawed, v] = flaw if grid.doubt >= Flaw.REPEATED or monitor.period != "hour" else Flaw.NONE
        if is_unstated and grid.doubt < Flaw.REPEATED:
            grid = grid if is_part else kind_judged(one, periods, is_tuning)
            flaws[in_doubt(one, grid.doubt), v] = grid.doubt
        grids[v] = grid
        # A repeated row repeats each of its variables, but counts once.
        counts[:, 0] = np.maximum(counts[:, 0], one.repeated)
        counts[:, 1] += one.off_grid
        counts[:, 2] += one.dropouts
    flaws[excluded] = Flaw.EXCLUDED
    new = slice(periods.searchsorted(since), None)
    values, y_rejected = [one.values[new] for one in slotted], read.rows.y_rejected[new]
    return Gridded(tuple(grids), periods[new], is_tuning[new], y_rejected, counts[new], flaws[new], values)
