"""How much evidence a span needs: `alpha`, shared among the chances of a false alarm."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.errors import InputError
from flrcore.monitoring.constants import CHANCES, FEWEST
from flrcore.monitoring.spans import LENGTHS, Lead

# Keeps an exponential finite.
_SUREST = 50


@dataclass(frozen=True)
class Risk:
    """A chance `alpha` of a false alarm within `horizon` periods, which `sharing` series share at each row."""

    alpha: float
    horizon: int
    sharing: Ints | None = None

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 0.5 or not self.horizon >= 1:
            raise InputError(
                f"alpha must lie between 0 and 0.5, and horizon be at least 1; got {self.alpha} and {self.horizon}."
            )

    def least(self, ends: Ints) -> Floats:
        """The log E that any span needs, if it ends at these rows."""
        sharing = np.ones(len(ends)) if self.sharing is None else self.sharing[ends]
        return np.log(FEWEST / self.alpha * sharing)

    def threshold(self, length: int, ends: Ints, exposure: Floats | None = None) -> Floats:
        """The log E at which spans alarm, if a false alarm could have come in so many periods; by default all."""
        chances = np.full(len(ends), max(CHANCES * self.horizon / length, FEWEST))
        if exposure is not None:
            chances = np.minimum(chances, FEWEST + CHANCES * exposure / length)
        threshold: Floats = self.least(ends) + np.log(chances / FEWEST)
        return threshold

    def exposure(self, lead: Lead) -> Floats | None:
        """For how many periods each span's gap could have been a false alarm.

        A gap that rests at the tolerance is exposed for the whole horizon, but one that has only just got there
        is not. So each earlier period counts by the likelihood ratio of a gap at the tolerance since then, to no
        gap: the Shiryaev-Roberts statistic. Noise with no gap at all adds what the tolerance leaves of its chances.
        """
        if lead.gaps.history is None:
            return None
        rows = np.arange(max(lead.starts.min() - LENGTHS[-1], 0), lead.starts.max())
        regressors, values = (each[rows] for each in lead.gaps.history)
        direction, gaps = lead.probe / np.linalg.norm(lead.probe, axis=1)[:, None], regressors.T[lead.row]
        ratios = gaps * (direction @ values.T - gaps / 2)
        ratios /= (lead.spans.length * direction**2 @ lead.gaps.variances)[:, None]
        age = lead.starts[:, None] - rows
        earlier = (age > 0) & (age <= LENGTHS[-1])
        since_then = np.cumsum((ratios * earlier)[:, ::-1], axis=1)[:, ::-1]
        at_tolerance = np.vecdot(np.exp(np.minimum(since_then, _SUREST)), earlier)
        exposure: Floats = at_tolerance + self.horizon / 2 * np.exp(-lead.conceded)
        return exposure
