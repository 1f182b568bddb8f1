"""After each period, look back over spans of many lengths for a gap beyond the tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.errors import InputError
from flrcore.monitoring.constants import CHANCES, SHORT
from flrcore.monitoring.evidence import Evidence, evidence
from flrcore.monitoring.guard import grown_noise
from flrcore.monitoring.series import Series
from flrcore.monitoring.spans import Gaps, Spans

LENGTHS = (3, 4, 6, 9, 14, 21, 28, 42, 63, 98, 154, 238, 364)
# A long span hardly differs from the one before it, so it is judged only this often within its own length.
_LOOKS_PER_LENGTH = 7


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

    def threshold(self, spans: Spans) -> Floats | float:
        """The log E at which each span alarms."""
        chances = max(self.horizon / spans.length, 1) * (CHANCES + SHORT / spans.length)
        return np.log(chances / self.alpha * (1 if self.sharing is None else self.sharing[spans.ends]))


def scan(series: Series, risk: Risk, first: int = 0) -> Ints:
    """For each row from `first` on, the first row of the shortest span that ends there and alarms, or -1."""
    n = len(series)
    since = np.full(n, -1)
    for length in reversed(LENGTHS):
        step = max(1, length // _LOOKS_PER_LENGTH)
        end = length - 1 + step * max(0, -((length - 1 - first) // step))
        if end < n:
            spans = Spans(series, length, end, step, (n - 1 - end) // step + 1)
            threshold = risk.threshold(spans)
            raised = spans.ends[weigh(spans, threshold) > threshold]
            since[raised] = raised - length + 1
    return since[first:]


def weigh(spans: Spans, threshold: Floats | float) -> Floats:
    """Each span's log E, summed over the kinds of gap. Above `threshold`, it allows for grown noise."""
    room = (1 + spans.of(spans.series.allowance).mean(axis=1)) ** 2
    inflation = spans.of(spans.series.inflation).mean(axis=1)

    def under(gaps: Gaps, chosen: Ints | slice, factor: Floats) -> Evidence:
        squares = gaps.rows[chosen] ** 2 / factor[:, None, None]
        return evidence(squares, gaps.variances, (gaps.squared_radii * room)[chosen] / factor)

    kinds = [(gaps, under(gaps, slice(None), inflation)) for gaps in spans.gaps()]
    total = sum((found.amount for _, found in kinds), np.zeros(spans.count))
    suspect = total > threshold
    for gaps, found in kinds:
        if len(chosen := np.flatnonzero(suspect & (found.amount > 0))):
            factor = np.maximum(inflation[chosen], grown_noise(spans, gaps, chosen, found))
            total[chosen] += under(gaps, chosen, factor).amount - found.amount[chosen]
    return total
