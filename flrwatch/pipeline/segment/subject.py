"""One segment as the steps after `fit` see it: its curves, and what its references expect of them."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from flrcore.arrays import Floats, Ints
from flrcore.model.fit import Expectation, Model
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.fitting import Fit, expectation
from flrwatch.pipeline.segment.series import Series, series_of
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import Fits
from flrwatch.schemas.monitor import Monitor


@dataclass(frozen=True)
class Watched:
    """The periods that one fit serves."""

    rows: slice
    expectation: Expectation
    model: Model | None
    """None under a known reference."""
    sizes: Floats


@dataclass(frozen=True)
class Subject:
    monitor: Monitor
    operator: Floats | None
    series: Series
    fits: Fits
    bases: range
    """Its rows of `fits`."""
    served: Ints
    """(bases, 2): where the periods that each serves start and stop."""

    @classmethod
    def of(cls, batch: Batch, series: Series, fits: Fits, segment: int) -> "Subject":
        start, stop = batch.bases.edges[segment : segment + 2]
        return cls(
            batch.monitor, batch.operator, series, fits, range(start, stop), batch.bases.served[start:stop]
        )

    @cached_property
    def fit(self) -> Fit:
        """That of the tuning stretch."""
        return self.fits.fit(self.bases[0])

    def expect(self, rows: slice | Ints, fit: Fit) -> Expectation:
        """What one of its fits, or else a known slope, expects of these rows."""
        if self.monitor.reference.lag:
            return expectation(self.monitor, self.operator, self.series[rows], fit.model)
        return self._expectation[rows]

    @cached_property
    def _expectation(self) -> Expectation:
        return expectation(self.monitor, self.operator, self.series, self.fit.model)

    @cached_property
    def watched(self) -> list[Watched]:
        """The periods after the reference, in one stretch, or under a lag in one for each `window`.

        A stretch with no usable period, or whose reference could not be fitted, is left out.
        """
        known, found = self.monitor.reference.known, []
        for base, (start, stop) in zip(
            self.bases, self.series.periods.searchsorted(self.served), strict=True
        ):
            fit, rows = self.fit if base == self.bases[0] else self.fits.fit(base), slice(start, stop)
            if start < stop and (fit.model or known):
                found.append(Watched(rows, self.expect(rows, fit), None if known else fit.model, fit.sizes))
        return found


_subjects: WeakKeyDictionary[Curves, dict[int, Subject]] = WeakKeyDictionary()


def subject_of(batch: Batch, curves: Curves, fits: Fits, segment: int) -> Subject:
    """Steps that share their `curves` share this too, and so predict each period once between them."""
    known = _subjects.setdefault(curves, {})
    if segment not in known:
        known[segment] = Subject.of(batch, series_of(batch, curves, segment), fits, segment)
    return known[segment]
