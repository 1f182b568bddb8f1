"""Choose a model's terms, and how many components of each, by blocked cross-validation on the reference."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ROUNDING
from flrcore.arrays import Floats
from flrcore.model.drivers import Drivers
from flrcore.model.folds import BLOCKS, Candidate, Folds
from flrcore.model.terms import GROUPS, TERMS, Regressors, Term

# A model of X's leading components alone would read a mere turn in their covariance as a change of slope.
# So it keeps one for every so many curves, unless they raise its error by more than this share.
_CURVES_PER_SURE_COMPONENT, _HARM = 30, 0.25
_CURVES_PER_COLUMN = 4
_MOST_COMPONENTS = 16
# Each block is predicted from its neighbours, so harmonics can follow a drift that no other year repeats.
DAYS_FOR_A_SEASON, _SEASON_EVIDENCE = 330, 1.5
_ALL_OR_NONE = ("weekday", "season")


@dataclass(frozen=True)
class Selection:
    """The chosen columns, which have mean square 1 on the reference and are orthogonal there.

    Attributes:
        mappings: For each group of regressors that is used, (its columns, f). The products add up.
        features: (n, f).
        errors: (n, q): the residual of each curve when its block is left out of the fit.
    """

    mappings: dict[str, Floats]
    features: Floats
    errors: Floats


def select(
    regressors: Regressors, reference: Drivers, y: Floats, terms: Collection[Term] | None, components: int
) -> Selection:
    """Try each group in turn. Named `terms` are used wherever they can be; None lets each prove its worth."""
    folds, n = Folds(y), len(y)
    groups = regressors.of(reference)
    sure = max(2 * components, n // _CURVES_PER_SURE_COMPONENT)
    mapping = np.zeros((sum(group.shape[1] for group in groups.values()), 0))
    rows: dict[str, slice] = {}
    start = 0
    for name in GROUPS:
        group = groups[name]
        place = slice(start, start := start + group.shape[1])
        room = max(n // _CURVES_PER_COLUMN - mapping.shape[1], 0)
        if not (group.any() and _allowed(name, terms, reference, rows)):
            continue
        most = {"level": 1, "x": min(sure, max(room, components))}.get(name, min(room, _MOST_COMPONENTS))
        if name in _ALL_OR_NONE:
            most = group.shape[1] if room >= group.shape[1] - 1 else 0
        candidate = folds.propose(group, most)
        count = _count(name, candidate, folds, terms is not None and name in terms, components)
        if count:
            folds.accept(candidate, count)
            added = -mapping @ candidate.earlier[:, :count]
            added[place] += candidate.own[:, :count]
            mapping, rows[name] = np.hstack([mapping, added]), place
    mappings = {name: mapping[place] * np.sqrt(n) for name, place in rows.items()}
    return Selection(mappings, folds.columns * np.sqrt(n), folds.blocks.join(folds.errors))


def _allowed(name: str, terms: Collection[Term] | None, reference: Drivers, used: Collection[str]) -> bool:
    if name == "weekday response":
        return "weekday" in used
    if name == "season" and (reference.days is None or np.ptp(reference.days) < DAYS_FOR_A_SEASON):
        return False
    return terms is None or name in terms or name not in TERMS


def _count(name: str, candidate: Candidate, folds: Folds, required: bool, components: int) -> int:
    """How many of the proposed columns to take."""
    gains, most = candidate.gains.sum(axis=0), int(candidate.columns.shape[1])
    if name == "level" or not most:
        return most
    if name == "x":
        errors = np.vdot(folds.errors, folds.errors) * (1 + ROUNDING) - gains
        return max(int(np.flatnonzero(errors <= (1 + _HARM) * abs(errors.min()))[-1]), min(components, most))
    best = most if name in _ALL_OR_NONE else 1 + int(gains[1:].argmax())
    evidence = _SEASON_EVIDENCE if name == "season" else 0.5
    chance = evidence * np.sqrt(BLOCKS) * candidate.gains[:, best].std() + ROUNDING * np.vdot(
        folds.y, folds.y
    )
    return best if required or gains[best] > chance else 0
