"""The error that hides in a window whose series wander too slowly for its blocks to show their variance.

A slow part of the errors that hardly moves within the window looks like a change of level, and one that
happens to move with a slow X looks like a change of slope. The fit absorbs both, so they add to the measured
distance and not to its estimated bias. The constants were set by simulation, for AR coefficients up to 0.97.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.model.samples import Samples, ratio

# Where the correlation of neighbouring blocks begins to count as drift, and where it counts in full.
_X_DRIFT, _ERROR_DRIFT = (0.35, 0.55), (0.18, 0.33)
# A longer window shows more of a drift, so it can ask this much more of the errors before counting one.
_FURTHER_EVIDENCE = 0.2
_CLEAR_DEPENDENCE = 0.35
_SHORT_WINDOW = 60
_MOST_HIDDEN, _LEVEL_SHARE = 17.0, 0.75


@dataclass(frozen=True)
class Drift:
    """(m, 1): the bias that may be hidden, as a multiple of the bias seen in the whole gap or in its level."""

    of_gap: Floats
    of_level: Floats

    @classmethod
    def of(cls, windows: Samples, scores: Floats, error_sums: Floats, error_correlation: Floats) -> "Drift":
        """`error_sums` is (m, blocks, q), on any scale, and `error_correlation` is the errors' at lag 1."""
        shortness = np.minimum(_SHORT_WINDOW / windows.curves, 1)
        score_sums = np.ones(scores.shape[1] // windows.blocks) @ windows.by_block(scores)
        in_x = np.interp(_neighbour_correlation(score_sums), _X_DRIFT, (0, 1))
        evidence = _neighbour_correlation(error_sums) - _FURTHER_EVIDENCE * (1 - shortness)
        in_errors = np.interp(evidence, _ERROR_DRIFT, (0, _LEVEL_SHARE))
        # A seasonal X does no harm if the errors are independent, but a short window cannot show that they are.
        dependent = np.clip((error_correlation + 2 / np.sqrt(windows.curves)) / _CLEAR_DEPENDENCE, 0, 1) ** 2
        most = _MOST_HIDDEN * shortness**1.6 * dependent
        return cls((most * in_x)[:, None], (most * in_errors)[:, None])

    def hidden(self, bias: Floats) -> Floats:
        """(m, 3): what to add to the bias of each distance. Only `total` holds the level."""
        level = (bias - bias[:, 1:2]) * [0, 0, 1]
        return np.maximum(self.of_gap * bias, self.of_level * level)


def _neighbour_correlation(sums: Floats) -> Floats:
    """One less half the von Neumann ratio of (m, blocks, columns) centred sums, pooled over the columns."""
    steps = sums[:, 1:] - sums[:, :-1]
    squares = np.einsum("mbj,mbj->m", sums, sums)
    return ratio(squares - np.einsum("mbj,mbj->m", steps, steps) / 2, squares)
