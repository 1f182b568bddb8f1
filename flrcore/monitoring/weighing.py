"""The close look at spans of one length: their evidence, and whether it stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.monitoring.constants import RARE_GROWTH
from flrcore.monitoring.evidence import SpanEvidence, evidence
from flrcore.monitoring.guard import OwnNoise
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.spans import Gaps, Lead, Spans


@dataclass(frozen=True)
class Weighing:
    spans: Spans

    def alarms(self, risk: Risk) -> Bools:
        """Which spans alarm."""
        raised, m = np.zeros(len(self.spans.ends), bool), self.spans.length
        for lead in self._leads(risk.least(self.spans.ends)):
            total, ends = self._total[lead.chosen], self.spans.ends[lead.chosen]
            needed = risk.threshold(m, ends, risk.exposure(lead))
            if (total > needed).any():
                own = OwnNoise.of(lead)
                # That all was calm before the span says nothing against wild periods, or noise that has just grown.
                full = risk.threshold(m, ends)
                stands = self._under(lead.chosen, own.factor) > np.where(own.wild, full, needed)
                raised[lead.chosen] = stands & (own.odds(total) > full - RARE_GROWTH)
        return raised

    def exceeds(self, limit: float) -> Bools:
        """Which spans have more log E than this, with the noise that they show."""
        above = np.zeros(len(self.spans.ends), bool)
        for lead in self._leads(limit):
            above[lead.chosen] = self._under(lead.chosen, OwnNoise.of(lead).factor) > limit
        return above

    @cached_property
    def _inflation(self) -> Floats:
        inflation: Floats = self.spans.of(self.spans.series.inflation).mean(axis=1)
        return inflation

    @cached_property
    def _kinds(self) -> list[tuple[Gaps, SpanEvidence]]:
        return [(gaps, _evidence(gaps, slice(None), self._inflation)) for gaps in self.spans.gaps()]

    @cached_property
    def _total(self) -> Floats:
        """Each span's log E, summed over the kinds of gap."""
        return sum((found.amount for _, found in self._kinds), np.zeros(len(self.spans.ends)))

    def _under(self, chosen: Ints, factor: Floats) -> Floats:
        """The same if the noise has this many times its variance."""
        factor = np.maximum(factor, self._inflation[chosen])
        kinds = (gaps for gaps, found in self._kinds if found.amount[chosen].any())
        return sum((_evidence(gaps, chosen, factor).amount for gaps in kinds), np.zeros(len(chosen)))

    def _leads(self, limit: Floats | float) -> Iterator[Lead]:
        """The spans whose log E is above the limit, by the kind of gap that gave the most of it."""
        if (above := self._total > limit).any():
            largest = np.argmax([found.amount for _, found in self._kinds], axis=0)
            for n, (gaps, found) in enumerate(self._kinds):
                if len(chosen := np.flatnonzero(above & (largest == n))):
                    conceded = found.sharpness[chosen] * gaps.squared_radii[chosen] / 2
                    yield Lead(self.spans, gaps, chosen, found.row[chosen], found.weights[chosen], conceded)


def _evidence(gaps: Gaps, chosen: Ints | slice, factor: Floats) -> SpanEvidence:
    squares = gaps.rows[chosen] ** 2 / factor[:, None, None]
    return evidence(squares, gaps.variances, gaps.squared_radii[chosen] / factor)
