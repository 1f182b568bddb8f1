"""`flrwatch adopt`: take a new period as the reference, by rewriting that one setting of the monitor file."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flrwatch.flows.monitor import dry_run
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.segment.fitting import NO_CURVES
from flrwatch.schemas.editing import with_settings
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Day, Monitor
from flrwatch.schemas.project import Project, load, load_text, parse
from flrwatch.schemas.syntax import inline
from flrwatch.schemas.wording import count, printable
from flrwatch.store.reading import reading
from flrwatch.tasks.fit import fit

BLINDNESS = "SELECT segment, blindness FROM private.sight WHERE monitor = ?"


def adopt(
    file: Path, results: Path | None, monitors: list[str], segments: list[str], first: Day, last: Day
) -> int:
    project = load(file, results)
    chosen = project.select(monitors)
    if len(chosen) > 1 and not monitors:
        raise MonitorFileError("the file has several monitors; say which with --monitor")
    if segments and not all(monitor.reference.is_period for monitor in chosen):
        raise MonitorFileError("--segment needs a monitor whose reference is a period")
    period = {"from": first, "to": last}
    draft = _rewritten(project, file, {m.name: _adopted(m, segments, period) for m in chosen})
    adopted = draft.select([monitor.name for monitor in chosen])
    with dry_run(draft, adopted, fit) as run:
        lines = [line for monitor in adopted for line in _try(run, monitor, segments, first, last)]
    _replace(file, draft.text)
    print(f"{file} now has that reference. The next run closes the incidents before its end, and keeps them.")
    print("\n".join(lines))
    return 0


def _try(run: Run, monitor: Monitor, segments: list[str], first: Day, last: Day) -> Iterator[str]:
    """Refuse a reference that would switch a segment off. Else say when watching resumes."""
    end, name = monitor.calendar.between(first, last).stop, printable(monitor.name)
    if monitor.timed and end > monitor.calendar.holding(run.clock(monitor)):
        raise MonitorFileError(f"a reference to {last} is not over yet; adopt it then, or end it earlier")
    if why := run.failures.get(monitor.name):
        if not _is_unready(load(run.journal.file, run.project.results_path), monitor.name):
            raise MonitorFileError(f"monitor `{name}` would fail with that reference: {why}")
        yield f"{name} has never run, and the reference could not be tried: {why}"
        return
    problems = {
        segment: problem
        for batch in run.batches
        if batch.monitor is monitor
        for segment, problem in zip(
            batch.segments.names, run.value(fit).of(batch).problems(batch), strict=True
        )
    }
    known = _blindness(run.project, monitor)
    off = {s: why for s in segments or (known | problems) if (why := problems.get(s, NO_CURVES))}
    # One dead site must not keep the rest of a fleet from a new reference.
    refused = [s for s in off if segments or len(off) == len(known | problems) or not known.get(s)]
    if refused or not problems:
        segment = printable(f"{monitor.name} {refused[0] if refused else ''}".strip())
        raise MonitorFileError(
            f"{segment} could not be watched with that reference, so the file stays as it is: "
            f"{off[refused[0]] if refused else NO_CURVES}"
        )
    yield (
        f"{name}: watching resumes with {monitor.name_period(end)}, and the first window ends with "
        f"{monitor.name_period(end + monitor.window - 1)}."
    )
    if off:
        yield f"{name}: {count(len(off), 'segment')} that had no usable readings in it will stay blind."


def _is_unready(project: Project, name: str) -> bool:
    """Whether a monitor has never run and cannot yet, so that there is nothing to switch off."""
    if project.results_path.exists():
        return False
    with dry_run(project, project.select([name]), fit) as run:
        return bool(run.failures)


def _blindness(project: Project, monitor: Monitor) -> dict[str, str | None]:
    with suppress(StoreError), reading(project.results_path) as con:
        return dict(con.execute(BLINDNESS, [monitor.name]).fetchall())
    return {}


def _adopted(monitor: Monitor, segments: list[str], period: dict[str, Any]) -> dict[str, Any]:
    old = monitor.reference.model_dump(exclude_defaults=True)
    if not segments:
        return period | ({"frozen": True} if monitor.reference.frozen else {})
    return old | {"segments": old.get("segments", {}) | dict.fromkeys(segments, period)}


def _rewritten(project: Project, file: Path, references: dict[str, dict[str, Any]]) -> Project:
    """The project with these monitors' references replaced in its text, and every other setting as it was."""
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
