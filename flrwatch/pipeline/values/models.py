"""The value of `fit`: each reference's model, and what it expects of the periods after it."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.fit import Model
from flrcore.model.packing import pack, unpack
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value, repeated, stamps
from flrwatch.pipeline.segment.fitting import SPREAD, Fit
from flrwatch.store.arrays import Arrays, Ids, Ragged, Words
from flrwatch.store.tables import Columns

FIGURES = ("observed", "expected", "lower", "upper", "error")


@dataclass(frozen=True, eq=False)
class Fits(Rows):
    """One row for each of a batch's `bases`."""

    model: Ragged
    problem: Words
    components: Ints
    variance_share: Floats
    sizes: Floats
    terms: Words
    error: Floats
    r_squared: Floats
    left_out: Ragged
    """Pairs of a period that the model was fitted without, and 1 if that is part of an incident."""

    @classmethod
    def of(cls, ids: Ids, fits: list[Fit]) -> Self:
        models, none = [fit.model for fit in fits], np.empty(0)
        return cls(
            ids,
            Ragged.of([pack(model) if model else none for model in models]),
            np.array([fit.problem for fit in fits], object),
            np.array([fit.components for fit in fits], np.int64),
            np.array([fit.variance_share for fit in fits]),
            np.reshape([fit.sizes for fit in fits], (-1, 3)),
            np.array([(", ".join(model.terms) or "none") if model else "" for model in models], object),
            np.array([model.error if model else np.nan for model in models]),
            np.array([model.r_squared if model else np.nan for model in models]),
            Ragged.of([_left_out(model) if model else none for model in models]),
        )

    def fit(self, row: int) -> Fit:
        model = unpack(self.model.row(row)) if self.model.lengths[row] else None
        return Fit(
            model, self.problem[row], int(self.components[row]), self.variance_share[row], self.sizes[row]
        )


def _left_out(model: Model) -> Floats:
    apart = [period for e in model.episodes if e.left_out for period in range(e.first, e.last + 1)]
    return np.array([*((period, 0) for period in model.wild), *((period, 1) for period in apart)], float)


@dataclass(frozen=True, eq=False)
class Periods(Rows):
    """One row per usable period that a reference has an expectation of."""

    figures: Floats
    """(periods, FIGURES)."""


@dataclass(frozen=True, eq=False)
class LeftOut(Arrays):
    """One row per period that was left out."""

    segment: Ints
    period: Ints
    reason: Words


@dataclass(frozen=True, eq=False)
class Models(Value):
    fits: Fits
    periods: Periods
    cells: Ints
    """Which of the batch's cells the `periods` are."""
    left_out: LeftOut

    def r_squared(self, batch: Batch) -> Floats:
        """For each segment, the share of Y's variance that its model explains out of sample."""
        return self.fits.r_squared[batch.bases.edges[:-1]]

    def problems(self, batch: Batch) -> Words:
        """For each segment, why its latest period has no model to be compared with; empty if it has."""
        monitor, latest = batch.monitor, batch.bases.edges[1:] - 1
        if monitor.reference.known:
            return repeated("", len(latest))
        problems, begin = self.fits.problem[latest], batch.bases.served[latest, 0]
        for n in np.flatnonzero(batch.segments.last + 1 < begin):
            problems[n] = (
                f"the reference is still being collected; watching begins {monitor.name_period(begin[n])}"
            )
        return problems

    def quality(self, batch: Batch) -> Counter[str]:
        return Counter(
            {f"periods left out, {why}": count for why, count in Counter(self.left_out.reason).items()}
        )

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, cells, fits, left_out = batch.monitor, batch.cells[self.cells], self.fits, self.left_out
        tuned, fitted = batch.bases.edges[:-1], not monitor.reference.known
        spread, count = fits.sizes[tuned, SPREAD], len(tuned)
        return {
            "periods": {"segment": cells.segment, "period_start": stamps(monitor, cells.period)}
            | dict(zip(FIGURES, self.periods.figures.T, strict=True)),
            "excluded_curves": {
                "segment": left_out.segment,
                "period_start": stamps(monitor, left_out.period),
                "reason": left_out.reason,
            },
            "segments": {
                "excluded_curves": np.bincount(left_out.segment, minlength=count),
                "reference_spread": spread,
                "reference_r_squared": self.r_squared(batch),
                "reference_error": np.where(fitted, fits.error[tuned], np.nan),
                "reference_problem": self.problems(batch),
                "terms": np.where(fitted, fits.terms[tuned], ""),
            },
        }
