"""The former name of `preprocessing`."""

from flrcore.curves.preprocessing import Preprocessing as Habits
from flrcore.curves.preprocessing import balanced, resampled

__all__ = ["Habits", "balanced", "resampled"]
