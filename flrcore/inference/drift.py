"""The error that hides in a window whose series wander too slowly for its blocks to show their variance.

A slow part of the errors that hardly moves within the window looks like a change of level, and one that
happens to move with a slow X looks like a change of slope. The fit absorbs both, so they add to the measured
distance and not to its estimated bias.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats, Ints
from flrcore.inference import tuned
from flrcore.inference.influence import variance_of


def hidden_multiples(curves: Floats, score_sums: Floats, error_sums: Floats, lag_one: Floats) -> Floats:
    """(2, m): the bias that may be hidden, as a multiple of that seen in the whole gap, and in the mean.

    The sums are (m, blocks, columns), on any scale, and `lag_one` is the errors' autocorrelation.
    """
    correlations = np.array([_neighbour_correlation(score_sums), _neighbour_correlation(error_sums)])
    drifting = np.clip(correlations / [[tuned.X_DRIFT], [tuned.ERROR_DRIFT]] - 1, 0, 1)
    # A seasonal X does no harm if the errors are independent, which is known to two standard errors only.
    dependent = np.clip((lag_one + 2 / np.sqrt(curves)) / tuned.CLEAR_CORRELATION, 0, 1) ** 2
    multiples: Floats = _most_hidden(curves) * dependent * drifting
    return multiples


@dataclass(frozen=True)
class LongRun:
    """The slow part of the errors as a reference shows it, which a shorter window cannot."""

    curves: Ints  # (m,)
    shares: Floats  # (m, blocks, q): each block's in the error of the reference's mean

    def limited(self, multiples: Floats, curves: Floats, own: Floats) -> Floats:
        """Temper `hidden_multiples` for windows whose blocks have these (m, blocks, q) shares in their mean."""
        seen, shown = (variance_of(shares.mT).sum(axis=1) for shares in (own, self.shares))
        most = ratio(shown * self.curves * (1 + _most_hidden(self.curves)), seen * curves) - 1
        # The reference's account and the window's count in proportion to their lengths.
        pooled: Floats = (self.curves * most.clip(0) + curves * multiples) / (self.curves + curves)
        return np.minimum(multiples, pooled)

    def missed_variance(self, curves: Floats, own: Floats, mean_gap: Floats) -> Floats:
        """How much more the squared mean gap varies by the reference's account than by the window's."""
        seen, expected = (
            variance_of(2 * np.vecdot(shares, mean_gap[:, None])) for shares in (own, self.shares)
        )
        return np.maximum(expected * self.curves / curves - seen, 0)


def _most_hidden(curves: Floats | Ints) -> Floats:
    return (tuned.DRIFT_CURVES / curves) ** tuned.DRIFT_POWER


def _neighbour_correlation(sums: Floats) -> Floats:
    """One less half the von Neumann ratio of centred sums, pooled over the columns."""
    steps = sums[:, 1:] - sums[:, :-1]
    squares = np.einsum("mbj,mbj->m", sums, sums)
    return ratio(squares - np.einsum("mbj,mbj->m", steps, steps) / 2, squares)
