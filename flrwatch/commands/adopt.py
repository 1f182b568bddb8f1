"""`flrwatch adopt`: take a new period as the reference, by rewriting that one setting of the monitor file."""

import shutil
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from flrwatch.schemas.editing import with_settings
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load, load_text, parse
from flrwatch.schemas.syntax import inline
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading


def adopt(file: Path, monitors: list[str], segments: list[str], first: date | int, last: date | int) -> int:
    project = load(file)
    chosen = project.select(monitors)
    if len(chosen) > 1 and not monitors:
        raise MonitorFileError("the file has several monitors; say which with --monitor")
    _check_segments(project, chosen, segments)
    period = {"from": first, "to": last}
    _replace(file, _rewritten(project, file, {m.name: _adopted(m, segments, period) for m in chosen}).text)
    print(
        f"{file} now has that reference. The next run makes a new version of the monitor, and keeps the old "
        "one's results in the superseded_ tables."
    )
    return 0


def _check_segments(project: Project, monitors: tuple[Monitor, ...], segments: list[str]) -> None:
    if segments and not all(monitor.reference.is_period for monitor in monitors):
        raise MonitorFileError("--segment needs a monitor whose reference is a period")
    with suppress(StoreError), reading(project.results_path) as con:
        states = segment_states(con)
        known = {state.segment for monitor in monitors for state in states.get(monitor.name, [])}
        if unknown := sorted(set(segments) - known):
            raise MonitorFileError(f"there is no segment `{unknown[0]}`; `flrwatch status --all` lists them")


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
            draft = load_text(text.encode(), file.absolute())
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
