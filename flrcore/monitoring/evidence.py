"""The evidence that a noisy gap is longer than the tolerance.

Let the h_j be independent and normal, with variances v_j and a mean of length at most r. For any s > 0,

    2 log E = sum_j [h_j^2 / (v_j + 1 / s) - log(1 + s v_j)] - s r^2

gives E a mean of at most 1, whichever way the gap points. So E exceeds 1 / p with a chance of at most p, in
any dimension. The weights 1 / (v_j + 1 / s) favour quiet directions, as far as the tolerance lets them matter.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints

# The values of s that are tried, for a radius near 1. A finer or wider grid gains next to nothing.
_SHARPEST, _BLUNTEST, _STEP = 100.0, 0.1, 1.5


@dataclass(frozen=True)
class SpanEvidence:
    """For each look: log E at the best s, or 0; the row that gave the most of it; that s; and its weights."""

    amount: Floats
    row: Ints
    sharpness: Floats
    weights: Floats


def evidence(squares: Floats, variances: Floats, squared_radii: Floats) -> SpanEvidence:
    """Weigh the h^2 of many looks, given as (looks, rows, q); all rows share the (q,) `variances`.

    The i-th row counts only if it pays log i for being picked, so that rows of mere noise cost nothing.
    """
    looks, rows, q = squares.shape
    count = np.log(_SHARPEST * max(variances.max(), 1) / _BLUNTEST) / np.log(_STEP)
    sharpness = (_SHARPEST / _STEP ** np.arange(count))[:, None]
    weights = 1 / (variances + 1 / sharpness)
    costs = np.log1p(sharpness * variances).sum(axis=1, keepdims=True) + 2 * np.log(np.arange(1, rows + 1))
    by_row = (weights @ squares.swapaxes(0, 1).reshape(-1, q).T).reshape(-1, rows, looks) - costs[..., None]
    total = np.maximum(by_row, 0).sum(axis=1) - sharpness * squared_radii
    look, best = np.arange(looks), total.argmax(axis=0)
    return SpanEvidence(
        np.maximum(total[best, look] / 2, 0),
        by_row[best, :, look].argmax(axis=1),
        sharpness[best, 0],
        weights[best],
    )
