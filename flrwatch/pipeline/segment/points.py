"""Observed and expected Y at every point."""

from collections.abc import Iterator

import numpy as np

from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import repeated
from flrwatch.pipeline.segment.series import series_of
from flrwatch.pipeline.segment.sheets import sheets
from flrwatch.pipeline.segment.subject import Subject
from flrwatch.pipeline.values.checked import Checked
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import Models
from flrwatch.store.tables import Columns


def points(batch: Batch, checked: Checked, curves: Curves, models: Models) -> Iterator[Columns]:
    """For each stretch that a fit serves. The readings are gridded again, since curves have their gaps filled."""
    monitor, usable = batch.monitor, curves.usable(batch, 0, len(batch.cells))
    for sheet in sheets(batch, checked, None)[1]:
        series = series_of(batch, curves, sheet.segment, without_y=True)
        for watched in Subject.of(batch, series, models.fits, sheet.segment).watched:
            periods, slots = series.periods[watched.rows], series.y.shape[1]
            rows = np.searchsorted(batch.cells.period[sheet.rows], periods)
            observed, positions = sheet.values[-1][rows], sheet.stamps
            if slots == 1:
                observed = np.where(usable[sheet.rows[rows], None], series.y[watched.rows], np.nan)
                positions = np.zeros(1)
            place: Columns = {
                "curve": np.repeat(periods, slots),
                "position": np.tile(positions, len(periods)),
            }
            if monitor.timed:
                offsets = np.rint(1e3 * positions).astype("m8[ms]")
                place = {"time": (monitor.calendar.starts(periods)[:, None] + offsets).ravel()}
            yield {
                "segment": repeated(batch.segments.names[sheet.segment], observed.size),
                **place,
                "observed": observed.ravel(),
                "expected": watched.expectation.expected.ravel() * np.sqrt(slots),
            }
