"""Least squares, grown a group of columns at a time, with the error of blocked cross-validation at each size.

The columns are kept orthonormal on the whole sample. Sums over all blocks but one then follow from that block
alone, so that all the folds together cost about as much as one fit.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs
from flrcore.arrays import Floats

BLOCKS = 12
# Leaves a column that lives in one block unfitted in that fold, and is otherwise not felt.
_RIDGE = 1e-7


class Blocks:
    """Consecutive blocks of n rows, padded with zeros to one length."""

    def __init__(self, n: int) -> None:
        self.of_rows, self._length = np.arange(n) * BLOCKS // n, -(-n // BLOCKS)
        self._places = np.arange(n) + self.of_rows * self._length - self.of_rows.searchsorted(self.of_rows)

    def cut(self, rows: Floats) -> Floats:
        blocked = np.zeros((BLOCKS * self._length, rows.shape[1]))
        blocked[self._places] = rows
        return blocked.reshape(BLOCKS, self._length, rows.shape[1])

    def join(self, blocked: Floats) -> Floats:
        return np.concatenate(blocked)[self._places]


def block_influence(features: Floats, errors: Floats) -> Floats:
    """Return each block's jackknife share in the coefficients' error, as (blocks, f, q), from held-out `errors`."""
    blocks = Blocks(len(errors))
    moves = blocks.cut(features).mT @ blocks.cut(errors) / len(errors)
    return np.asarray((moves - moves.mean(axis=0)) * (1 - 1 / BLOCKS))


@dataclass(frozen=True)
class Candidate:
    """The leading components of what some regressors add to the columns so far.

    Attributes:
        columns: (n, g), equal to `regressors @ own - earlier columns @ earlier`.
        held_out: (blocks, rows, g): in each block, the columns as made orthonormal on the other blocks.
        coefficients: (blocks, g, q): those of Y on them, from the other blocks.
        gains: (blocks, g + 1): how much the first 0 to g columns lower each block's squared error.
    """

    own: Floats
    earlier: Floats
    columns: Floats
    held_out: Floats
    coefficients: Floats
    gains: Floats


class Folds:
    """The fit so far. Its `columns` have norm 1."""

    def __init__(self, y: Floats) -> None:
        self.y, self.blocks = y, Blocks(len(y))
        self.columns = np.zeros((len(y), 0))
        self.errors = self.blocks.cut(y)
        self._held_out = self.blocks.cut(self.columns)

    def propose(self, regressors: Floats, most: int) -> Candidate:
        """Try up to `most` components of these regressors."""
        overlap = self.columns.T @ regressors
        fresh = regressors - self.columns @ overlap
        values, vectors = leading_eigenpairs(fresh.T @ fresh)
        total = np.vdot(regressors, regressors)
        count = min(most, int(np.count_nonzero(values > 100 * ROUNDING * total)))
        own = vectors[:, :count] / np.sqrt(values[:count])
        columns = fresh @ own

        blocked = self.blocks.cut(columns)
        shared = self._held_out.mT @ blocked
        ridge = _RIDGE + ROUNDING * total / values[:count] / 10
        gram = np.diag(1 + ridge) - blocked.mT @ blocked - shared.mT @ shared
        # A triangular root keeps the first columns a model of their own.
        whitener = np.linalg.inv(np.linalg.cholesky(gram))
        held_out = (blocked + self._held_out @ shared) @ whitener.mT
        coefficients = whitener @ (columns.T @ self.y - blocked.mT @ self.errors)

        products = (held_out.mT @ held_out) * (coefficients @ coefficients.mT)
        # Each column adds its own square, and twice its product with each column before it.
        added = np.vecdot(products, 2 * np.tri(count) - np.eye(count))
        gains = np.zeros((BLOCKS, count + 1))
        gains[:, 1:] = np.cumsum(2 * np.vecdot(held_out.mT @ self.errors, coefficients) - added, axis=1)
        return Candidate(own, overlap @ own, columns, held_out, coefficients, gains)

    def accept(self, candidate: Candidate, count: int) -> None:
        """Add the first `count` columns of the latest candidate."""
        self.columns = np.hstack([self.columns, candidate.columns[:, :count]])
        self._held_out = np.concatenate([self._held_out, candidate.held_out[..., :count]], axis=2)
        self.errors -= candidate.held_out[..., :count] @ candidate.coefficients[:, :count]
