"""After each period, look back over spans of many lengths for a gap beyond the tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.errors import InputError
from flrcore.monitoring.constants import CHANCES, FEWEST, SCALAR
from flrcore.monitoring.evidence import SpanEvidence, evidence
from flrcore.monitoring.guard import grown_noise
from flrcore.monitoring.screen import rough_evidence
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import Gaps, Spans

LENGTHS = (3, 4, 5, 6, 7, 9, 10, 14, 21, 28, 42, 63, 98, 154, 238, 364)
# A long span hardly differs from the one before it, so it is judged only this often within its own length.
_LOOKS_PER_LENGTH = 7
# A span is weighed only if a rough look finds this share of the evidence that it needs.
_WORTH_WEIGHING = 0.7


@dataclass(frozen=True)
class Risk:
    """A chance `alpha` of a false alarm within `horizon` periods, which `sharing` series share at each row."""

    alpha: float
    horizon: int
    sharing: Ints | None = None

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 0.5 or not self.horizon >= 1:
            raise InputError(
                f"alpha must lie between 0 and 0.5, and horizon be at least 1; got {self.alpha} and {self.horizon}."
            )

    def threshold(self, lengths: Ints, ends: Ints) -> Floats:
        """The log E at which each span alarms."""
        chances = np.maximum(CHANCES * self.horizon / lengths, FEWEST)
        return np.log(chances / self.alpha * (1 if self.sharing is None else self.sharing[ends]))


def scan(series: ScaledResiduals, risk: Risk, first: int = 0) -> Ints:
    """For each row from `first` on, the first row of the shortest span that ends there and alarms, or -1."""
    since, lengths = np.full(len(series), -1), np.array(LENGTHS)
    later = np.arange(first, len(series)) + 1 - lengths[:, None]
    kinds, ends = np.nonzero(
        (later >= 0) & (later % np.maximum(lengths // _LOOKS_PER_LENGTH, 1)[:, None] == 0)
    )
    if not len(ends):
        return since[first:]
    ends += first
    thresholds = risk.threshold(lengths[kinds], ends) + np.log(SCALAR) * (series.residuals.shape[1] == 1)
    suspect = rough_evidence(series, lengths, kinds, ends) > _WORTH_WEIGHING * thresholds
    for kind in np.unique(kinds[suspect]):
        if len(looks := np.flatnonzero(suspect & (kinds == kind) & (since[ends] < 0))):
            spans = Spans(series, LENGTHS[kind], ends[looks])
            raised = spans.ends[weigh(spans, thresholds[looks]) > thresholds[looks]]
            since[raised] = raised - spans.length + 1
    return since[first:]


def weigh(spans: Spans, threshold: Floats | float) -> Floats:
    """Each span's log E, summed over the kinds of gap. Above `threshold`, it allows for grown noise."""
    room = (1 + spans.of(spans.series.allowance).mean(axis=1)) ** 2
    inflation = spans.of(spans.series.inflation).mean(axis=1)

    def under(gaps: Gaps, chosen: Ints | slice, factor: Floats) -> SpanEvidence:
        squares = gaps.rows[chosen] ** 2 / factor[:, None, None]
        return evidence(squares, gaps.variances, (gaps.squared_radii * room)[chosen] / factor)

    kinds = [(gaps, under(gaps, slice(None), inflation)) for gaps in spans.gaps()]
    total = sum((found.amount for _, found in kinds), np.zeros(len(spans.ends)))
    unguarded = total.copy()
    for gaps, found in kinds:
        if len(chosen := np.flatnonzero((total > threshold) & (found.amount > 0))):
            factor = np.maximum(inflation[chosen], grown_noise(spans, gaps, chosen, found, unguarded[chosen]))
            total[chosen] += under(gaps, chosen, factor).amount - found.amount[chosen]
    return total
