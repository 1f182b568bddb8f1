"""Inference for the slope of a functional linear regression, against a tolerance."""

from flrcore.change import Change, RelevantChange, locate_change, locate_changes
from flrcore.errors import InputError, InsufficientDataError
from flrcore.relevant import RelevantTest, relevant_test
from flrcore.simulation import Simulation, simulate
from flrcore.slope import SlopeFit, fit_slope, sequential_slopes
from flrcore.smoothing import smooth, smooth_irregular
from flrcore.spaces import Space

__all__ = [
    "Change",
    "InputError",
    "InsufficientDataError",
    "RelevantChange",
    "RelevantTest",
    "Simulation",
    "SlopeFit",
    "Space",
    "fit_slope",
    "locate_change",
    "locate_changes",
    "relevant_test",
    "sequential_slopes",
    "simulate",
    "smooth",
    "smooth_irregular",
]
