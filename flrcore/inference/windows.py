"""Many windows at once: padded to one length, cut into blocks, and with the principal components of their X."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Floats, Ints, Reasons
from flrcore.inference.comparison import Comparison
from flrcore.inference.components import LARGEST_VALUE, rounding_variance, too_flat, too_large, too_short
from flrcore.inference.design import ROTATED, Design
from flrcore.model.folds import BLOCKS

# Numbers per array in one batch: large enough to hide the cost of a call, small enough to stay in cache.
_BATCH_CELLS = 1_000_000
# Squared residuals beyond 10 to this power, either way, could overflow or vanish in single precision.
_SINGLE_EXPONENT = 24
# Keeps a Y that is 0 throughout, as expected, from giving 0 / 0.
_TINY = 1e-200

# Until it has seen a block this large freed, glibc hands each batch's memory back to the kernel, and fetching
# it again takes a quarter of the time of a measurement. The block is never touched, so it costs nothing.
np.empty(30_000_000, np.uint8)


def batches(comparisons: Sequence[Comparison], single: bool = False) -> Iterator["Windows"]:
    """Yield all the comparisons' windows, in batches. They must have the same kind of X, calendar and reference.

    With `single`, residuals are in single precision where that is safe, which is quicker and keeps about six digits.
    """
    owner = np.repeat(range(len(comparisons)), [len(each.windows) for each in comparisons])
    ranges, p = np.vstack([each.windows for each in comparisons]), comparisons[0].drivers.x.shape[1]
    kinds = np.array([(each.components, bool(each.problem), each.y.shape[1]) for each in comparisons])
    # Windows whose blocks are as long get the same padding, so that no result depends on its batch.
    keys = np.column_stack([kinds[owner], -(-np.diff(ranges) // BLOCKS)])
    for *kind, q, block in sorted(set(map(tuple, keys.tolist()))):
        group = np.flatnonzero((keys == (*kind, q, block)).all(axis=1))
        cells = len(group) * max(BLOCKS * block, p) * max(p, q)
        for index in np.array_split(group, min(-(-cells // _BATCH_CELLS), len(group))):
            edges = pairwise(np.flatnonzero(np.diff(owner[index], prepend=-1, append=-1)).tolist())
            parts = [(slice(start, stop), comparisons[owner[index[start]]]) for start, stop in edges]
            yield Windows(index, ranges[index], parts, single)


class Windows:
    """A batch of m windows. Each of their 12 blocks is padded with rows of zeros, so that sums can ignore padding.

    Attributes:
        index: The windows' places among all those of the comparisons.
        ranges: (m, 2): their rows in their comparisons.
        parts: Each run of windows that belong to one comparison, and that comparison.
        owner: (m,): which of the parts each window is in.
        rows: (m, rows): where each curve is in its comparison.
        present: (m, rows): 1 for a curve, 0 for padding.
        curves: (m,): how many curves each window has.
        squares: (m, rows): the squared norm of each residual.
        residuals: (m, rows, q): Y less what the reference expects.
        scores: (m, known + p, rows): orthonormal regressors. The first `known` span the constant and the calendar.
            The others are the principal components of what those leave of X, and 0 beyond its `rank`.
        eigenvalues: (m, p): those components' variances, exactly 0 beyond the rank.
    """

    def __init__(
        self, index: Ints, ranges: Ints, parts: list[tuple[slice, Comparison]], single: bool
    ) -> None:
        self.index, self.ranges, self.parts, self.components = index, ranges, parts, parts[0][1].components
        self.owner = np.repeat(range(len(parts)), [own.stop - own.start for own, _ in parts])
        edges = ranges[:, :1] + ROTATED.edges(ranges[:, 1] - ranges[:, 0])
        rows = edges[:, :-1, None] + np.arange(np.diff(edges).max())
        self.rows = np.minimum(rows.reshape(len(rows), rows[0].size), ranges[:, 1:] - 1)
        self._blank = (rows >= edges[:, 1:, None]).reshape(self.rows.shape)
        self.present = 1.0 - self._blank
        self.curves = self.present.sum(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.take(lambda each: each.squares)
            self._sum_of_squares = squares.sum(axis=(1, 2))
        overflows = ~(self._sum_of_squares < LARGEST_VALUE**2)
        self._blank[overflows], squares[overflows] = True, 0
        self.squares, self._rounding = squares[..., 0], ROUNDING**2 * self.mean(squares[..., 1])
        single = single and bool((np.abs(np.log10(self.squares[self.squares > 0])) < _SINGLE_EXPONENT).all())
        self.dtype = np.float32 if single else np.float64
        self._decompose()

    def _decompose(self) -> None:
        """Find the scores, in double precision."""
        regressors, p = self.take(lambda each: each.regressors), self.parts[0][1].drivers.x.shape[1]
        self.known = known = regressors.shape[2] - p
        # Differences from the first curve keep the digits that a huge mean would cost.
        first = regressors[:, :1].sum(axis=1) * (np.arange(known + p) > 0)
        regressors -= first[:, None]
        regressors[self._blank] = 0
        moments = self.regress(regressors.mT, regressors)
        mean = moments[:, 0]
        covariance = moments - mean[:, :, None] * mean[:, None]
        root = _inverse_root(covariance[:, 1:known, 1:known])
        loadings = root @ covariance[:, 1:known, known:]
        values, self.eigenvectors = leading_eigenpairs(covariance[:, known:, known:] - loadings.mT @ loadings)
        largest = values[:, 0] + squared_norms(loadings).sum(axis=1)
        self.eigenvalues = values * (values > rounding_variance(largest, first[:, known:])[:, None])
        self.rank = np.count_nonzero(self.eigenvalues, axis=1)

        whitener = self.eigenvectors.mT * ratio(1.0, np.sqrt(self.eigenvalues))[..., None]
        mapping = np.zeros_like(moments)
        mapping[:, 1:known, 1:known], mapping[:, known:, known:] = root, whitener
        mapping[:, known:, 1:known] = -whitener @ loadings.mT @ root
        mapping[:, :, 0] = np.eye(known + p)[0] - np.matvec(mapping, mean)
        self.scores: Floats = (mapping @ regressors.mT).astype(self.dtype, copy=False)

    @cached_property
    def residuals(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.take(lambda each: each.residuals.astype(self.dtype, copy=False))

    def take(self, of_rows: Callable[[Comparison], ArrayLike | None]) -> Floats:
        """Return the windows' rows of an array that each comparison has, as (m, rows, ...)."""
        arrays = [np.asarray(of_rows(each)) for _, each in self.parts]
        taken = np.empty((*self.rows.shape, *arrays[0].shape[1:]), arrays[0].dtype)
        # In its default mode `take` would write to a buffer first.
        for (own, _), array in zip(self.parts, arrays, strict=True):
            array.take(self.rows[own], axis=0, out=taken[own], mode="clip")
        taken[self._blank] = 0
        return taken

    def each(self, value: Callable[[Comparison], ArrayLike]) -> Floats:
        """Return a value of each window's comparison, as (m, ...)."""
        return np.array([value(each) for _, each in self.parts]).take(self.owner, axis=0)

    def mean(self, series: Floats) -> Floats:
        """Return the means of (m, rows) series, as (m,)."""
        return ratio(series.sum(axis=1), self.curves)

    def regress(self, scores: Floats, response: Floats) -> Floats:
        """Return the least-squares coefficients on orthonormal `scores`, which are (m, columns, q) mean products."""
        sums = scores @ response
        sums *= ratio(1.0, self.curves).astype(sums.dtype)[:, None, None]
        return sums

    def model_loadings(self, scores: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield each inexact model's windows, the regression of its features on `scores`, and its influence."""
        for own, each in self.parts:
            if each.influence is not None:
                features = each.seen.features.astype(self.dtype)[self.rows[own]]
                loadings = scores[own] @ features / self.curves[own, None, None].astype(self.dtype)
                yield own, loadings, each.influence.astype(self.dtype, copy=False)

    def in_each_distance(self, squared: Floats, components: int) -> Floats:
        """Return the most that a squared gap of this size, on so many components, counts in each distance."""
        return np.column_stack([ratio(squared, self.eigenvalues[:, components - 1]), squared, squared])

    def floor(self, components: int) -> Floats:
        """Return the squared distances that are too small to tell from rounding error, as (m, 3)."""
        return self.in_each_distance(self._rounding, components) + _TINY

    def reasons(self, components: int, design: Design) -> Reasons:
        """Say why each window cannot be tested on so many components; empty where it can."""
        needed = design.curves_needed(components)
        reasons = self.each(lambda each: each.problem).astype(object)
        unfit = (self.curves < needed) | (self.rank < components)
        for n in np.flatnonzero(unfit & (reasons == "")):
            reasons[n] = (
                too_short(int(self.curves[n]), needed, "window")
                or too_large(self._sum_of_squares[n], "window")
                or too_flat(self.rank[n], components, "window")
            )
        return reasons


def _inverse_root(covariance: Floats) -> Floats:
    """Return the symmetric inverse square root, which is unique even where eigenvalues tie, as those of weekdays do."""
    values, vectors = leading_eigenpairs(covariance)
    scale = ratio(1.0, np.sqrt(values) * (values > ROUNDING * values[:, :1]))
    return (vectors * scale[:, None]) @ vectors.mT
