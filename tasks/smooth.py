"""Smooth a batch's new curves, and add them to those that the cache has."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.gridding import Sheet
from flrcore.curves.screening import Flaw
from flrcore.curves.splines import GridSmoother, midpoints
from flrwatch.pipeline.batch import Batch, basis_of
from flrwatch.pipeline.checked import Checked
from flrwatch.pipeline.curves import Curves, Smoothed
from flrwatch.pipeline.identity import reuse
from flrwatch.pipeline.operators import width
from flrwatch.pipeline.sheets import Screened
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.schemas.monitor import Monitor

# A spline follows its trend this far past the first or last reading; any further and it is tied down.
SHORT_EDGE_GAP = 1 / 24
DEFAULT_PENALTY = 1.0
# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


def _settings(monitor: Monitor) -> set[str]:
    return {"grid", "coverage", "reference", *(() if monitor.reference.is_period else ("window", "every"))}


@cached(_settings, lambda batch: (batch.segment_ids,))
def smooth(batch: Batch, before: Curves | None, checked: Kept[Checked]) -> Curves:
    """Put the new readings on their grids, judge each curve, and smooth it."""
    screened = Screened(batch, before)
    screened.take(batch, checked.of(batch).readings(batch, screened.rows))
    monitor, flaw = batch.monitor, screened.flaws.max(axis=1)
    size = basis_of(monitor).size
    smoothers = {
        points: GridSmoother(midpoints(points), size)
        for points in {sheet.values.shape[1] for sheet in screened.sheets} - {1}
    }
    _choose_penalties(batch, screened, smoothers)
    fresh = [np.zeros((len(flaw), width(monitor, variable))) for variable in monitor.variables]
    for sheet in screened.sheets:
        # A wild curve is smoothed too: where many are, they are the news and not a glitch.
        rows = np.flatnonzero(flaw[sheet.cells] <= Flaw.WILD)
        cells = sheet.cells[rows]
        coordinates = _coordinates(batch, screened, sheet, rows, smoothers)
        fresh[sheet.variable][cells] = np.where(np.abs(coordinates) < SMALLEST, 0, coordinates)
    ids, culprit = batch.cell_ids[screened.rows], screened.flaws.argmax(axis=1)
    new = Smoothed(ids, np.hstack(fresh[:-1]), fresh[-1], flaw.astype(np.int64), culprit, screened.counts)
    return Curves(
        reuse(batch.cell_ids, before and before.cells, lambda _: new), batch.segment_ids, screened.profiles
    )


def _choose_penalties(batch: Batch, screened: Screened, smoothers: dict[int, GridSmoother]) -> None:
    penalties = screened.profiles["penalty"]
    for sheet in screened.sheets:
        good = screened.tuning[sheet.cells] & (screened.flaws[sheet.cells, sheet.variable] == Flaw.NONE)
        if good.any() and (smoother := smoothers.get(sheet.values.shape[1])):
            segments = screened.cells.segment[sheet.cells[good]]
            penalties[np.unique(segments), sheet.variable] = smoother.choose_penalties(
                sheet.values[good], segments
            )
    penalties[penalties == 0] = DEFAULT_PENALTY
    if batch.monitor.reference.known:
        # Smoothing one side more than the other would itself look like a departure from the known slope.
        penalties[:] = penalties.min(axis=1, keepdims=True)


def _coordinates(
    batch: Batch, screened: Screened, sheet: Sheet, rows: Ints, smoothers: dict[int, GridSmoother]
) -> Floats:
    values = sheet.values if len(rows) == len(sheet.values) else sheet.values[rows]
    reduce, basis = batch.monitor.variables[sheet.variable].reduce, basis_of(batch.monitor)
    points = values.shape[1]
    if points == 1:
        return values if reduce else values * basis.one
    if reduce in ("min", "max"):
        return np.asarray((np.fmin if reduce == "min" else np.fmax).reduce(values, axis=1, keepdims=True))
    for side in (values, values[:, ::-1]):
        loose = np.flatnonzero(np.isnan(side[:, : int(SHORT_EDGE_GAP * points) + 1]).all(axis=1))
        side[loose, 0] = side[loose, np.isnan(side[loose]).argmin(axis=1)]
    segments, profiles = screened.cells.segment[sheet.cells[rows]], screened.profiles[:, sheet.variable]
    coordinates = smoothers[points].coordinates(values, profiles["penalty"][segments])
    if reduce is None:
        return coordinates
    # Residuals sum to 0, so this is the mean of the readings with the gaps filled in.
    mean = coordinates @ basis.at(midpoints(points)).mean(axis=0)
    return np.asarray(mean * profiles["readings"][segments] if reduce == "sum" else mean)[:, None]
