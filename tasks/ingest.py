"""Add what is new or changed in a monitor's source to its history, and divide that history into batches."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

import numpy as np

from flrwatch.pipeline.batch import FEWEST_TO_TUNE, Batch, Segment, batch_count, first_needed
from flrwatch.pipeline.ingesting.changes import Update
from flrwatch.pipeline.ingesting.corrections import Changes
from flrwatch.pipeline.ingesting.edits import carry_over
from flrwatch.pipeline.ingesting.holidays import holidays_of
from flrwatch.pipeline.ingesting.numbering import renumbered
from flrwatch.pipeline.ingesting.operators import known_operator
from flrwatch.pipeline.run import IngestResult, Run
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count
from flrwatch.sources import Sources
from flrwatch.sources.table import choices
from flrwatch.store import state
from flrwatch.store.history import History, HistoryQueries, may_hold, partition_of
from flrwatch.store.index import Index, first_from, periods_of, segments_of
from flrwatch.store.migrations.history import convert
from flrwatch.store.versions import Held, Stored
from flrwatch.words.steps import command

YEAR = 365 * 86_400
# A run is announced if it replaces this share of the stored readings that it reads again, in more than a week.
REVISED_SHARE, REVISED_PERIODS = 0.25, 7
LOST = (
    "{lost} that the results rest on are in neither the source nor the history, so the results stand still; "
    "restore the folder `history` or load those readings again, or else `flrwatch forget` this segment"
)


def ingest(sources: Sources, monitor: Monitor, run: Run) -> IngestResult:
    """Read the source, and plan the work on the periods that are over."""
    history, stored = run.history(sources, monitor), run.stored.get(monitor.name)
    convert(history, run.official)
    continued = stored is not None and _continues(sources, stored, monitor, history, run)
    saved = None if monitor.name in run.damaged else Index.stored(history)
    index = saved or Index.rebuilt(history, run.official)
    is_routine = saved and stored and stored.definition == monitor.definition() and not run.full
    lookback = sources.lookback(monitor) if is_routine and monitor.timed else None
    update, index, changes = _read(sources, monitor, history, run, index, _first_to_read(index, lookback))
    _check(monitor, index, changes, update.last)
    if revision := _revision(monitor, changes, run):
        index = replace(index, revision=revision)
    if run.official and index is not saved:
        history.commit()
        index = update.compacted(index)
        state.save(history.folder / "index", index)

    calendar, last = monitor.calendar, update.last
    before = stored.held if stored and continued else {}
    problems, held = _lost(monitor, index, before), index.count(np.arange(len(index.numbers)), last)
    segments, strays = _segments(
        monitor, index, last, stored.anchors if stored and continued else {}, problems
    )
    holidays = holidays_of(monitor, segments, last, stored)
    batch = Batch(
        monitor,
        list(segments.values()),
        HistoryQueries(monitor, history.folder),
        folder=run.workspace.cache,
        operator=known_operator(sources, monitor),
        holidays=holidays.days if holidays else None,
        fleet=np.sort([segment.periods[0] for segment in segments.values()]),
        written=stored.batches if stored and stored.definition == monitor.definition() else {},
    )
    counts = update.readings.counts + Counter(
        {
            "readings later than the run's clock": changes.early,
            "readings that became NULL in the source, and were kept": changes.nulled,
            "stored readings that came to fail `where`, and were withdrawn": changes.withdrawn,
            "periods over a year before the rest, taken for wrong stamps": strays,
        }
    )
    reached, clock = calendar.starts([last + 1]).tolist()[0] if monitor.timed else None, run.clock(monitor)
    return IngestResult(
        monitor,
        max(clock, reached or clock),
        reached,
        _divided(batch, history, index),
        problems,
        +counts,
        list(update.readings.notes),
        {name: Held(reached, int(held[index.numbers[name]])) for name in segments}
        | {name: before[name] for name in problems},
        holidays,
        index.revision,
    )


def _continues(sources: Sources, stored: Stored, monitor: Monitor, history: History, run: Run) -> bool:
    """Say whether the history goes on from the one that the stored results rest on, in the same periods."""
    earlier = run.history(sources, stored.monitor)
    if earlier.folder == history.folder:
        return True

    def trial(candidate: History) -> Changes:
        return _read(sources, monitor, candidate, run, Index.rebuilt(candidate))[2]

    convert(earlier, run.official)
    was_lost = not earlier.files()
    carried = carry_over(sources, stored.monitor, earlier, monitor, history, trial, run.keep_history)
    return (carried or was_lost) and stored.monitor.calendar == monitor.calendar


def _first_to_read(index: Index, lookback: int | None) -> int:
    """Return the period from which a source is read: `lookback` before the newest, or where a segment left off.

    A segment that has long been silent holds nobody back. If it returns, `_read` goes further back.
    """
    if lookback is None or not len(index.cells):
        return -FAR_PERIOD
    ends = index.last_periods()
    return int(min(ends.max() - lookback, ends[ends >= ends.max() - 3 * lookback].min()))


def _read(
    sources: Sources, monitor: Monitor, history: History, run: Run, index: Index, since: int = -FAR_PERIOD
) -> tuple[Update, Index, Changes]:
    readings = sources.read(monitor, since if since > -FAR_PERIOD else None)
    readings, calendar = renumbered(history, readings), monitor.calendar
    current = last = FAR_PERIOD
    if monitor.timed:
        current = calendar.holding(run.clock(monitor))
        last = current - 1 if readings.newest is None and since == -FAR_PERIOD else readings.newest or since
        last = min(last, current - 1)
        if (stored := run.stored.get(monitor.name)) and stored.reached:
            # Going back would withdraw decisions, whether the source, the clock or --as-of asks for it.
            last = max(last, calendar.holding(stored.reached) - 1)
    reach = current + max(variable.lag for variable in monitor.variables)
    index, scanned = index.scanned(history, readings.sql, reach + 1)
    if since == -FAR_PERIOD and not len(scanned.key):
        raise SourceError("the source has no readings" + (" that pass `where`" if monitor.where else ""))
    if (
        since > -FAR_PERIOD
        and (left_off := index.last_periods()[segments_of(scanned.key)].min(initial=since)) < since
    ):
        return _read(sources, monitor, history, run, index, int(left_off))
    update = Update(history, readings, run.run_id, since, last, reach)
    return update, *update.apply(index, scanned)


def _check(monitor: Monitor, index: Index, changes: Changes, last: int) -> None:
    if not changes.early and (newest := periods_of(index.cells).max()) < first_needed(monitor):
        raise SourceError(
            f"the readings end at {monitor.name_period(newest)}, before the reference starts; check `reference`"
        )
    for name in monitor.reference.segments:
        # A segment whose own reference is still to come may not have begun yet.
        if name not in index.numbers and monitor.references_of([name])[0].stop <= last + 1:
            raise SourceError(
                f"`reference.segments` names `{name}`, which is no segment; {choices(name, index.numbers)}"
            )


def _lost(monitor: Monitor, index: Index, once: dict[str, Held]) -> dict[str, str]:
    """Return why, for each segment that has fewer periods than when its results were last written."""
    numbers = np.array([index.numbers.get(name, len(index.numbers)) for name in once], np.int64)
    through = [
        monitor.calendar.holding(each.reached) - 1 if each.reached else FAR_PERIOD for each in once.values()
    ]
    periods = np.array([each.periods for each in once.values()], np.int64)
    short = (periods - index.count(numbers, np.array(through, np.int64))).tolist()
    return {
        name: LOST.format(lost=count(n, monitor.noun)) for name, n in zip(once, short, strict=True) if n > 0
    }


def _segments(
    monitor: Monitor, index: Index, last: int, anchors: dict[str, datetime], lost: dict[str, str]
) -> tuple[dict[str, Segment], int]:
    """Return the segments that have periods to work on, and the number of periods that were taken for wrong stamps.

    Those are a segment's first few, if they lie over a year before the rest, as from a clock that was not yet set.
    """
    cells = np.delete(index.cells, index.cells.searchsorted(index.withdrawn))
    periods, everyone, needed = periods_of(cells), np.arange(len(index.numbers)), first_needed(monitor)
    begin, start, stop = (
        first_from(cells, everyone, edge) for edge in (-FAR_PERIOD, needed, max(last + 1, needed))
    )
    jumps = np.flatnonzero(np.diff(periods) > max(YEAR // monitor.calendar.length, monitor.window)) + 1
    jumps = jumps[jumps - begin[segments_of(cells[jumps])] < FEWEST_TO_TUNE]
    sound = start.copy()
    np.maximum.at(sound, segments_of(cells[jumps]), jumps)
    sound, segments, calendar = np.minimum(sound, stop), {}, monitor.calendar
    facts = zip(*(column.tolist() for column in index.segments.columns().values()), strict=True)
    for (name, _, *versions), a, b, before in zip(facts, sound, stop, sound - begin, strict=True):
        if a < b and name not in lost:
            own, end = periods[a:b], last if monitor.timed else int(periods[b - 1])
            anchor = calendar.holding(anchors[name]) if name in anchors else int(own[0])
            segments[name] = Segment(name, own, end, anchor, int(b - a + before), *versions)
    return dict(sorted(segments.items())), int((sound - start).sum())


def _divided(whole: Batch, history: History, index: Index) -> list[Batch]:
    """Divide the segments by the hashes of their names, so that a new one disturbs only one batch."""
    total, paths = batch_count(index), history.files()
    numbers = partition_of((segment.name for segment in whole.segments), total)
    return [
        whole.part(
            f"{number} of {total}",
            [whole.segments[n] for n in np.flatnonzero(numbers == number)],
            {paths[name]: held for name, (_, held) in index.files.items() if may_hold(name, number, total)},
        )
        for number in np.unique(numbers).tolist()
    ]


def _revision(monitor: Monitor, changes: Changes, run: Run) -> str:
    """Return what to announce of a run that rewrote much of the history, or nothing."""
    share = changes.replaced / max(changes.same + changes.replaced, 1)
    if not run.official or share < REVISED_SHARE or changes.replaced_periods <= REVISED_PERIODS:
        return ""
    undo = command("forget", run.journal.file, monitor.name, "", "--run", run.run_id, *run.project.options)
    return (
        f"This run replaced {count(changes.replaced, 'stored reading')}, {share:.0%} of those that it read again. "
        f"If that was a mistake, put the source right and take the run back:\n{undo}"
    )
