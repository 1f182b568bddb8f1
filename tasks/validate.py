"""Check the new readings against their pandera schema, and lay out each segment's reference and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Ints
from flrcore.curves.gridding import NEIGHBOURS
from flrcore.curves.intervals import Trace, tally
from flrwatch.digests import digest
from flrwatch.pipeline.batch import BEGINNING, FEWEST_TO_TUNE, Batch, Segment
from flrwatch.pipeline.ingesting.holidays import DAYS_AHEAD
from flrwatch.pipeline.steps import step
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.readings import REJECTED, failed_checks
from flrwatch.store.arrays import PeriodTable


@dataclass(frozen=True, eq=False)
class Checked(PeriodTable):
    """A row for each period with readings."""

    complete: Bools
    """Whether it has a reading of every variable."""
    rejected: Ints
    """(periods, REJECTED): how many readings failed each check."""
    y_rejected: Bools
    moves: Bools
    """Whether every counter moves in it."""


@dataclass(frozen=True)
class Timeline:
    """One segment's periods.

    Attributes:
        tuning: The periods that settle its grids, preprocessing and components, which later ones never change.
        windows: The last period of each window that is over.
        since: The watermark: whatever was computed of earlier periods still holds.
        version: That of the readings, which go as far as the period `last`.
        premises: A digest of all else that the periods' results depend on.
    """

    rows: Checked
    tuning: range
    windows: range
    since: int
    version: int
    last: int
    premises: str

    def context(self, batch: Batch, period: int) -> int:
        """Return the first period whose readings the curves from `period` on depend on, or which depend on theirs.

        Once a counter moves again, that reaches back over its whole standstill, which may prove to be a dropout.
        """
        if not batch.gridding.needs_neighbours:
            return period
        rows = self.rows.between(BEGINNING, period)
        informative = rows.complete & (rows.moves | ~self.rows.moves[len(rows.period) :].any())
        complete = rows.period[informative & ~batch.excluded(rows.period)]
        return int(complete[-NEIGHBOURS]) if len(complete) >= NEIGHBOURS else BEGINNING


class Validated(NamedTuple):
    """One segment's readings from the period `start` on, and what the checks found."""

    start: int
    traces: list[Trace]
    rows: Checked


@step({*Layout.model_fields, "reference", "window", "every", "exclude"} - {"source"})
def validate(batch: Batch, before: Sequence[Timeline] | None) -> tuple[Timeline, ...]:
    """Check the new readings."""
    since, starts = [BEGINNING] * len(batch.segments), dict.fromkeys(range(len(batch.segments)), BEGINNING)
    for n, (segment, old) in enumerate(zip(batch.segments, before or (), strict=False)):
        changed = min(segment.changed_from(old.version), old.last + 1, segment.last + 1)
        if changed >= old.tuning.stop and old.premises == _premises(batch, segment, old.last):
            since[n] = starts[n] = changed
            if segment.periods[-1] >= changed:
                # `smooth` will make the new periods' neighbours again, and for that it needs theirs.
                starts[n] = old.context(batch, old.context(batch, changed))
    batch.validated = valid_readings(batch, starts)
    timelines = []
    for n, segment in enumerate(batch.segments):
        new = batch.validated[n].rows.between(since[n], segment.last + 1)
        rows = new.after(before[n].rows if before else None, since[n])
        tuning, windows = _lay_out(batch.monitor, segment, rows)
        start = since[n] if before and before[n].tuning == tuning else BEGINNING
        premises = _premises(batch, segment, segment.last)
        timelines.append(Timeline(rows, tuning, windows, start, segment.version, segment.last, premises))
    return tuple(timelines)


def _premises(batch: Batch, segment: Segment, last: int) -> str:
    days = batch.holidays
    if days is not None:
        first, stop = batch.monitor.calendar.starts([segment.first, last + 1]).astype("M8[D]").astype(int)
        days = days[(days >= first - DAYS_AHEAD) & (days < stop + DAYS_AHEAD)]
    return digest(batch.history.folder.name, segment.first, segment.anchor, segment.is_overlong, days)


def valid_readings(batch: Batch, starts: Mapping[int, int]) -> dict[int, Validated]:
    """Load and check the readings of some segments, each from a period on."""
    periods = {
        n: batch.segments[n].periods[batch.segments[n].periods.searchsorted(s) :] for n, s in starts.items()
    }
    (period, position, values), edges = batch.read(
        {
            n: range(own[0], own[-1] + 1) if len(own) and not batch.segments[n].is_overlong else range(0)
            for n, own in periods.items()
        }
    )
    variables, found = batch.monitor.variables, {}
    failures = [failed_checks(variable, each) for variable, each in zip(variables, values, strict=True)]
    for (n, own), start, stop in zip(periods.items(), edges, edges[1:], strict=False):
        rows, excluded = slice(start, stop), batch.excluded(own)
        rejected = np.zeros((len(variables), len(own), len(REJECTED)), np.int64)
        traces, present, moves = [], np.zeros(len(own), int), np.ones(len(own), bool)
        for v, (variable, failed) in enumerate(zip(variables, failures, strict=True)):
            value = values[v][rows]
            if failed is not None:
                check, row = failed[:, rows].nonzero()
                np.add.at(rejected[v], (own.searchsorted(period[rows][row]), check), 1)
                value[row], rejected[v, excluded] = np.inf, 0
            trace = Trace.of(period[rows], position[rows], value)
            present += tally(trace.period, own) > 0
            # Where an absent reading has a value, a bad one must stay, so as to make a gap.
            trace = trace.finite() if failed is not None and variable.absent == "gap" else trace
            traces.append(trace.within(own[~excluded]) if excluded.any() else trace)
            if variable.kind == "counter":
                totals = traces[-1].finite()
                moves &= tally(totals.period[1:][np.diff(totals.value) != 0], own) > 0
        # An X of peers has no readings of its own.
        complete = present >= (1 if any(variable.peers for variable in variables) else len(variables))
        counts = narrowed(rejected.sum(axis=0))
        found[n] = Validated(
            starts[n], traces, Checked(own, complete, counts, rejected[-1].any(axis=1), moves)
        )
    return found


def narrowed(counts: Ints) -> Ints:
    """Return counts in the smallest type that holds them, which is a byte nearly always."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _lay_out(monitor: Monitor, segment: Segment, rows: Checked) -> tuple[range, range]:
    """Return the tuning periods, and the last period of every window that is over and that the segment had begun by."""
    reference, window, every = monitor.reference, monitor.window, monitor.every
    origin, complete = segment.first + (segment.anchor - segment.first) % every, rows.period[rows.complete]
    if reference.is_period:
        began = complete[complete >= segment.anchor][:1].tolist() if reference.first else []
        (tuning,) = monitor.references_of([segment.name], [*began, segment.anchor][0])
        end = tuning.stop + window - 1
    else:
        starts = np.arange(origin, origin if segment.is_overlong else segment.last + 1, every)
        counts = complete.searchsorted(starts + window) - complete.searchsorted(starts)
        start = int([*starts[counts >= min(FEWEST_TO_TUNE, window // 2)][:1], origin][0])
        tuning, end = range(start, start + window), origin + (reference.lag or 0) + window - 1
    end -= min(end - origin, 0) // every * every
    return tuning, range(segment.last if segment.is_overlong else end, segment.last + 1, every)
