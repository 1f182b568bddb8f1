"""Decisions and predictions from a DataFrame, with no Prefect run and nothing kept."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from flrwatch.flows.monitor import dry_run
from flrwatch.pipeline.rows import Results, joined
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.steps import Steps
from flrwatch.schemas.errors import MonitorFileError, SourceError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, parse
from flrwatch.schemas.tables import columns_of
from flrwatch.store.tables import validated
from flrwatch.tasks.estimate import estimate
from flrwatch.tasks.points import points
from flrwatch.tasks.screen import screen
from flrwatch.tasks.segments import fitted_segments
from flrwatch.tasks.test import add_decisions, test

T = TypeVar("T")


def evaluate(
    readings: pd.DataFrame,
    monitor: Monitor | Mapping[str, Any],
    *,
    as_of: datetime | str | None = None,
    database: Path | str | None = None,
) -> pd.DataFrame:
    """Evaluate every window of `readings`, and return the rows that a run would put in `decisions`.

    `monitor` is one entry of a monitor file; `readings`, with any named index, takes the place of its
    `source`. Only periods that are over at `as_of`, by default now, are used. `database` is needed only for
    a kernel `table`.

    Raises:
        ValueError: The monitor is not valid, or the readings do not fit it.
    """
    run, results = _run_on(readings, monitor, _decide, as_of, database)
    parts = [each.named("decisions", run.monitors[0].name, 1, run.run_id) for each in results]
    columns = list(columns_of("decisions"))
    if not parts:
        return pd.DataFrame(columns=columns)
    frame = validated("decisions", joined(parts))
    return frame[columns].sort_values(["segment", "window_end"], ignore_index=True)


def _decide(step: Steps) -> Results:
    segments = fitted_segments(step)
    decisions = step(test, segments, step(estimate, segments), step(screen, segments))
    results = Results(step, [data.since for data in segments])
    add_decisions(results, step.batch, decisions)
    return results


def predict(
    readings: pd.DataFrame,
    monitor: Monitor | Mapping[str, Any],
    *,
    as_of: datetime | str | None = None,
    database: Path | str | None = None,
) -> pd.DataFrame:
    """What the reference expects of each point after it: a frame of `segment, time, observed, expected`.

    The arguments are those of `evaluate`. `observed` is NaN where Y has no reading, so X alone gives a forecast.
    `time` is local, as the readings are stamped. Numbered curves have `curve` and `position` instead.

    Raises:
        ValueError: The monitor is not valid, the readings do not fit it, or no reference could be fitted.
    """
    run, results = _run_on(readings, monitor, points, as_of, database)
    parts, problems = (
        [pd.DataFrame(part) for own, _ in results for part in own],
        [p for _, own in results for p in own],
    )
    if not parts and problems and all(problems):
        raise SourceError(f"there is nothing to predict from: {problems[0]}")
    place = {"time": "datetime64[us]"} if run.monitors[0].timed else {"curve": "int64", "position": "float64"}
    if not parts:
        types = {"segment": "str", **place, "observed": "float64", "expected": "float64"}
        return pd.DataFrame(columns=list(types)).astype(types)
    return pd.concat(parts).sort_values(["segment", *place], ignore_index=True)


def _run_on(
    readings: pd.DataFrame,
    monitor: Monitor | Mapping[str, Any],
    work: Callable[[Steps], T],
    as_of: datetime | str | None,
    database: Path | str | None,
) -> tuple[Run, list[T]]:
    if not isinstance(readings, pd.DataFrame):
        raise SourceError(f"readings must be a pandas DataFrame, not {type(readings).__name__}")
    if all(name is not None and name not in readings.columns for name in readings.index.names):
        readings = readings.reset_index()
    if isinstance(monitor, Mapping):
        monitor = parse(Monitor, monitor, "monitor")
    if not isinstance(monitor, Monitor):
        raise MonitorFileError(f"monitor must be a dict of one monitor's keys, not {type(monitor).__name__}")
    project = Project.model_construct(database=str(database) if database else None, monitors=(monitor,))
    with dry_run(project, [monitor], work, _moment(as_of), readings) as (run, results):
        for error in run.errors:
            raise error
        return run, list(results.values())


def _moment(as_of: datetime | str | None) -> datetime | None:
    if as_of is None:
        return None
    # pandas would take a number for nanoseconds since 1970.
    with suppress(ValueError):
        if isinstance(as_of, date | str | np.datetime64) and pd.notna(moment := pd.Timestamp(as_of)):
            return moment.to_pydatetime()
    raise MonitorFileError(f"as_of must be a time such as '2024-06-30', not {as_of!r}")
