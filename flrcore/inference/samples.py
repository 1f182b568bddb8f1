"""Many samples at once: row ranges of stacked curves, centred, cut into blocks and decomposed.

Everything here works on coordinates, in which the L2 inner product is the dot product. Y may be in single precision,
and its scores then are too. X is always decomposed in double precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.inference.design import Design
from flrcore.model.folds import BLOCKS

_LARGEST_VALUE = 1e60
# Numbers per array in one batch: large enough to hide the cost of a call, small enough to stay in cache.
_BATCH_CELLS = 1_000_000
_ONE_BLOCK = Design("whole", ())

Reasons = NDArray[np.object_]

# Until it has seen a block this large freed, glibc hands each batch's memory back to the kernel, and fetching
# it again takes a quarter of the time of a measurement. The block is never touched, so it costs nothing.
np.empty(30_000_000, np.uint8)


def lengths(ranges: Ints) -> Ints:
    return ranges[:, 1] - ranges[:, 0]


def batches(ranges: Ints, components: Ints, chosen: Bools, width: int) -> Iterator[tuple[Ints, int]]:
    """Split the chosen samples into batches of similar length; yield their indices and common k."""
    curves = lengths(ranges)
    # Samples whose blocks are as long get the same padding, so that no result depends on its batch.
    keys = components << 32 | -(-curves // BLOCKS)
    for key in np.unique(keys[chosen]):
        group = np.flatnonzero(chosen & (keys == key))
        at_once = max(1, _BATCH_CELLS // (max(int(curves[group].max()), width) * width))
        for start in range(0, len(group), at_once):
            yield group[start : start + at_once], int(components[group[0]])


@dataclass(frozen=True)
class Samples:
    """m centred samples. Each block is padded with zero rows to one length, so sums can ignore padding."""

    rows: Ints  # (m, rows): where each curve is in the stacked arrays
    x: Floats  # (m, rows, p), less what the calendar explains
    y: Floats  # (m, rows, q)
    present: Floats  # (m, rows): 1 for a curve, 0 for padding
    curves: Floats  # (m,)
    mean_x: Floats
    mean_y: Floats
    variance_y: Floats
    eigenvalues: Floats  # (m, p), exactly 0 beyond the rank
    eigenvectors: Floats  # (m, p, p)
    overflowed: Bools
    blocks: int
    calendar: Floats  # (m, rows, c): the calendar regressors, centred and whitened

    @property
    def known(self) -> int:
        """How many columns of `scores` come before the components: the constant and the calendar."""
        return 1 + int(self.calendar.shape[2])

    def take(self, stacked: Floats) -> Floats:
        """(m, rows, columns): each sample's rows of another stacked array. Padding is not set to 0."""
        return stacked.take(self.rows, axis=0)

    def with_response(self, y: Floats) -> "Samples":
        """Return these samples of X, with their rows of another stacked Y."""
        ys, mean, variance, overflowed = _centred(y, self.rows, self.present)
        return replace(self, y=ys, mean_y=mean, variance_y=variance, overflowed=self.overflowed | overflowed)

    def mean_of(self, stacked: Floats) -> Floats:
        """(m,): each sample's mean of a stacked series."""
        means: Floats = np.where(self.present > 0, stacked[self.rows], 0).sum(axis=1) / self.curves
        return means

    def by_block(self, rows: Floats) -> Floats:
        """View (m, rows, ...) as (m, blocks, rows of a block, ...)."""
        return rows.reshape(len(rows), self.blocks, -1, *rows.shape[2:])

    @cached_property
    def rank(self) -> Ints:
        return np.asarray(np.count_nonzero(self.eigenvalues, axis=1))

    def leading(self, counts: Ints | int) -> Bools:
        """(m, most): marks each sample's first `counts` components, as far as its rank allows."""
        most = min(int(np.max(counts)), self.eigenvalues.shape[1])
        return np.arange(most) < np.minimum(counts, self.rank)[:, None]

    def whitener(self, kept: Bools) -> Floats:
        """(m, p, most): maps centred X to scores of variance 1 on the kept components, and 0 on others."""
        most = kept.shape[1]
        scale = ratio(kept.astype(float), np.sqrt(self.eigenvalues[:, :most]))
        return self.eigenvectors[..., :most] * scale[:, None]

    def scores(self, kept: Bools) -> Floats:
        """(m, rows, known + most): a constant, the calendar, then the whitened scores; all orthonormal."""
        parts = [self.present[..., None], self.calendar, self.x @ self.whitener(kept)]
        return np.concatenate(parts, axis=2, dtype=self.y.dtype)

    def regress(self, scores: Floats, response: Floats) -> Floats:
        """(m, columns, q): the least-squares coefficients of a response on orthonormal scores."""
        sums = scores.mT @ response
        sums /= self.curves[:, None, None].astype(sums.dtype)
        return sums

    def r_squared(self, components: Ints | int) -> Floats:
        """The share of the variance of Y that each sample's own leading components explain."""
        explained = squared_norms(self.regress(self.scores(self.leading(components)), self.y))
        return ratio(explained.sum(axis=1), self.variance_y)

    def faults(self, components: Ints | int, role: str, y_may_be_flat: bool = False) -> Reasons:
        """Why each sample cannot be fitted on so many components; empty where it can."""
        reasons = no_reasons(len(self.curves))
        wanted = np.broadcast_to(components, reasons.shape)
        for i in np.flatnonzero(self.rank < wanted):
            reasons[i] = (
                f"X varies in only {self.rank[i]} of the {wanted[i]} directions needed in the {role}; "
                f"use at most {self.rank[i]} components"
            )
        stuck = (self.variance_y <= ROUNDING**2 * squared_norms(self.mean_y)) & (not y_may_be_flat)
        reasons[stuck] = f"Y is stuck: every curve in the {role} is the same; Y must vary between curves"
        reasons[self.rank == 0] = (
            f"X is flat: every curve in the {role} is the same; X must vary between curves"
        )
        reasons[self.overflowed] = f"the {role} holds values beyond {_LARGEST_VALUE:g}; mark them as missing"
        return reasons


def samples_of(
    x: Floats, y: Floats, ranges: Ints, design: Design = _ONE_BLOCK, calendar: Floats | None = None
) -> Samples:
    """Collect non-empty row ranges, in the blocks of a design."""
    curves = lengths(ranges)
    edges = ranges[:, :1] + design.edges(curves)
    rows = edges[:, :-1, None] + np.arange(np.diff(edges).max())
    inside = (rows < edges[:, 1:, None]).reshape(len(ranges), -1)
    rows = np.where(inside, rows.reshape(inside.shape), ranges[:, :1])
    size, present = curves.astype(float), inside.astype(float)
    xs, mean_x, _, overflowed_x = _centred(x, rows, present)
    ys, mean_y, variance_y, overflowed_y = _centred(y, rows, present)
    whitened, loadings = xs[..., :0], xs[:, :0]
    if calendar is not None:
        days, *_ = _centred(calendar, rows, present)
        whitened = days @ _inverse_root(days.mT @ days / size[:, None, None])
        loadings = whitened.mT @ xs / size[:, None, None]
        xs -= whitened @ loadings
    values, vectors = leading_eigenpairs(xs.mT @ xs / size[:, None, None])
    largest = values[:, 0] + squared_norms(loadings).sum(axis=1)
    noise = np.maximum(ROUNDING * largest, ROUNDING**2 * squared_norms(mean_x))
    values[values <= noise[:, None]] = 0
    return Samples(
        rows, xs, ys, present, size, mean_x, mean_y, variance_y, values, vectors, overflowed_x | overflowed_y,
        design.blocks, whitened,
    )  # fmt: skip


def _inverse_root(covariance: Floats) -> Floats:
    """The symmetric inverse square root, which is unique even where eigenvalues tie, as those of weekdays do."""
    values, vectors = leading_eigenpairs(covariance)
    scale = ratio((values > ROUNDING * values[:, :1]).astype(float), np.sqrt(values))
    return (vectors * scale[:, None]) @ vectors.mT


def _centred(values: Floats, rows: Ints, present: Floats) -> tuple[Floats, Floats, Floats, Bools]:
    """The samples' rows less their mean, that mean, the variance, and whether they are too large to use."""
    taken, count = values.take(rows, axis=0), present.sum(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = (present[:, None].astype(taken.dtype) @ taken)[:, 0] / count[:, None]
        taken -= mean[:, None].astype(taken.dtype)
        taken[present == 0] = 0
        flat = taken.reshape(len(taken), -1)
        variance = np.vecdot(flat, flat) / count
        overflowed = ~((variance + squared_norms(mean)) * count < _LARGEST_VALUE**2)
    taken[overflowed], mean[overflowed], variance[overflowed] = 0, 0, 0
    return taken, mean, variance, overflowed


def no_reasons(count: int) -> Reasons:
    return np.full(count, "", dtype=object)


def too_short(ranges: Ints, needed: Ints, role: str) -> Reasons:
    """A reason for each sample that has fewer curves than it needs."""
    curves = lengths(ranges)
    reasons = no_reasons(len(ranges))
    for i in np.flatnonzero(curves < needed):
        reasons[i] = f"too few curves: the {role} has {curves[i]} and needs at least {needed[i]}"
    return reasons
