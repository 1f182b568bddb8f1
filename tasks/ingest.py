"""Add what is new or changed in a monitor's source to its history, and deal that history out into batches.

The source is scanned a few times, however many batches there are, and is not needed afterwards.
"""

from collections import Counter

import numpy as np

from flrwatch.pipeline.ingesting.intake import Deal, Intake, after_strays, first_needed, split
from flrwatch.pipeline.ingesting.losses import check_edit, lost_segments
from flrwatch.pipeline.ingesting.merging import Merger, renumbered
from flrwatch.pipeline.ingesting.operators import known_operator
from flrwatch.pipeline.ingesting.survey import Survey
from flrwatch.pipeline.run import Run
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.sources import Sources
from flrwatch.sources.table import choices
from flrwatch.store.history import Ledger


def ingest(sources: Sources, monitor: Monitor, run: Run) -> Intake:
    """Read the source, and plan the work on the periods that are over."""
    history, stored, calendar = run.history(monitor), run.stored.get(monitor.name), monitor.calendar
    old = run.history(stored.monitor) if stored else history
    outdated = stored and old != history and check_edit(sources, stored.monitor, old.ledger(), monitor)

    readings, clock = sources.read(monitor), run.clock(monitor)
    current = calendar.holding(clock) if monitor.timed else FAR_PERIOD
    last = current - 1 if readings.newest is None or not monitor.timed else min(readings.newest, current - 1)
    if stored and stored.reached and monitor.timed:
        # Going back would withdraw decisions, whether the source, the clock or --as-of asks for it.
        last = max(last, calendar.holding(stored.reached) - 1)
    reach = current + max(variable.lag for variable in monitor.variables)

    before = history.ledger()
    survey = Survey.take(sources, readings, monitor, before, reach)
    found = survey.found if monitor.timed else renumbered(before, survey.found)
    _check_span(monitor, found, before)
    future = found.cells.period > reach
    early = int(found.cells.readings[future].sum()) // len(monitor.variables)
    counts = readings.counts + Counter({"readings later than the run's clock": early})
    merger = Merger.of(before, Ledger(found.names, found.cells[~future]))
    ledger, cells = merger.ledger, merger.ledger.cells
    _check_segments(monitor, ledger, last)
    deal, needed = Deal.of(monitor, ledger), first_needed(monitor)
    if len(merger.changed):
        segment, period = cells.segment[merger.changed], cells.period[merger.changed]
        run.runner.expect(int(np.diff(ledger.edges)[np.unique(segment)].sum()))
        # 0 before the reference, 1 in use and 2 not yet over: a run then reads no file for the sake of a few cells.
        age = (period >= needed).astype(int) + (period > last)
        merger.fill(survey, history, deal.numbers[segment] + deal.batches * age)
        if run.official:
            history.commit(before, ledger)
    if outdated and run.official:
        run.outdated_histories[monitor.name] = old.folder

    continued = stored is not None and old == history
    problems = lost_segments(monitor, ledger, last, stored.periods_held) if stored and continued else {}
    start, stop = ledger.rows_from(needed), ledger.rows_from(max(last + 1, needed))
    sound = after_strays(monitor, ledger).clip(start, stop)
    counts["periods over a year before the rest, taken for wrong stamps"] = int((sound - start).sum())
    used = sound, np.where([name in problems for name in ledger.names], sound, stop)
    anchors, operator = stored.anchors if stored and continued else {}, known_operator(sources, monitor)
    batches = split(monitor, ledger, deal, used, last, anchors, history, run.workspace.cache, operator)
    reached = calendar.starts([last + 1]).tolist()[0] if monitor.timed else None
    return Intake(
        monitor, max(clock, reached or clock), reached, batches, problems, +counts, list(readings.notes)
    )


def _check_span(monitor: Monitor, found: Ledger, before: Ledger) -> None:
    if not len(found.names):
        raise SourceError("the source has no readings" + (" that pass `where`" if monitor.where else ""))
    last = max(side.cells.period.max(initial=-FAR_PERIOD) for side in (found, before))
    if last < first_needed(monitor):
        raise SourceError(
            f"the readings end at {monitor.name_period(last)}, before the reference starts; check `reference`"
        )


def _check_segments(monitor: Monitor, ledger: Ledger, last: int) -> None:
    """A segment whose own reference is still to come may not have begun yet."""
    known = set(ledger.names)
    for name, stretch in monitor.reference.segments.items():
        if name not in known and monitor.calendar.between(stretch.first, stretch.last).stop <= last + 1:
            raise SourceError(
                f"`reference.segments` names `{name}`, which is no segment; {choices(name, ledger.names)}"
            )
