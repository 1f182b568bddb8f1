"""Observed and expected Y at every point, for `flrwatch.predict`."""

from collections.abc import Iterator

import numpy as np

from flrcore.arrays import Floats
from flrwatch.pipeline.rows import repeated
from flrwatch.pipeline.steps import Steps
from flrwatch.store.tables import Columns
from flrwatch.tasks.fit import expectation, references
from flrwatch.tasks.gridding import regridded
from flrwatch.tasks.segments import SegmentData, fitted_segments


def points(step: Steps) -> tuple[list[Columns], list[str]]:
    """Return a batch's points, and each fit's problem."""
    segments = fitted_segments(step)
    # Curves have their gaps filled, so the readings are gridded again.
    read = regridded(step.batch, [data.timeline for data in segments], range(len(segments)))
    parts = [part for n, data in enumerate(segments) for part in _of_segment(data, read[n].values[-1])]
    return parts, [fit.problem for data in segments for fit in data.models.fits]


def _of_segment(data: SegmentData, y: Floats) -> Iterator[Columns]:
    monitor, curves, grid = data.monitor, data.curves, data.curves.grids[-1]
    whole = curves.series(data.batch, without_y=True)
    periods = references(monitor, data.segment, curves.tuning)
    for fit, (_, watched) in zip(data.models.fits, periods, strict=True):
        series = whole.between(watched.start, watched.stop)
        if not (len(series) and (fit.model or monitor.reference.known)):
            continue
        rows, slots = curves.rows.period.searchsorted(series.periods), series.y.shape[1]
        observed, positions = y[rows], grid.left + grid.step * (np.arange(grid.points) + grid.lead)
        if slots == 1:
            observed, positions = np.where(curves.usable[rows, None], series.y, np.nan), np.zeros(1)
        place: Columns = {
            "curve": np.repeat(series.periods, slots),
            "position": np.tile(positions, len(series)),
        }
        if monitor.timed:
            offsets = np.rint(1e3 * positions).astype("m8[ms]")
            place = {"time": (monitor.calendar.starts(series.periods)[:, None] + offsets).ravel()}
        yield {
            "segment": repeated(data.name, observed.size),
            **place,
            "observed": observed.ravel(),
            "expected": expectation(series, fit.model).expected.ravel() * np.sqrt(slots),
        }
