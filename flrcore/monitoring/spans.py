"""Spans of recent periods, each with a baseline just before it, and the gaps of level and of slope on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.noise import SHARES, WEEK, running
from flrcore.monitoring.series import SATURDAY, ScaledResiduals

# The lengths of spans of all periods, of working days, of weekend days and of one day of the week.
_LENGTHS = (
    [3, 4, 5, 6, 7, 9, 12, 16, 21, 28, 42, 63, 98, 154, 238, 364],
    [3, 4, 5, 7, 10, 15],
    [2, 3, 4, 6, 10, 18],
    [4, 7, 12],
)
# Each kind of span has a subset of the days, a length, a length of its baseline, and a number of scores for its slope.
SUBSET, LENGTH = np.repeat(np.arange(len(_LENGTHS)), list(map(len, _LENGTHS))), np.concatenate(_LENGTHS)
BASELINE = np.clip(2 * LENGTH, np.round(4 * WEEK * SHARES[SUBSET]), 364).astype(np.int64)
SCORES = np.where(SUBSET, 0, LENGTH // 5 * (LENGTH > 5))
# A long span hardly differs from the one before it, so it is tested only six times within its own length.
_STRIDE, _UNIT = np.maximum(LENGTH // 6, 1)[:, None], np.where(SHARES[SUBSET] < 0.5, WEEK, 1)[:, None]
# However unusual X is, a gap matters if it alone takes this many periods beyond the tolerance.
_SEASON = 56


def means(sums: Floats, starts: Ints, stops: Ints) -> Floats:
    """Return the means of some ranges of rows, from their `running` sums. An empty range gives 0."""
    totals: Floats = sums.take(stops, axis=0)
    totals -= sums.take(starts, axis=0)
    totals *= (1 / np.maximum(stops - starts, 1)).reshape(-1, *[1] * (sums.ndim - 1))
    return totals


@dataclass(frozen=True)
class Spans:
    """Each span is `rows[start:stop]`, and its baseline `rows[first:start]`. Indexing selects spans."""

    rows: Ints
    kinds: Ints
    first: Ints
    start: Ints
    stop: Ints

    @classmethod
    def ending_at(cls, series: ScaledResiduals, ends: range, floor: int) -> "Spans":
        """List the spans that end at these rows. Neither they nor their baselines begin before the row `floor`."""
        rows, new = np.arange(floor, ends.stop), slice(ends.start - floor, None)
        # Each subset's rows are listed in turn. For each end, `places` counts those of its subset so far.
        listed, (places, origins) = [rows], np.zeros((2, len(_LENGTHS), len(ends)), np.int64)
        places[0] = rows[new] + 1 - floor
        if series.weekday is not None:
            days = series.weekday[floor : ends.stop]
            weekend, order = days >= SATURDAY, days.argsort(kind="stable")
            listed += [rows[~weekend], rows[weekend], rows[order]]
            earlier, weekends = days[order].searchsorted(days[new]), weekend.cumsum()[new]
            places[1], places[2] = (places[0] - weekends) * ~weekend[new], weekends * weekend[new]
            places[3] = order.argsort()[new] + 1 - earlier
            origins[1], origins[2], origins[3] = (
                len(rows),
                len(rows) + len(listed[1]),
                2 * len(rows) + earlier,
            )
        kinds, end = np.nonzero((places[SUBSET] >= LENGTH[:, None]) & (rows[new] // _UNIT % _STRIDE == 0))
        origin = origins[SUBSET[kinds], end]
        stop = origin + places[SUBSET[kinds], end]
        start, every = stop - LENGTH[kinds], np.concatenate(listed)
        first, size = np.maximum(start - BASELINE[kinds], origin), len(every) + 1
        covered = (np.bincount(first, minlength=size) - np.bincount(stop, minlength=size)).cumsum() > 0
        place = covered.cumsum() - covered
        return cls(every[covered[:-1]], kinds, place[first], place[start], place[stop])

    def __getitem__(self, chosen: Ints | Bools) -> "Spans":
        return Spans(self.rows, self.kinds[chosen], self.first[chosen], self.start[chosen], self.stop[chosen])

    @property
    def ends(self) -> Ints:
        return self.rows[self.stop - 1]


class Levels:
    """The mean residual of spans within these rows."""

    def __init__(self, series: ScaledResiduals, rows: Ints) -> None:
        self.series, self.values = series, series.residuals[rows]
        self._sums = running(self.values)
        self.conditions = running(
            np.column_stack([series.inflation[rows], series.allowance[rows], series.scores[rows]])
        )

    def gaps(self, spans: Spans, radius: float) -> tuple[Gaps, Gaps]:
        """Return each span's gap from the reference, to be tested against `radius`, and its step from its baseline."""
        noise, kinds, m, b = (
            self.series.noise,
            spans.kinds,
            spans.stop - spans.start,
            spans.start - spans.first,
        )
        late, now = (means(sums, spans.start, spans.stop) for sums in (self._sums, self.conditions))
        early, then = (means(sums, spans.first, spans.start) for sums in (self._sums, self.conditions))
        # A gap on a share of the days has a smaller root mean square.
        radii, short = SHARES[SUBSET[kinds]] ** -0.5, b < BASELINE[kinds]
        # While X stays far from its usual place, a slope makes a longer mean gap. Earlier periods may show how much.
        stretch = np.sqrt(np.minimum(squared_norms(now[:, 2:]), np.maximum(_SEASON / m, 2))) * (
            short | (radius > 1)
        )
        table = noise.of_mean(LENGTH, SUBSET) + noise.of_model(SUBSET)
        level = Gaps(late[:, None], np.maximum(radii, stretch) * radius + now[:, 1], now[:, 0], kinds, table)
        table, factors = (
            noise.of_step(LENGTH, BASELINE, SUBSET),
            (now[:, 0] * b + then[:, 0] * m) / (m + b) + (b == 0),
        )
        if short.any():
            own = noise.of_step(m[short], np.maximum(b[short], 1), SUBSET[kinds[short]])
            factors[short] *= own.sum(axis=1) / table.sum(axis=1)[kinds[short]]
        # A gap that crosses the band of the tolerance may make a longer step, and still end within it.
        step = late - early
        behind = ratio(-np.vecdot(early, step), radii * np.sqrt(squared_norms(step)))
        radii *= 1 + (radius == 1) * behind.clip(0, 1.5)
        return level, Gaps(step[:, None], radii + now[:, 1] + then[:, 1], factors, kinds, table)


class Slopes:
    """The slope of the residuals on X's scores, after whitening in time, of spans within these rows."""

    def __init__(self, series: ScaledResiduals, rows: range) -> None:
        self.series, part, lead_in = series, slice(rows.start, rows.stop), min(rows.start, 1)
        self.scores, self.values = (
            series.noise.whitened(each[rows.start - lead_in : rows.stop])[lead_in:]
            for each in (series.scores, series.residuals)
        )
        self.conditions = running(np.column_stack([series.inflation[part], series.allowance[part]]))

    @cached_property
    def _sums(self) -> Floats:
        design = np.column_stack([np.ones(len(self.scores)), self.scores])
        return running(design[..., None] * np.hstack([design, self.values])[:, None])

    def covariances(self, start: Ints, stop: Ints) -> tuple[Floats, Floats]:
        """Return, for each range of rows, the covariance of the scores, and that of the scores with the residuals."""
        moments, k = means(self._sums, start, stop), self.scores.shape[1]
        centred = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
        ridge = 1e-12 * self._sums[stop, 1:, 1 : 1 + k].trace(axis1=1, axis2=2) + 1e-9
        return centred[..., :k] + ridge[:, None, None] * np.eye(k), centred[..., k:]

    def gaps(self, spans: Spans, radius: float, with_step: bool = True) -> tuple[Gaps, Gaps]:
        """Return the same as `Levels.gaps`. The rows' squared lengths add up to the gap's mean square on the span."""
        noise, m, now = (
            self.series.noise,
            LENGTH[spans.kinds],
            means(self.conditions, spans.start, spans.stop),
        )
        own, cross = self.covariances(spans.start, spans.stop)
        root, used = np.linalg.cholesky(own), (np.arange(own.shape[1]) < SCORES[spans.kinds, None])[..., None]

        def tested(rows: Floats, radius: float, error: Floats) -> Gaps:
            """`error` is the covariance, over `innovation`, of the rows that this slope was compared with."""
            inner = rows @ rows.mT
            inner = ratio(inner, inner.trace(axis1=1, axis2=2)[:, None, None])
            stretch, extra = (np.einsum("lij,lij->l", each, inner) for each in (root.mT @ root, error))
            radii = np.sqrt(np.abs(stretch)) * (radius + now[:, 1])
            return Gaps(
                rows, radii, now[:, 0] * (1 + m * extra), spans.kinds, noise.innovation / LENGTH[:, None]
            )

        late = (np.linalg.inv(root) * used) @ cross
        level = tested(late, radius, root.mT @ root * noise.of_model_slope)
        if not with_step:
            return level, level
        own, cross = self.covariances(spans.first, spans.start)
        back, b = (root.mT * used) @ np.linalg.inv(own), np.maximum(spans.start - spans.first, 1)
        return level, tested(late - back @ cross, 1, back @ root / b[:, None, None])
