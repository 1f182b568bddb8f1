"""Looking again and again: p-values that hold over a horizon of looks."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.errors import InputError
from flrcore.inference.design import Design, Method, design_of
from flrcore.inference.law import tail

_SEED = 20210816
_SIMULATED_STATISTICS = 3_000_000
_MOST_LOOKS_AT_ONCE = 750
_MOST_PATHS = 20_000
_PATHS_AT_ONCE = 100
# The simulation is trusted out to the level that this many paths exceed.
_TRUSTED_EXCEEDANCES = 100


@dataclass(frozen=True)
class LookLaw:
    """A table: the chance, `any_look`, that some look of the horizon has a p-value of at most `one_look`."""

    one_look: Floats
    any_look: Floats


def look_law(window: int, every: int, horizon: int, method: Method = "rotated") -> LookLaw:
    """The law of the smallest p-value when the truth stays at the tolerance for `horizon` periods.

    A window of `window` periods is tested every `every` periods. The law is simulated from Brownian motion
    with a fixed seed, for a known reference. An estimated reference adds one error that all looks share,
    which makes them more alike, so the same law is then on the safe side.
    """
    if min(window, every, horizon) < 1:
        raise InputError(f"window, every and horizon must be at least 1; got {window}, {every}, {horizon}.")
    design = design_of(method)
    looks = -(-horizon // every)
    levels = np.geomspace(1e-2, 1e7, 700)
    one_look = tail(levels, design)
    if looks == 1 or every >= window:
        rate = -looks * np.log1p(-one_look)
    else:
        simulated = min(looks, _MOST_LOOKS_AT_ONCE)
        largest = _largest_statistics(every / window, simulated, design)
        exceeded = 1 - np.searchsorted(largest, levels) / len(largest)
        # Treating parts of the horizon as independent overstates the chance of an alarm a little.
        rate = -np.log1p(-np.minimum(exceeded, 1 - 1e-9)) * looks / simulated
        last = np.searchsorted(levels, largest[-_TRUSTED_EXCEEDANCES]) - 1
        # Runs of looks above a level w shorten like 1 / w^2, until every look counts as its own chance.
        chances = rate[last] / one_look[last] * (levels[last:] / levels[last]) ** 2
        rate[last:] = chances * one_look[last:]
    any_look = np.clip(-np.expm1(-rate), one_look, looks * one_look)
    return LookLaw(np.append(one_look[::-1], 1.0), np.append(np.maximum.accumulate(any_look[::-1]), 1.0))


def _largest_statistics(step: float, looks: int, design: Design) -> Floats:
    """For each simulated path, the largest statistic over windows of length 1 that lie `step` apart."""
    edges = np.round(step * np.arange(looks)[:, None] + design.boundaries, 10)
    times, position = np.unique(edges, return_inverse=True)
    deviations = np.sqrt(np.diff(times, prepend=times[0]))
    random = np.random.default_rng(_SEED)
    largest = []
    for _ in range(min(_SIMULATED_STATISTICS // looks, _MOST_PATHS) // _PATHS_AT_ONCE):
        motion = (random.standard_normal((_PATHS_AT_ONCE, len(times))) * deviations).cumsum(axis=1)
        at_edges = motion.take(position.reshape(edges.shape), axis=1)
        blocks = np.diff(at_edges, axis=2)
        normaliser = np.sqrt(np.einsum("plb,plb->pl", blocks @ design.form, blocks))
        largest.append(((at_edges[..., -1] - at_edges[..., 0]) / normaliser).max(axis=1))
    return np.sort(np.concatenate(largest))


def p_alarm(law: LookLaw, p_deviation: Floats) -> Floats:
    """Adjust p-values for the horizon's looks. An alarm is an adjusted value below alpha. NaN stays NaN."""
    chances = np.interp(
        np.log(np.maximum(p_deviation, law.one_look[0])),
        np.log(law.one_look),
        np.log(law.any_look / law.one_look),
    )
    adjusted: Floats = np.minimum(p_deviation * np.exp(chances), 1)
    return adjusted
