"""Fit a model to each reference, and set what it expects beside what was read."""

from functools import lru_cache

import numpy as np

from flrcore.arrays import Ints
from flrcore.model.band import period_figures
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import mix, reuse
from flrwatch.pipeline.segment.fitting import fit_reference
from flrwatch.pipeline.segment.series import series_of
from flrwatch.pipeline.segment.subject import subject_of
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.timeline import Cells, runs
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import FIGURES, Fits, LeftOut, Models, Periods
from flrwatch.schemas.flaws import OF_THE_FIT
from flrwatch.schemas.monitor import Monitor


def _settings(monitor: Monitor) -> set[str]:
    return {
        "window",
        "components",
        "method",
        "terms",
        "holidays",
        *(["distance"] * (monitor.distance == "slope")),
    }


@cached(_settings, lambda batch: (batch.segments.last, batch.operator))
def fit(batch: Batch, before: Models | None, smoothed: Kept[Curves]) -> Models:
    """Fit the references that are new or changed, and predict the periods that are."""
    monitor, bases, curves = batch.monitor, batch.bases, smoothed.of(batch)
    series = lru_cache(1)(lambda segment: series_of(batch, curves, segment))
    ids = batch.ids_of(bases.segment, (bases.fitted[:, 0], bases.fitted[:, 1]))

    def fit_bases(rows: Ints) -> Fits:
        stretches = zip(bases.segment[rows], *bases.fitted[rows].T, strict=True)
        return Fits.of(
            ids[rows], [fit_reference(monitor, series(n).between(a, b), b - a) for n, a, b in stretches]
        )

    fits = reuse(ids, before and before.fits, fit_bases)
    base = bases.serving(batch.cells)
    served = (base >= 0) & ((fits.problem == "")[base] | monitor.reference.known)
    chosen = np.flatnonzero(served & curves.usable(batch, 0, len(base)))
    cells, base = batch.cells[chosen], base[chosen]
    period_ids = mix(ids[base], batch.ids_of(cells.segment, (cells.period, cells.period + 1)))

    def predict(rows: Ints) -> Periods:
        figures = np.empty((len(rows), len(FIGURES)))
        for segment, part in runs(cells.segment[rows]):
            subject = subject_of(batch, curves, fits, segment)
            new = subject.series.periods.searchsorted(cells.period[rows[part]])
            for each in subject.watched:
                first, stop = new.searchsorted([each.rows.start, each.rows.stop])
                own, residuals = new[first:stop], each.model.residuals if each.model else None
                seen = each.expectation[own - each.rows.start]
                figures[part][first:stop] = period_figures(subject.series.y[own], seen, residuals)
        return Periods(period_ids[rows], figures)

    periods = reuse(period_ids, before and before.periods, predict)
    return Models(fits, periods, chosen, _left_out(batch, curves, fits))


def _left_out(batch: Batch, curves: Curves, fits: Fits) -> LeftOut:
    """The periods that are unusable, and those of a reference period that its model does without."""
    cells, reasons = curves.left_out(batch)
    if not batch.monitor.reference.is_period:
        return LeftOut(cells.segment, cells.period, reasons)
    period, why = fits.left_out.values.astype(np.int64).reshape(-1, 2).T
    unfitted = Cells(np.repeat(batch.bases.segment, fits.left_out.lengths // 2), period)
    new = np.diff(cells.sorted().ranges(unfitted.segment, period, period + 1))[:, 0] == 0
    words = np.array([text.format(name=batch.monitor.y.label) for text in OF_THE_FIT], object)
    return LeftOut(
        np.r_[cells.segment, unfitted.segment[new]],
        np.r_[cells.period, period[new]],
        np.r_[reasons, words[why[new]]],
    )
