"""Decisions and predictions from a DataFrame, with no Prefect run and nothing kept."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from flrwatch.flows.monitor import dry_run
from flrwatch.pipeline.rows import Value, stamped
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.segment.points import points
from flrwatch.pipeline.steps import Step
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, parse
from flrwatch.schemas.tables import columns_of
from flrwatch.store.tables import validated
from flrwatch.tasks.fit import fit
from flrwatch.tasks.smooth import smooth
from flrwatch.tasks.test import test
from flrwatch.tasks.validate import validate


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
    with _run_on(readings, monitor, test, as_of, database) as run:
        parts = [run.value(test).of(batch).tables(batch)["decisions"] for batch in run.batches]
    columns = list(columns_of("decisions"))
    if not parts:
        return pd.DataFrame(columns=columns)
    frame = validated("decisions", stamped(parts, {run.monitors[0].name: 1}, run.run_id))
    return frame[columns].sort_values(["segment", "window_end"], ignore_index=True)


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
    with _run_on(readings, monitor, fit, as_of, database) as run:
        values = [
            (batch, run.value(validate).of(batch), run.value(smooth).of(batch), run.value(fit).of(batch))
            for batch in run.batches
        ]
        parts = [pd.DataFrame(part) for each in values for part in points(*each)]
        problems = [problem for *_, models in values for problem in models.fits.problem]
    if not parts and problems and all(problems):
        raise SourceError(f"there is nothing to predict from: {problems[0]}")
    place = ["time"] if run.monitors[0].timed else ["curve", "position"]
    if not parts:
        return pd.DataFrame(columns=["segment", *place, "observed", "expected"])
    return pd.concat(parts).sort_values(["segment", *place], ignore_index=True)


@contextmanager
def _run_on(
    readings: pd.DataFrame,
    monitor: Monitor | Mapping[str, Any],
    last_step: Step[..., Value],
    as_of: datetime | str | None,
    database: Path | str | None,
) -> Iterator[Run]:
    if not isinstance(readings, pd.DataFrame):
        raise SourceError(f"readings must be a pandas DataFrame, not {type(readings).__name__}")
    if all(name is not None and name not in readings.columns for name in readings.index.names):
        readings = readings.reset_index()
    if not isinstance(monitor, Monitor):
        monitor = parse(Monitor, monitor, "monitor")
    project = Project.model_construct(
        database=None if database is None else Path(database), monitors=(monitor,)
    )
    moment = None if as_of is None else pd.Timestamp(as_of).to_pydatetime()
    with dry_run(project, [monitor], last_step, moment, readings) as run:
        for error in run.errors:
            raise error
        yield run
