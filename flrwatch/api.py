"""Decisions from a DataFrame, with no Prefect run and nothing kept."""

import tempfile
import uuid
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import parse
from flrwatch.schemas.tables import columns_of
from flrwatch.sources import Sources
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.ingest import ingest
from flrwatch.tasks.pipeline import decide, local_clock
from flrwatch.tasks.rows import decision_rows, stamped, validated
from flrwatch.tasks.runner import Runner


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
    if not isinstance(readings, pd.DataFrame):
        raise SourceError(f"readings must be a pandas DataFrame, not {type(readings).__name__}")
    if all(name is not None and name not in readings.columns for name in readings.index.names):
        readings = readings.reset_index()
    if not isinstance(monitor, Monitor):
        monitor = parse(Monitor, monitor, "monitor")
    clock = local_clock(monitor, None if as_of is None else pd.Timestamp(as_of).to_pydatetime())
    with tempfile.TemporaryDirectory(prefix="flrwatch-") as name:
        folder = Path(name)
        with Sources(Path.cwd(), None if database is None else Path(database), folder, readings) as sources:
            intake = ingest(sources, monitor, clock, folder / "cache", folder)
        parts = []
        for result in Runner().each(decide, intake.batches):
            if not isinstance(result, Batch):
                raise result
            parts.append(decision_rows(result, result.decisions.read()))
    columns = list(columns_of("decisions"))
    if not parts:
        return pd.DataFrame(columns=columns)
    frame = validated("decisions", stamped(parts, {monitor.name: 1}, str(uuid.uuid4())))
    return frame[columns].sort_values(["segment", "window_end"], ignore_index=True)
