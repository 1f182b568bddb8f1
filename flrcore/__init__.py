"""Inference for the slope of a functional linear regression, against a tolerance."""

from flrcore.curves.smoothing import smooth, smooth_irregular
from flrcore.curves.spaces import Space
from flrcore.errors import InputError, InsufficientDataError
from flrcore.inference.relevant import RelevantTest, relevant_test
from flrcore.inference.slope import SlopeFit, fit_slope, sequential_slopes
from flrcore.monitoring.change import Change, RelevantChange, locate_change, locate_changes
from flrcore.monitoring.curves import watch
from flrcore.monitoring.growth import NoisyStretch
from flrcore.monitoring.onset import Onset
from flrcore.monitoring.watch import Incident, Watch
from flrcore.simulation import Simulation, simulate

__all__ = [
    "Change",
    "Incident",
    "InputError",
    "InsufficientDataError",
    "NoisyStretch",
    "Onset",
    "RelevantChange",
    "RelevantTest",
    "Simulation",
    "SlopeFit",
    "Space",
    "Watch",
    "fit_slope",
    "locate_change",
    "locate_changes",
    "relevant_test",
    "sequential_slopes",
    "simulate",
    "smooth",
    "smooth_irregular",
    "watch",
]
