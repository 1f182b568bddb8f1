"""The error that hides in a window whose series wander too slowly for its blocks to show their variance.

A slow part of the errors that hardly moves within the window looks like a change of level, and one that
happens to move with a slow X looks like a change of slope. The fit absorbs both, so they add to the measured
distance and not to its estimated bias.
"""

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.inference import tuned
from flrcore.inference.influence import by_block, variance_of
from flrcore.inference.windows import Windows


def hidden_drift(
    windows: Windows, scores: Floats, shares: Floats, lag_one: Floats, mean_gap: Floats
) -> tuple[Floats, Floats]:
    """Return the bias that drift may hide, and the variance of the squared mean gap that only the reference shows.

    The bias is given as (2, m) multiples of that seen in the whole gap and in the mean.
    `shares` are (m, blocks, q), the blocks' in the error of the mean, and `lag_one` is the errors' autocorrelation.
    """
    n = windows.curves
    correlations = np.array(
        [_neighbour_correlation(each) for each in (np.einsum("mbjl->mbj", by_block(scores)), shares)]
    )
    drifting = np.clip(correlations / [[tuned.X_DRIFT], [tuned.ERROR_DRIFT]] - 1, 0, 1)
    # A seasonal X does no harm if the errors are independent, which is known to two standard errors only.
    dependent = np.clip((lag_one + 2 / np.sqrt(n)) / tuned.CLEAR_CORRELATION, 0, 1) ** 2
    multiples = _most_hidden(n) * dependent * drifting
    if windows.parts[0][1].influence is None:
        return multiples, np.zeros_like(n)

    # A reference shows the slow part of the errors, which a shorter window cannot.
    past = windows.each(lambda each: each.reference_curves)
    both = shares, windows.each(lambda each: np.asarray(each.influence)[:, 0])
    seen, shown = (variance_of(each.mT).sum(axis=1) for each in both)
    most = ratio(shown * past * (1 + _most_hidden(past)), seen * n) - 1
    # The reference's account and the window's count in proportion to their lengths.
    pooled = (past * most.clip(0) + n * multiples) / (past + n)
    seen, shown = (variance_of(2 * np.vecdot(each, mean_gap[:, None])) for each in both)
    return np.minimum(multiples, pooled), np.maximum(shown * past / n - seen, 0)


def _most_hidden(curves: Floats) -> Floats:
    return (tuned.DRIFT_CURVES / curves) ** tuned.DRIFT_POWER


def _neighbour_correlation(sums: Floats) -> Floats:
    """Return one less half the von Neumann ratio of centred sums, pooled over the columns."""
    steps = sums[:, 1:] - sums[:, :-1]
    squares = np.einsum("mbj,mbj->m", sums, sums)
    return ratio(squares - np.einsum("mbj,mbj->m", steps, steps) / 2, squares)
