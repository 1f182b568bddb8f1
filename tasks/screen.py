"""Find the periods whose readings are zero, stuck or a spike, and make their rows of `incidents`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Ints
from flrcore.monitoring.fault_incidents import FaultIncident, fault_incidents
from flrcore.monitoring.faults import KINDS, NO_FAULTS, STUCK, FaultLimits, Faults, find_faults, lookback
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.rows import Results, single
from flrwatch.pipeline.steps import step
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import SPREAD, Fit, expectation, references, tolerances
from flrwatch.tasks.segments import SegmentData

Record = dict[str, Any]
"""A row of a table, with periods in place of times."""


@dataclass(frozen=True)
class Screened:
    """The verdict on the readings of each period that a segment watches.

    Attributes:
        limits: What is normal under each of its fits, if that watches any period.
        since: The watermark of later steps. It is lowered when earlier spikes prove to last.
    """

    periods: Ints
    faults: Faults
    limits: tuple[FaultLimits | None, ...]
    since: int

    def count_in(self, first: Ints, last: Ints, dead: bool = False) -> Ints:
        """Count the periods of each window that say nothing of the relation, or only those that are zero or stuck."""
        faulty = self.periods[self.faults.kinds >= STUCK if dead else self.faults.excluded]
        return faulty.searchsorted(last, "right") - faulty.searchsorted(first)


@step({"distance", "tolerance"})
def screen(
    batch: Batch, before: tuple[Screened, ...] | None, segments: Sequence[SegmentData]
) -> tuple[Screened, ...]:
    """Judge the readings of each period from the segment's watermark on."""
    return tuple(map(_advance, segments, before or (None,) * len(segments)))


def watched_rows(data: SegmentData) -> Ints:
    return np.flatnonzero(data.models.predictions.fit >= 0)


def _advance(data: SegmentData, old: Screened | None) -> Screened:
    monitor, rows, since = data.monitor, watched_rows(data), data.since if old else BEGINNING
    seen, series, cycle = data.models.predictions[rows], data.series[rows], monitor.calendar.cycle
    kept = done = int(seen.period.searchsorted(since))
    earlier = old.faults if old else NO_FAULTS
    faults, limits = earlier.before(kept), []
    for n, (fitted, _) in enumerate(references(monitor, data.segment, data.curves.tuning)):
        limits.append(old.limits[n] if old and n < len(old.limits) and fitted.stop <= since else None)
        if (stop := int(seen.fit.searchsorted(n, "right"))) > done:
            fit = data.models.fits[n]
            own = limits[n] = limits[n] or _limits(data, fit, fitted)
            first = max(done - lookback(cycle), 0)
            new, recent = seen[first:stop], Faults(faults.kinds[first:], faults.lasting[first:])
            slack = _tolerance(monitor, fit) + new.allowance
            found = find_faults(new.period, series[first:stop].y, new.expected, slack, own, cycle, recent)
            kinds = np.append(faults.kinds[:first], found.kinds)
            faults = Faults(kinds, np.append(faults.lasting[:first], found.lasting))
            done = stop
    moved = np.flatnonzero(faults.excluded[:kept] != earlier.excluded[:kept])
    return Screened(seen.period, faults, tuple(limits), int(seen.period[moved[0]]) if len(moved) else since)


def _limits(data: SegmentData, fit: Fit, fitted: range) -> FaultLimits:
    monitor, reference = data.monitor, data.series.between(fitted.start, fitted.stop)
    if not len(reference):
        reference = data.series.between(fitted.start, data.segment.last + 1)[:1]
    expected = expectation(reference, fit.model).expected
    if fit.model and not monitor.reference.known:
        errors = fit.model.residuals
    else:
        # No fit has left the outliers out, so the worst tenth goes.
        errors = reference.y - expected
        errors = errors[np.argsort(squared_norms(errors))[: len(errors) - len(errors) // 10]]
    return FaultLimits.learn(reference.y, expected, errors, _week(monitor))


def _tolerance(monitor: Monitor, fit: Fit) -> float:
    """Return the tolerance in Y's unit. That of a slope has another, so a tenth of Y's spread stands in."""
    tolerance = float(tolerances(monitor, fit.sizes))
    if monitor.distance == "slope" and tolerance > 0:
        return float(np.nan_to_num(fit.sizes[SPREAD]) / 10)
    return tolerance


def _week(monitor: Monitor) -> int:
    """Return the periods in a week. Numbered curves count as days."""
    return SECONDS["week"] // (monitor.calendar.length if monitor.timed else SECONDS["day"])


def with_faults(data: SegmentData, screened: Screened, changes: Sequence[Record]) -> tuple[Record, ...]:
    """Return the incidents on the relation, followed by those on the readings.

    A change that began as a spike keeps that spike's `opened`, and so its identity.
    """
    if not screened.faults.kinds.any():
        return tuple(changes)
    periods = screened.periods
    spans = [range(*periods.searchsorted([each["change_date"], each["opened"] + 1])) for each in changes]
    found, began = fault_incidents(screened.faults, 2 * _week(data.monitor), spans)
    earlier, records = {}, []
    for n, (each, row) in enumerate(zip(changes, began, strict=True)):
        if row is not None and (n == 0 or periods[row] > changes[n - 1]["opened"]):
            earlier[each["opened"]] = int(periods[row])
    for each in changes:
        links = ["opened", "returns_to", *["resolved"] * (each.get("ended_by") == "change")]
        moved = each | {name: earlier[each[name]] for name in links if each.get(name) in earlier}
        records.append(
            moved | {name: min(moved[name], moved["opened"]) for name in ("change_date", "change_earliest")}
        )
    return (*records, *(_record(data, periods, each) for each in found))


def _record(data: SegmentData, periods: Ints, found: FaultIncident) -> Record:
    monitor, seen = data.monitor, data.models.predictions
    rows = seen.period.searchsorted(periods[list(found.rows)])
    observed, expected = data.series[rows].y, seen[rows].expected
    root = np.sqrt(observed.shape[1])
    gaps, usual = root * (observed - expected).mean(axis=0), float(root * expected.mean())
    tolerance = tolerances(monitor, data.models.fits[seen.fit[rows[0]]].sizes)
    ends = {"recovered": found.recovered, "resolved": found.resolved, "last_seen": found.rows[-1]}
    return {
        **dict.fromkeys(
            ("opened", "change_date", "change_earliest", "change_latest"), int(periods[found.opened])
        ),
        **{name: None if row is None else int(periods[row]) for name, row in ends.items()},
        "kind": KINDS[found.kind],
        "ended_by": found.ended_by,
        "distance": monitor.distance,
        "tolerance": float(tolerance),
        "opened_by": "alarm",
        "gradual": False,
        "n_periods": len(rows),
        "gap": float(gaps.mean()),
        "gap_percent": float(100 * gaps.mean() / (abs(usual) or np.nan)),
        "gap_by_position": single(gaps),
        "expected_total": usual * len(rows) * data.period_total,
        "reading": found.reading(observed, expected),
    }


def add_faults(results: Results, screened: Sequence[Screened]) -> None:
    """Mark the new rows of `periods` that say nothing of the relation."""
    kinds = [
        (each.faults.kinds * each.faults.excluded)[each.periods.searchsorted(since) :]
        for each, since in zip(screened, results.since, strict=True)
    ]
    results.tables["periods"]["fault"] = np.array([None, *KINDS[1:]], object)[np.concatenate(kinds)]
