"""Every change above the tolerance in each segment's whole history."""

from collections.abc import Iterator, Sequence

import numpy as np

from flrcore.monitoring.change import relevant_changes
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import BOUNDS, Results, from_records, stamp
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import tolerances
from flrwatch.tasks.screen import Record
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.watch import DATES, Watched

SIZES = (*BOUNDS, "tolerance")


@step()
def search_history(
    batch: Batch,
    before: tuple[Record, ...] | None,
    segments: Sequence[SegmentData],
    watched: Sequence[Watched],
) -> tuple[Record, ...]:
    """Search each segment's whole history, and add the onsets of incidents that are too short or new for that."""
    records = []
    for n, (data, own) in enumerate(zip(segments, watched, strict=True)):
        found = list(_searched(data))
        found += [
            {name: incident[name] for name in (*DATES, *SIZES)}
            for incident in own.incidents
            if "estimate" in incident
            and not any(
                incident["change_earliest"] <= each["change_latest"]
                and incident["opened"] >= each["change_earliest"]
                for each in found
            )
        ]
        records += [each | {"segment": n, "distance": batch.monitor.distance} for each in found]
    return tuple(records)


def _searched(data: SegmentData) -> Iterator[Record]:
    monitor, series, fit = data.monitor, data.series, data.fit
    if np.isnan(tolerance := float(tolerances(monitor, fit.sizes))) or not series.scales.all():
        return
    # The search fits straight lines, to which a bend or a season that the model knows would be a change.
    y = series.y - data.models.predictions.expected if fit.model and monitor.reference.is_period else series.y
    settings = fit.components, monitor.distance, monitor.alpha, monitor.method
    for change in relevant_changes(series.x, y, tolerance, *settings):
        periods = series.periods[[change.index, change.earliest, change.latest]].tolist()
        sizes = change.estimate, change.lower, change.upper, tolerance
        yield dict(zip((*DATES, *SIZES), (*periods, *sizes), strict=True))


def add_changes(results: Results, monitor: Monitor, changes: Sequence[Record]) -> None:
    rows = [each | {name: stamp(monitor, each[name]) for name in DATES} for each in changes]
    results.replace("change_points", from_records(rows))
