"""A finished batch as rows of the result tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.screening import Flaw
from flrcore.inference.measure import DISTANCES
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.quoting import literal
from flrwatch.store.cache import Columns
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.explain import explained_windows, section
from flrwatch.tasks.timeline import NO_PERIOD, Cells, overlong, progressions
from flrwatch.tasks.validate import COUNTED

if TYPE_CHECKING:
    import pandas as pd

BOUNDS = ("estimate", "lower", "upper")
MAY_BE_EMPTY = ("reason", "decision_fewer", "decision_more", "error")


def stamps(monitor: Monitor, periods: Ints) -> NDArray[np.datetime64]:
    """When each period starts; NaT for NO_PERIOD."""
    return np.where(periods == NO_PERIOD, np.datetime64("NaT", "us"), monitor.calendar.starts(periods))


def repeated(text: str, count: int) -> NDArray[np.object_]:
    return np.full(count, text, object)


def of_segments(batch: Batch, segment: Ints) -> Columns:
    return {"monitor": repeated(batch.monitor.name, len(segment)), "segment": batch.census.names[segment]}


def _of_windows(batch: Batch, windows: Cells) -> Columns:
    start, _ = batch.window_periods(windows)
    edges = {
        "window_start": stamps(batch.monitor, start),
        "window_end": stamps(batch.monitor, windows.period),
    }
    return of_segments(batch, windows.segment) | edges


def decision_rows(batch: Batch, tested: Columns) -> Columns:
    monitor, count = batch.monitor, len(batch.windows)
    evaluated = tested["decision"] != "not_evaluated"
    bounds = np.where(evaluated, tested["bounds"][DISTANCES.index(monitor.distance)], np.nan)
    copied = tested.keys() - {"id", "bounds", "opened", "resolved"}
    return {
        **_of_windows(batch, batch.windows),
        **{name: tested[name] for name in copied},
        **dict(zip(BOUNDS, bounds, strict=True)),
        "components": np.where(evaluated, tested["components"], np.nan),
        "distance": repeated(monitor.distance, count),
        "method": repeated(monitor.method, count),
    }


def result_rows(batch: Batch) -> dict[str, Columns]:
    """Every row that the batch's segments have, by table."""
    tested, explained = batch.decisions.read(), batch.explanations.read()
    decisions = decision_rows(batch, tested)
    flaws = batch.curves.read("flaw", "culprit")
    excluded = excluded_cells(batch, flaws)
    return {
        "decisions": decisions,
        "distances": _distances(batch, tested),
        "incidents": _incidents(batch, tested, decisions, section(explained, "incident")),
        "explanations": _explanations(batch, tested, section(explained, "window")),
        "segments": _segments(batch, flaws["flaw"], excluded[0], section(explained, "segment")),
        "excluded_curves": {
            **of_segments(batch, excluded[0].segment),
            "period_start": stamps(batch.monitor, excluded[0].period),
            "reason": excluded[1],
        },
    }


def _distances(batch: Batch, tested: Columns) -> Columns:
    evaluated = np.flatnonzero(tested["decision"] != "not_evaluated")
    bounds = np.hstack(list(tested["bounds"][:, :, evaluated]))
    return {
        **_of_windows(batch, batch.windows[np.tile(evaluated, len(DISTANCES))]),
        **dict(zip(BOUNDS, bounds, strict=True)),
        "distance": np.repeat(np.array(DISTANCES, object), len(evaluated)),
    }


def _incidents(batch: Batch, tested: Columns, decisions: Columns, dates: Columns) -> Columns:
    opened, resolved = tested["opened"], tested["resolved"]
    return {
        **{
            name: decisions[name][opened] for name in ("monitor", "segment", "distance", "tolerance", *BOUNDS)
        },
        **{name: stamps(batch.monitor, periods) for name, periods in dates.items() if name != "id"},
        "opened": decisions["window_end"][opened],
        "resolved": stamps(batch.monitor, np.r_[batch.windows.period, NO_PERIOD][resolved]),
    }


def change_rows(batch: Batch) -> Columns:
    found = batch.changes.read()
    dates = stamps(batch.monitor, found["periods"].T)
    return {
        **of_segments(batch, found["segment"]),
        **dict(zip(("change_date", "change_earliest", "change_latest"), dates, strict=True)),
        **dict(zip((*BOUNDS, "tolerance"), found["sizes"].T, strict=True)),
        "distance": repeated(batch.monitor.distance, len(found["segment"])),
    }


def _lists(rows: Floats, lengths: Ints) -> NDArray[np.object_]:
    """In single precision, as they are stored, so one absurd segment must not overflow it."""
    rows = rows.clip(-1e38, 1e38).astype(np.float32)
    return np.fromiter((row[:length] for row, length in zip(rows, lengths, strict=True)), object, len(rows))


def _explanations(batch: Batch, tested: Columns, parts: Columns) -> Columns:
    chosen = explained_windows(batch, tested)
    rows = _of_windows(batch, batch.windows[chosen]) | {n: v for n, v in parts.items() if n != "id"}
    for name, values in parts.items():
        if values.ndim == 2:
            whole = np.full(len(values), values.shape[1])
            rows[name] = _lists(
                values, tested["components"][chosen] if name == "share_by_component" else whole
            )
    return rows


def _segments(batch: Batch, flaw: NDArray[Any], excluded: Cells, references: Columns) -> Columns:
    monitor, count = batch.monitor, len(batch.census.names)
    usable = batch.census.cells[flaw == Flaw.NONE]

    # A segment that began after its reference cannot be judged, but its readings are not stale.
    arriving = (flaw <= Flaw.WILD) | ((flaw == Flaw.UNTUNED) & batch.census.complete)

    def last(cells: Cells) -> NDArray[np.datetime64]:
        periods = np.full(count, NO_PERIOD)
        np.maximum.at(periods, cells.segment, cells.period)
        return stamps(monitor, periods)

    return {
        **of_segments(batch, np.arange(count)),
        "first_period": stamps(monitor, batch.census.first),
        "last_curve": last(batch.census.cells[arriving]),
        "last_window_end": last(batch.windows),
        "usable_curves": np.bincount(usable.segment, minlength=count),
        "excluded_curves": np.bincount(excluded.segment, minlength=count),
        "reference_spread": references["reference_spread"],
        "reference_r_squared": references["reference_r_squared"],
        "reference_change": stamps(monitor, references["reference_change"]),
    }


def excluded_cells(batch: Batch, flaws: Columns) -> tuple[Cells, NDArray[np.object_]]:
    """Each period left out since its segment began, with the reason."""
    census = batch.census
    stray = overlong(census.first, census.horizon)
    # Where a segment has as many cells as periods, only flawed ones need be looked at.
    holed = ~stray & (np.bincount(census.cells.segment) <= census.horizon - census.first)
    every = progressions(census.first, np.where(holed, census.horizon, census.first - 1))
    empty = every[np.diff(census.cells.ranges(every.segment, every.period, every.period + 1))[:, 0] == 0]
    rows = np.flatnonzero((flaws["flaw"] != Flaw.NONE) & ~stray[census.cells.segment])
    flawed = census.cells[rows]
    flaw = np.r_[flaws["flaw"][rows], np.where(batch.left_out(empty.period), Flaw.EXCLUDED, Flaw.EMPTY)]
    codes, which = np.unique(
        flaw << 8 | np.r_[flaws["culprit"][rows], np.zeros(len(empty), int)], return_inverse=True
    )
    reasons = np.array([describe_flaw(batch.monitor, *divmod(int(code), 256)) for code in codes], object)
    return Cells(np.r_[flawed.segment, empty.segment], np.r_[flawed.period, empty.period]), reasons[which]


def quality_counts(batch: Batch) -> Counter[str]:
    """How many readings were dropped or merged, and how many periods left out for each reason."""
    found = batch.curves.read("flaw", "culprit", "counts")
    counts = Counter(dict(zip(COUNTED, found["counts"].sum(axis=0).tolist(), strict=True)))
    reasons = Counter(excluded_cells(batch, found)[1])
    return counts + Counter({f"periods left out, {reason}": count for reason, count in reasons.items()})


def stamped(parts: Sequence[Columns], versions: Mapping[str, int], run_id: str) -> Columns:
    """Join batches' rows, and add the version and the run."""
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    numbers = [versions[part["monitor"][0]] if len(part["monitor"]) else 0 for part in parts]
    version = np.repeat(numbers, [len(part["monitor"]) for part in parts])
    return rows | {"version": version, "run_id": repeated(run_id, len(version))}


def validated(table: str, columns: Columns) -> "pd.DataFrame":
    """The rows as a frame that the table's pandera model has passed."""
    import pandas as pd

    from flrwatch.schemas.tables import TABLES

    schema = TABLES[table].to_schema()
    typed = {}
    for name, values in columns.items():
        kind = str(schema.columns[name].dtype)
        if name in MAY_BE_EMPTY:
            values = np.where(values == "", np.array(None), values)
        typed[name] = pd.Series(
            values, dtype="str" if kind.startswith("str") else "Int64" if kind == "Int64" else None
        )
    return schema.validate(pd.DataFrame(typed), inplace=True)


def insert(
    con: duckdb.DuckDBPyConnection, table: str, rows: Sequence[Mapping[str, object]], check: bool = False
) -> None:
    """Add a few rows. Loading pandera for `check` would double the time of a run with nothing new."""
    if not rows:
        return
    if check:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        validated(table, {name: np.array(values) for name, values in columns.items()})
    values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
    con.execute(f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {values}")
