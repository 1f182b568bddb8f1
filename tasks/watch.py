"""Judge each new period by the sequential alarm, and follow its alarms and the windows' through to incidents."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from flrcore.arrays import Ints
from flrcore.monitoring.growth import NoisyStretch
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import NO_PROGRESS, Progress, watch_residuals
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import find, mix, range_sums
from flrwatch.pipeline.segment.subject import subject_of
from flrwatch.pipeline.segment.watching import cycle_of, period_total, stream_of, windows_of
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.decisions import Decisions
from flrwatch.pipeline.values.models import Models
from flrwatch.pipeline.values.watches import Carried, Finding, Incidents, Judged, Noisy, Watches
from flrwatch.store.arrays import Ids

R = TypeVar("R", Incidents, Noisy)


@cached(content=lambda batch: (_sharing(batch),))
def watch(
    batch: Batch,
    before: Watches | None,
    smoothed: Kept[Curves],
    fitted: Kept[Models],
    tested: Kept[Decisions],
) -> Watches:
    """Only the periods from the first new or changed one are judged, and only segments that have one."""
    monitor, curves, models, decisions = batch.monitor, smoothed.of(batch), fitted.of(batch), tested.of(batch)
    everyone, cells, sharing = np.arange(len(batch.tuning)), batch.cells[models.cells], _sharing(batch)

    def named(segment: Ints, last: Ints) -> Ids:
        first = batch.segments.first[segment]
        shared = range_sums(sharing, batch.cells.ranges(segment, first, last + 1))
        return mix(batch.ids_of(segment, (first, last + 1)), shared)

    segment_ids, ids = named(everyone, batch.segments.last), named(cells.segment, cells.period)
    places, same = (
        find(ids, before.judged.id if before else None),
        find(segment_ids, before and before.segment_id),
    )
    since = np.r_[before.judged.since if before else [], -1].astype(np.int64)[places]
    edges = np.searchsorted(cells.segment, np.arange(len(everyone) + 1))
    evaluated = np.flatnonzero(decisions.windows.decision != "not_evaluated")
    window_edges = np.searchsorted(batch.windows.segment[evaluated], np.arange(len(everyone) + 1))

    begun = np.flatnonzero(np.diff(edges))
    names = np.zeros(len(everyone), np.uint64)
    names[begun] = ids[edges[begun]]
    carried = find(names, before.carried.id if before else None)

    reached: dict[int, Progress] = {}
    found: list[Finding] = []
    noisy: list[tuple[int, NoisyStretch]] = []
    for segment in begun[same[begun] < 0].tolist():
        if stream := stream_of(subject_of(batch, curves, models.fits, segment)):
            rows, windows = (
                slice(*edges[segment : segment + 2]),
                evaluated[slice(*window_edges[segment : segment + 2])],
            )
            earlier = NO_PROGRESS
            if before and carried[segment] >= 0:
                judged = since[rows][np.logical_and.accumulate(places[rows] >= 0)]
                earlier = before.carried.progress(carried[segment], judged)
            watched = watch_residuals(
                stream.residuals,
                stream.tolerance,
                Risk(monitor.alpha, monitor.horizon, sharing[models.cells[rows]]),
                windows_of(batch, decisions, windows),
                cycle_of(monitor),
                earlier,
            )
            since[rows], reached[segment] = watched.progress.since, watched.progress
            bounds, total = decisions.own_bounds(monitor)[:, windows], period_total(batch, curves, segment)
            found += [Finding(segment, each, stream, bounds, total) for each in watched.incidents]
            noisy += [(segment, each) for each in watched.noisy]

    incidents, stretches = Incidents.of(found), Noisy.of(noisy)
    onward = Carried.of(names[list(reached)], list(reached.values()))
    if before:
        onward = onward.join([onward, before.carried[carried[(same >= 0) & (carried >= 0)]]])
        now = find(before.segment_id, segment_ids)
        incidents, stretches = (
            _with_kept(incidents, before.incidents, now),
            _with_kept(stretches, before.noisy, now),
        )
    return Watches(segment_ids, Judged(ids, since), onward, incidents, stretches)


def _sharing(batch: Batch) -> Ints:
    """For each cell, how many segments share alpha. One that joins later leaves earlier alarms as they were."""
    if batch.monitor.alarm_scope == "segment":
        return np.ones(len(batch.cells), np.int64)
    return batch.fleet_size(batch.cells.period)


def _with_kept(new: R, old: R, now: Ints) -> R:
    """Add the old rows of the segments that have not changed, which `now` numbers anew."""
    kept = old[now[old.segment] >= 0]
    rows = new.join([new, replace(kept, segment=now[kept.segment])])
    return rows[np.argsort(rows.segment, kind="stable")]
