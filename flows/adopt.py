"""Take a new period as the reference, for `flrwatch adopt` and its form."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flrwatch.flows.acknowledge import chosen_incidents
from flrwatch.flows.monitor import fitting, segments_of
from flrwatch.pipeline.run import Run
from flrwatch.report import refresh_report
from flrwatch.schemas.editing import with_settings
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Day, Monitor
from flrwatch.schemas.project import Project, load, load_text, parse
from flrwatch.schemas.syntax import inline
from flrwatch.schemas.wording import count, printable
from flrwatch.store.reading import reading
from flrwatch.tasks.fit import NO_CURVES

BLINDNESS = (
    "SELECT segment, blindness FROM health SEMI JOIN segments USING (monitor, segment) WHERE monitor = ?"
)


def adopt(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    first: Day,
    last: Day,
    event: str | None,
) -> list[str]:
    """Rewrite `reference` in the monitor file, and return the lines to show.

    An `event` stands for the segments in which an incident of it is open.
    """
    project = load(file, results)
    if event is not None:
        with reading(project.results_path) as con:
            members = chosen_incidents(con, project.select(monitors), segments, event)
        if members[0].on_readings:
            raise MonitorFileError(
                "that event is a fault of the readings, which a new reference does not mend"
            )
        monitors, segments = [members[0].monitor], sorted(member.segment for member in members)
    chosen = project.select(monitors)
    if len(chosen) > 1 and not monitors:
        raise MonitorFileError("the file has several monitors; say which with --monitor")
    if segments and not all(monitor.reference.is_period for monitor in chosen):
        raise MonitorFileError("--segment needs a monitor whose reference is a period")
    period = {"from": first, "to": last}
    draft = _rewritten(project, file, {m.name: _adopted(m, segments, period) for m in chosen})
    with fitting(draft, draft.select(monitors)) as run:
        lines = [line for each in run.monitors for line in _try(project, run, each, segments, first, last)]
    _replace(file, draft.text)
    report = [refresh_report(draft)] if project.results_path.exists() else []
    done = f"{file} now has that reference. The next run closes the incidents before its end, and keeps them."
    return [*report, done, *lines]


def _try(
    old: Project, run: Run, monitor: Monitor, segments: list[str], first: Day, last: Day
) -> Iterator[str]:
    """Refuse a reference that would switch a segment off, or else say when watching resumes."""
    end, name = monitor.calendar.between(first, last).stop, printable(monitor.name)
    if monitor.timed and end > monitor.calendar.holding(run.clock(monitor)):
        raise MonitorFileError(f"a reference to {last} is not over yet; adopt it then, or end it earlier")
    if why := run.failures.get(monitor.name):
        # A monitor that has never run, and cannot yet, has nothing to switch off.
        with fitting(old, old.select([monitor.name])) as before:
            if old.results_path.exists() or not before.failures:
                raise MonitorFileError(f"monitor `{name}` would fail with that reference: {why}")
        yield f"{name} has never run, and the reference could not be tried: {why}"
        return
    (ingested,) = (each for each in run.ingest_results if each.monitor is monitor)
    problems, blindness = {data.name: data.problem for own in segments_of(ingested) for data in own}, {}
    with suppress(StoreError), reading(old.results_path) as con:
        blindness = dict(con.execute(BLINDNESS, [monitor.name]).fetchall())
    every = blindness | problems
    off = {segment: why for segment in segments or every if (why := problems.get(segment, NO_CURVES))}
    # One dead site must not keep the rest of a fleet from a new reference.
    refused = [segment for segment in off if segments or len(off) == len(every) or not blindness.get(segment)]
    if refused or not problems:
        segment, why = (refused[0], off[refused[0]]) if refused else ("", NO_CURVES)
        problem = printable(f"{monitor.name} {segment}".strip()) + " could not be watched with that reference"
        raise MonitorFileError(f"{problem}, so the file stays as it is: {why}")
    week = "the week of " if monitor.timed and monitor.period == "week" else ""
    resumes, closes = monitor.name_period(end), monitor.name_period(end + monitor.window - 1)
    yield f"{name}: watching resumes with {resumes}, and the first window ends with {week}{closes}."
    if off:
        yield f"{name}: {count(len(off), 'segment')} that had no usable readings in it will stay blind."


def _adopted(monitor: Monitor, segments: list[str], period: dict[str, Any]) -> dict[str, Any]:
    old = monitor.reference.model_dump(exclude_defaults=True)
    if not segments:
        return period | ({"frozen": True} if monitor.reference.frozen else {})
    return old | {"segments": old.get("segments", {}) | dict.fromkeys(segments, period)}


def _rewritten(project: Project, file: Path, references: dict[str, dict[str, Any]]) -> Project:
    """Return the project with these monitors' references replaced in its text, and every other setting as it was."""
    wanted = [
        parse(Monitor, m.model_dump(exclude_defaults=True) | {"reference": references[m.name]}, "adopt")
        if m.name in references
        else m
        for m in project.monitors
    ]
    draft = project
    with suppress(UnicodeError, MonitorFileError):
        # A monitor that inherits its reference from a changed one is given its own in a later round.
        for _ in range(len(wanted) + 1):
            wrong = {
                place: new.reference.model_dump(exclude_defaults=True)
                for place, (new, now) in enumerate(zip(wanted, draft.monitors, strict=True))
                if new.definition() != now.definition()
            }
            if not wrong:
                return draft
            text = with_settings(draft.text.decode(), "reference", wrong)
            draft = load_text(text.encode(), file.absolute(), project.results_path)
    raise MonitorFileError(
        f"cannot change the reference in {file} and leave the rest as it is; set it by hand, to "
        + inline(next(iter(references.values())))
    )


def _replace(file: Path, text: bytes) -> None:
    target = file.resolve()
    draft = target.with_name(f".{target.name}.draft")
    try:
        draft.touch()
        shutil.copymode(target, draft)
        draft.write_bytes(text)
        draft.replace(target)
    except OSError as error:
        raise MonitorFileError(f"cannot rewrite {file}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
