"""The error that hides in a window whose series wander too slowly for its blocks to show their variance.

A slow part of the errors that hardly moves within the window looks like a change of level, and one that
happens to move with a slow X looks like a change of slope. The fit absorbs both, so they add to the measured
distance and not to its estimated bias.
"""

import numpy as np

from flrcore.arrays import Floats
from flrcore.inference import tuned
from flrcore.model.samples import ratio


def hidden_multiples(curves: Floats, score_sums: Floats, error_sums: Floats, lag_one: Floats) -> Floats:
    """(2, m): the bias that may be hidden, as a multiple of that seen in the whole gap, and in the mean.

    The sums are (m, blocks, columns), on any scale, and `lag_one` is the errors' autocorrelation.
    """
    correlations = np.array([_neighbour_correlation(score_sums), _neighbour_correlation(error_sums)])
    drifting = np.clip(correlations / [[tuned.X_DRIFT], [tuned.ERROR_DRIFT]] - 1, 0, 1)
    # A seasonal X does no harm if the errors are independent, which is known to two standard errors only.
    dependent = np.clip((lag_one + 2 / np.sqrt(curves)) / tuned.CLEAR_CORRELATION, 0, 1) ** 2
    most = np.minimum((tuned.DRIFT_CURVES / curves) ** tuned.DRIFT_POWER, tuned.MOST_HIDDEN)
    multiples: Floats = most * dependent * drifting
    return multiples


def _neighbour_correlation(sums: Floats) -> Floats:
    """One less half the von Neumann ratio of centred sums, pooled over the columns."""
    steps = sums[:, 1:] - sums[:, :-1]
    squares = np.einsum("mbj,mbj->m", sums, sums)
    return ratio(squares - np.einsum("mbj,mbj->m", steps, steps) / 2, squares)
