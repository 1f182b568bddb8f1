"""`flrwatch adopt`: take a new period as the reference, by rewriting that one setting of the monitor file."""

import shutil
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.store.connection import reading
from flrwatch.store.overview import segment_states


def adopt(file: Path, monitors: list[str], segments: list[str], first: date | int, last: date | int) -> int:
    project = load(file)
    chosen = project.select(monitors)
    if len(chosen) > 1 and not monitors:
        raise MonitorFileError("the file has several monitors; say which with --monitor")
    _check_segments(project, chosen, segments)
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 10**6
    editor.indent(sequence=4, offset=2)
    content = editor.load(file)
    for monitor, entry in zip(project.monitors, content["monitors"], strict=True):
        if monitor in chosen:
            entry["reference"] = _adopted(monitor, segments, {"from": first, "to": last})
        elif "reference" not in dict(entry.non_merged_items()):
            # It inherits its reference through an alias, perhaps from the monitor that is being changed.
            entry["reference"] = _in_one_line(monitor.reference.model_dump(exclude_defaults=True))
    target = file.resolve()
    draft = target.with_name(f".{target.name}.draft")
    try:
        editor.dump(content, draft)
        load(draft)
        shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise MonitorFileError(f"cannot rewrite {file}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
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


def _adopted(monitor: Monitor, segments: list[str], period: dict[str, Any]) -> CommentedMap:
    old = monitor.reference.model_dump(exclude_defaults=True)
    if not segments:
        return _in_one_line(period | ({"frozen": True} if monitor.reference.frozen else {}))
    own = old.get("segments", {}) | dict.fromkeys(segments, period)
    return CommentedMap(old | {"segments": {name: _in_one_line(stretch) for name, stretch in own.items()}})


def _in_one_line(settings: dict[str, Any]) -> CommentedMap:
    # Copies of the dates, or one that is used twice would be written as an alias.
    mapping = CommentedMap({key: v.replace() if isinstance(v, date) else v for key, v in settings.items()})
    mapping.fa.set_flow_style()
    return mapping
