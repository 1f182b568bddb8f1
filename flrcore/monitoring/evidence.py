"""The alarm's one test: the evidence that a noisy gap is longer than a radius.

Let the h_j be independent and normal, with variances v_j and a mean of length at most r. For any s > 0,

    2 log E = sum_j [h_j^2 / (v_j + 1 / s) - log(1 + s v_j)] - s r^2

gives E a mean of at most 1, whichever way the gap points. So E exceeds 1 / p with a chance of at most p, in
any dimension. The weights 1 / (v_j + 1 / s) favour quiet directions, as far as the radius lets them matter.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from flrcore.arrays import Bools, Floats, Ints

# The values of s that are tried, for a radius near 1. A finer or wider grid gains next to nothing.
SHARPEST, _BLUNTEST, _GRID = 100.0, 0.3, np.linspace(0, 1, 10)[:, None]


@dataclass(frozen=True)
class Gaps:
    """A gap estimated on each of several spans, and the evidence that it exceeds a radius. Indexing selects spans.

    Attributes:
        values: (spans, rows, q). A gap of level has one row, and a gap of slope has one for each score.
        radii: (spans,).
        kinds: (spans,), in rising order. Each row of a span has the variances `factors * table[kinds]`.
    """

    values: Floats
    radii: Floats
    factors: Floats
    kinds: Ints
    table: Floats

    def __getitem__(self, spans: Ints | Bools) -> "Gaps":
        return Gaps(self.values[spans], self.radii[spans], self.factors[spans], self.kinds[spans], self.table)

    def upper_bound(self) -> Floats:
        """Return a cheap bound on log E, from the Mahalanobis distance to the radius along the gap's own ray."""
        squares = np.einsum("lrq,lrq->lq", self.values, self.values)
        excess = np.maximum(1 - self.radii / np.sqrt(squares.sum(axis=1) + 1e-30), 0)
        return np.asarray(np.vecdot(squares, (1 / self.table)[self.kinds]) * excess**2 / self.factors / 2)

    @cached_property
    def _sharpness(self) -> Floats:
        return np.asarray(SHARPEST * (_BLUNTEST / SHARPEST / max(self.table.max(), 1)) ** _GRID)

    @cached_property
    def _by_row(self) -> Floats:
        """(s, spans, rows): what each row adds to 2 log E. The i-th pays log i, so that mere noise adds nothing."""
        (count, rows, q), present = self.values.shape, np.bincount(self.kinds).nonzero()[0]
        squares, sums = np.square(self.values).reshape(-1, q), np.empty((len(_GRID), count * rows))
        scaled = 1 + self._sharpness * self.table[present, None]
        edges = [*(rows * self.kinds.searchsorted(present)).tolist(), count * rows]
        for weights, (start, stop) in zip(self._sharpness / scaled, pairwise(edges), strict=True):
            sums[:, start:stop] = weights @ squares[start:stop].T
        by_row = sums.reshape(-1, count, rows) / self.factors[:, None]
        by_row -= np.log(scaled).sum(axis=2).T[:, present.searchsorted(self.kinds), None]
        return np.asarray(by_row - 2 * np.log(np.arange(1, rows + 1)))

    @cached_property
    def _by_sharpness(self) -> Floats:
        gains = np.maximum(self._by_row, 0) @ np.full(self.values.shape[1], 0.5)
        return np.asarray(gains - self._sharpness * (self.radii**2 / self.factors / 2))

    @cached_property
    def beyond(self) -> Floats:
        """The log E of a gap beyond its radius, at the best s."""
        return np.asarray(self._by_sharpness.max(axis=0))

    @property
    def nonzero(self) -> Floats:
        """The log E of any gap at all, at that same s."""
        sharpness = self._sharpness[self._by_sharpness.argmax(axis=0), 0]
        return np.asarray(self.beyond + sharpness * self.radii**2 / self.factors / 2)

    def lead(self) -> tuple[Ints, Floats]:
        """Return the row of each gap that holds most evidence, and the unit vector along which the test weighs it."""
        best, spans = self._by_sharpness.argmax(axis=0), np.arange(len(self.kinds))
        row = self._by_row[best, spans].argmax(axis=1)
        probe = self.values[spans, row] / (self.table[self.kinds] + 1 / self._sharpness[best]) + 1e-30
        return row, probe / np.linalg.norm(probe, axis=1)[:, None]
