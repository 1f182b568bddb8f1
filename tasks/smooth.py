"""Turn a batch's new readings into curves, and add them to those that the cache has."""

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.curves.habits import Habits, resampled
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import Batch, basis_of, widths_of
from flrwatch.pipeline.checked import Checked
from flrwatch.pipeline.curves import Curves, Smoothed
from flrwatch.pipeline.identity import find, reuse
from flrwatch.pipeline.sheets import Sheet, sheets
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Ragged

# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


def _settings(monitor: Monitor) -> set[str]:
    return {"grid", "coverage", "reference", *(() if monitor.reference.is_period else ("window", "every"))}


@cached(_settings, lambda batch: (batch.segment_ids,))
def smooth(batch: Batch, before: Curves | None, validated: Kept[Checked]) -> Curves:
    """Put the new readings on their grids, judge each curve, fill its gaps, and smooth X."""
    checked, count = validated.of(batch), len(batch.monitor.variables)
    places = find(batch.segment_ids, before and before.segment_id)
    habits = {s: before.habits_of(place) for s, place in enumerate(places) if before and place >= 0}
    grids, new = sheets(batch, checked, before)
    rejected, parts = checked.rejected(count - 1), []
    for sheet in new:
        periods, (start, stop) = batch.cells.period[sheet.rows], batch.tuning[sheet.segment]
        tuning = (periods >= start) & (periods < stop)
        if sheet.segment not in habits:
            habits[sheet.segment] = [_learn(batch.monitor, n, sheet.values[n][tuning]) for n in range(count)]
        parts.append(_curves(batch, sheet, habits[sheet.segment], tuning, rejected[sheet.rows]))
    if parts:
        fresh = Smoothed.join(parts)
        cells = reuse(
            batch.cell_ids, before and before.cells, lambda rows: fresh[find(batch.cell_ids[rows], fresh.id)]
        )
    else:
        assert before
        cells = before.cells[find(batch.cell_ids, before.cells.id)]
    packed = Ragged.of([each.pack() for segment in range(len(places)) for each in habits[segment]])
    return Curves(cells, batch.segment_ids, grids, packed)


def _learn(monitor: Monitor, n: int, values: Floats) -> Habits:
    is_x = n < len(monitor.x)
    # A known slope acts on X as it was, so steadying X would itself look like a departure from it.
    steadied = is_x and not (monitor.x[n].reduce or monitor.reference.known)
    return Habits.learn(values, is_x, basis_of(monitor).size if steadied else None)


def _curves(batch: Batch, sheet: Sheet, habits: list[Habits], tuning: Bools, rejected: Bools) -> Smoothed:
    monitor, count, last = batch.monitor, len(sheet.rows), len(habits) - 1
    flaws, coordinates = np.full((count, len(habits)), Flaw.UNTUNED), []
    for n, (variable, values, own) in enumerate(zip(monitor.variables, sheet.values, habits, strict=True)):
        if values.shape[1]:
            flaws[:, n] = own.gap_flaws(values, monitor.coverage)
            if n < last:
                flaws[:, n] = np.maximum(
                    flaws[:, n], own.norms.flaws(values, tuning, variable.valid != (None, None))
                )
        width = widths_of(monitor)[n] if n < last else 1 if variable.reduce else max(values.shape[1], 1)
        coordinates.append(np.zeros((count, width)))
        # A wild X is smoothed too: where it lasts, it is the news and not a glitch.
        if (good := flaws[:, n] <= Flaw.WILD).any():
            values = values if good.all() else values[good]
            if variable.reduce:
                coordinates[n][good] = own.reduced(values, variable.reduce, sheet.readings[n])
            else:
                coordinates[n][good] = own.smoothed(values, width) if n < last else own.as_read(values)
    flaws[rejected & (flaws[:, last] != Flaw.NONE) & (flaws[:, last] != Flaw.UNTUNED), last] = Flaw.REJECTED
    flaws = np.maximum(flaws, sheet.doubts)
    flaws[batch.excluded[sheet.rows]] = Flaw.EXCLUDED
    x, y = (np.where(np.abs(c) < SMALLEST, 0, c) for c in (np.hstack(coordinates[:last]), coordinates[last]))
    x_as_read = y[:, :0]
    if monitor.reference.operator == "identity":
        x_as_read = x if monitor.y.reduce else np.zeros_like(y)
        if not monitor.y.reduce and (good := flaws[:, 0] <= Flaw.WILD).any():
            x_as_read[good] = resampled(habits[0].filled(sheet.values[0][good]), y.shape[1]) / np.sqrt(
                y.shape[1]
            )
    return Smoothed(
        batch.cell_ids[sheet.rows],
        x,
        Ragged(y.ravel(), np.full(count, y.shape[1])),
        Ragged(x_as_read.ravel(), np.full(count, x_as_read.shape[1])),
        flaw=flaws.max(axis=1),
        culprit=flaws.argmax(axis=1),
        x_flaw=flaws[:, :last].max(axis=1),
        counts=sheet.counts,
    )
