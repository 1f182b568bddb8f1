"""After each period, look back over spans of many lengths for a gap beyond the tolerance."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Ints
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.screen import rough_evidence
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import LENGTHS, Spans
from flrcore.monitoring.weighing import Weighing

QUIET, UNJUDGED = -1, -2
# A long span hardly differs from the one before it, so it is judged only this often within its own length.
_STRIDES = np.maximum(LENGTHS // 7, 1)
# A span is weighed only if a rough look finds this share of the least evidence that any needs.
_WORTH_WEIGHING = 0.85
# Rows that are looked at together, roughly and closely. The search stops at its first alarm.
_ROUGHLY, _CLOSELY = 1024, 8


@dataclass(frozen=True)
class Scan:
    """Judges rows only when they are asked about, since most of an incident's need no judging.

    `since` holds, for each row, the first row of the shortest span that ends there and alarms, or else QUIET or
    UNJUDGED. It is filled in as rows are judged.
    """

    series: ScaledResiduals
    risk: Risk
    since: Ints

    def first_alarm(self, rows: range, fresh: int) -> int | None:
        """The first of these rows at which a span alarms that starts no earlier than `fresh`."""
        known = rows.start + np.flatnonzero(self.since[rows.start : rows.stop] >= fresh)
        stop = known[0] + 1 if len(known) else rows.stop
        for first in range(rows.start, stop, _ROUGHLY):
            part, count = np.arange(first, min(first + _ROUGHLY, stop)), _CLOSELY
            kinds, ends = self._suspects(part[self.since[part] == UNJUDGED])
            while len(part := part[(self.since[part] >= fresh) | (self.since[part] == UNJUDGED)]):
                if self.since[part[0]] >= fresh:
                    return int(part[0])
                now = (ends >= part[0]) & (ends <= part[:count][-1])
                self._weigh(kinds[now], ends[now])
                count *= 2
        return None

    def _suspects(self, rows: Ints) -> tuple[Ints, Ints]:
        """The spans that end at these rows and need a close look, by their length. Rows with none are QUIET."""
        later = rows + 1 - LENGTHS[:, None]
        kinds, ends = np.nonzero((later >= 0) & (later % _STRIDES[:, None] == 0))
        ends, self.since[rows] = rows[ends], QUIET
        if len(ends):
            suspect = rough_evidence(self.series, kinds, ends) > _WORTH_WEIGHING * self.risk.least(ends)
            kinds, ends = kinds[suspect], ends[suspect]
        self.since[ends] = UNJUDGED
        return kinds, ends

    def _weigh(self, kinds: Ints, ends: Ints) -> None:
        self.since[ends] = QUIET
        for kind in np.unique(kinds):
            if len(own := ends[(kinds == kind) & (self.since[ends] == QUIET)]):
                spans = Spans(self.series, int(LENGTHS[kind]), own)
                raised = own[Weighing(spans).alarms(self.risk)]
                self.since[raised] = raised - spans.length + 1
