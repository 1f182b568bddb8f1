"""Smooth a batch's new curves, and add them to those that the cache has."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.gridding import Sheet
from flrcore.curves.screening import Flaw
from flrcore.curves.splines import GridSmoother, midpoints
from flrwatch.store.cache import Columns
from flrwatch.tasks.batch import Batch, basis_of
from flrwatch.tasks.identity import reuse
from flrwatch.tasks.operators import width
from flrwatch.tasks.validate import Screened

# A spline follows its trend this far past the first or last reading; any further and it is tied down.
SHORT_EDGE_GAP = 1 / 24
DEFAULT_PENALTY = 1.0
# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


def smooth(batch: Batch, screened: Screened | None) -> Columns:
    """Per cell: each variable's coordinates and flaw, and counts of bad readings. Per segment: its profile."""
    assert screened is not None
    monitor, flaw = batch.monitor, screened.flaws.max(axis=1)
    size = basis_of(monitor).size
    smoothers = {
        points: GridSmoother(midpoints(points), size)
        for points in {sheet.values.shape[1] for sheet in screened.sheets} - {1}
    }
    _choose_penalties(batch, screened, smoothers)
    fresh: Columns = {
        f"v{n}": np.zeros((len(flaw), width(monitor, v))) for n, v in enumerate(monitor.variables)
    }
    for sheet in screened.sheets:
        # A wild curve is smoothed too: where many are, they are the news and not a glitch.
        rows = np.flatnonzero(flaw[sheet.cells] <= Flaw.WILD)
        cells = sheet.cells[rows]
        coordinates = _coordinates(batch, screened, sheet, rows, smoothers)
        fresh[f"v{sheet.variable}"][cells] = np.where(np.abs(coordinates) < SMALLEST, 0, coordinates)
    fresh |= {
        "flaw": flaw,
        "culprit": screened.flaws.argmax(axis=1).astype(np.int8),
        "counts": screened.counts,
    }
    merged = reuse(batch.cell_ids, batch.curves.read(), lambda _: fresh)
    return merged | {"segment_id": batch.segment_ids, "profile": screened.profiles}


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
