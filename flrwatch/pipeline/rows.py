"""Values as rows of the result tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.timeline import NO_PERIOD, Cells
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Arrays, Words
from flrwatch.store.tables import Columns

BOUNDS = ("estimate", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Value(Arrays):
    """What a cached step makes of one batch."""

    def tables(self, batch: Batch) -> dict[str, Columns]:
        """Its part in the results. Several values may each give some columns of the same rows."""
        return {}

    def quality(self, batch: Batch) -> Counter[str]:
        """How often each kind of flaw occurred."""
        return Counter()


def stamps(monitor: Monitor, periods: Ints) -> NDArray[np.datetime64]:
    """When each period starts; NaT for NO_PERIOD."""
    return np.where(periods == NO_PERIOD, np.datetime64("NaT", "us"), monitor.calendar.starts(periods))


def repeated(text: str, count: int) -> Words:
    return np.array([text], object).repeat(count)


def lists(rows: Floats, lengths: Ints | None = None) -> NDArray[np.object_]:
    """For a column of lists. They are stored in single precision, which one absurd segment must not overflow."""
    rows = rows.clip(-1e38, 1e38).astype(np.float32)
    cut = rows if lengths is None else (row[:length] for row, length in zip(rows, lengths, strict=True))
    return np.fromiter(cut, object, len(rows))


def of_windows(batch: Batch, windows: Cells) -> Columns:
    start, _ = batch.window_periods(windows)
    return {
        "segment": windows.segment,
        "window_start": stamps(batch.monitor, start),
        "window_end": stamps(batch.monitor, windows.period),
    }


def named(batch: Batch, rows: Columns, version: int) -> Columns:
    """With the monitor's name and version, and the segments' names.

    Until then segments go by their numbers, since text is slow and most rows are already stored.
    """
    count = len(rows["segment"])
    return rows | {
        "monitor": repeated(batch.monitor.name, count),
        "segment": batch.segments.names[rows["segment"]],
        "version": np.full(count, version),
    }


def stamped(parts: Sequence[Columns], run_id: str) -> Columns:
    """Join batches' rows, and add the run."""
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return rows | {"run_id": repeated(run_id, len(rows["segment"]))}
