"""What a batch adds to the result tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrwatch.pipeline.batch import BEGINNING
from flrwatch.pipeline.steps import Steps
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Strings
from flrwatch.store.tables import Columns

BOUNDS = ("estimate", "lower", "upper")
NO_PERIOD = np.iinfo(np.int64).min


class Results:
    """A batch's new rows. In `segment` they have the segment's place in the batch.

    Attributes:
        since: For each segment, the period from which the stored rows are out of date.
        replaced: For each table and segment, the period from which the new rows replace the stored ones.
        quality: How often each kind of flaw occurs in all the batch's periods.
    """

    def __init__(self, steps: Steps, since: Sequence[int]) -> None:
        """The watermarks `since` hold only if the tables have the rows that the steps advanced from."""
        batch = steps.batch
        goes_on = steps.previous and batch.key(steps.previous) in batch.written
        self.names: Strings = np.array([segment.name for segment in batch.segments], object)
        self.since = np.array(since if goes_on else [BEGINNING] * len(since))
        self.tables: dict[str, Columns] = {}
        self.replaced: dict[str, Ints] = {}
        self.quality: Counter[str] = Counter()

    def extend(self, table: str, columns: Columns) -> None:
        """Give a table that grows with time its rows from `since` on."""
        self.tables[table], self.replaced[table] = columns, self.since

    def replace(self, table: str, columns: Columns, changed: Bools | bool = True) -> None:
        """Give all the rows of the segments that have `changed`. Several steps may each give some of their columns."""
        self.tables[table] = self.tables.get(table, {}) | columns
        self.replaced[table] = np.where(np.broadcast_to(changed, len(self.names)), BEGINNING, FAR_PERIOD)

    def named(self, table: str, monitor: str, version: int, run_id: str) -> Columns:
        """Return a table's rows as they are stored."""
        rows = self.tables[table]
        count = len(rows["segment"])
        return rows | {
            "monitor": repeated(monitor, count),
            "segment": self.names[rows["segment"].astype(np.int64)],
            "version": np.full(count, version),
            "run_id": repeated(run_id, count),
        }


def joined(parts: Sequence[Columns]) -> Columns:
    parts = [part for part in parts if len(part["segment"])] or parts[:1]
    return {
        name: np.concatenate(
            [part[name] if name in part else np.full(len(part["segment"]), None) for part in parts]
        )
        for name in set().union(*parts)
    }


def from_records(records: Sequence[Mapping[str, object]]) -> Columns:
    """Return the columns of a few rows, with None where a row lacks one."""
    names = {"segment"}.union(*records)
    return {
        name: np.fromiter((record.get(name) for record in records), object, len(records)) for name in names
    }


def stamps(monitor: Monitor, periods: ArrayLike) -> NDArray[np.datetime64]:
    """Return when each period starts, with NaT for NO_PERIOD."""
    return np.where(
        np.equal(periods, NO_PERIOD), np.datetime64("NaT", "us"), monitor.calendar.starts(periods)
    )


def stamp(monitor: Monitor, period: int | None) -> np.datetime64:
    found: np.datetime64 = stamps(monitor, [NO_PERIOD if period is None else period])[0]
    return found


def repeated(text: str, count: int) -> Strings:
    return np.array([text], object).repeat(count)


def single(values: Floats) -> NDArray[np.float32]:
    """Return values in the precision that lists are stored in, which one absurd segment must not overflow."""
    return values.clip(-1e38, 1e38).astype(np.float32)


def lists(rows: Iterable[Floats]) -> NDArray[Any]:
    """Return a column of lists."""
    return np.fromiter(single(rows) if isinstance(rows, np.ndarray) else map(single, rows), object)


def of_windows(monitor: Monitor, segment: Ints, end: Ints) -> Columns:
    return {
        "segment": segment,
        "window_start": stamps(monitor, end + 1 - monitor.window),
        "window_end": stamps(monitor, end),
    }
