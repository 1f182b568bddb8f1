"""Streaks of marked slots within curves. Gaps are few, so work on these is far quicker than on every slot."""

from typing import NamedTuple, Self

import numpy as np

from flrcore.arrays import Bools, Ints


class Streaks(NamedTuple):
    """The runs of marked slots, with one entry in each array for each run.

    >>> found = Streaks.of(np.array([[True, False, True], [True, True, False]]))
    >>> found.curve.tolist(), found.first.tolist(), found.length.tolist(), found.longest(2).tolist()
    ([0, 0, 1], [0, 2, 0], [1, 1, 2], [1, 2])
    """

    curve: Ints
    first: Ints
    """Within its curve."""
    length: Ints
    slots: Ints
    """Those of each streak in turn, numbered through all the curves."""

    @classmethod
    def of(cls, marked: Bools) -> Self:
        slots, points = np.flatnonzero(marked), max(marked.shape[1], 1)
        curve = slots // points
        # Counting a slot more for each curve keeps a streak from running on into the next.
        apart, begins = slots + curve, np.ones(len(slots) + 1, bool)
        begins[1:-1] = apart[1:] != apart[:-1] + 1
        edges = np.flatnonzero(begins)
        curve = curve[edges[:-1]]
        return cls(curve, slots[edges[:-1]] - curve * points, edges[1:] - edges[:-1], slots)

    def longest(self, curves: int, among: Bools | slice = slice(None)) -> Ints:
        """Return the length of each curve's longest streak."""
        longest = np.zeros(curves, np.int64)
        np.maximum.at(longest, self.curve[among], self.length[among])
        return longest
