"""Choose a model's terms, and how many components of each, by blocked cross-validation on the reference."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.model.drivers import Drivers
from flrcore.model.folds import BLOCKS, Candidate, Folds
from flrcore.model.pointwise import Pointwise, fit_pointwise
from flrcore.model.terms import GROUPS, TERMS, Regressors, Term

# A model of X's leading components alone would read a mere turn in their covariance as a change of slope.
# So it keeps one for every so many curves, unless they raise its error by more than this share.
_CURVES_PER_SURE_COMPONENT, _HARM = 30, 0.25
_CURVES_PER_COLUMN = 4
_MOST_COMPONENTS = 16
# Each block is predicted from its neighbours, so harmonics can follow a drift that no other year repeats.
DAYS_FOR_A_SEASON, _SEASON_EVIDENCE = 330, 1.5
_ALL_OR_NONE = ("step", "weekday", "season", "year end")
# A year's end lies in one block, which cannot be held out. It must explain the error of this many periods.
_YEAR_END_EVIDENCE = 15
# A pointwise response is tried on a few slots, and fitted on more if it leaves at most this share of the error.
_TRIAL_SLOTS, _FITTED_SLOTS, _POINTWISE_GAIN = 7, 48, 0.9
_COMPONENTS_BESIDE_POINTWISE = 3


@dataclass(frozen=True)
class Selection:
    """The chosen features, which have mean square 1 on the reference and are orthogonal there, and their fit.

    Attributes:
        groups: For each group of regressors in use, its rows of `mapping` and the features that it added.
        mapping: (the groups' columns, f): turns them into the features.
        features: (n, f).
        coefficients: (f, q).
        residuals: (n, q): those of the fit on all the curves.
        errors: (n, q): the residual of each curve when its block is left out of the fit.
    """

    terms: tuple[Term, ...]
    groups: dict[str, tuple[slice, slice]]
    mapping: Floats
    features: Floats
    coefficients: Floats
    residuals: Floats
    errors: Floats
    pointwise: Pointwise | None = None

    def effect(self, group: str) -> Floats:
        """Return the coefficients of a group's regressors as they were given, as (its columns, q)."""
        return self.mapping[self.groups[group][0]] @ self.coefficients

    def directions(self, width: int) -> Floats:
        """Return the (width, r) matrix that maps centred X to its scores on the components that were fitted."""
        fitted = (self.mapping[self.groups[name]] for name in ("x", "x again") if name in self.groups)
        return np.hstack([np.zeros((width, 0)), *fitted])

    def without_season(self) -> tuple[Floats, Floats]:
        """Return the features and residuals of the fit without the season's harmonics."""
        season = self.groups["season"][1]
        residuals = self.residuals + self.features[:, season] @ self.coefficients[season]
        return np.delete(self.features, season, axis=1), residuals


def select(
    regressors: Regressors,
    reference: Drivers,
    y: Floats,
    terms: Collection[Term] | None,
    components: int,
    truncated: bool,
) -> Selection:
    """Fit a centred `y` on the named `terms`, wherever they can be used, or with None on those that help."""
    names = ["level", "x"] if truncated else [name for name in GROUPS if _allowed(name, terms, reference)]
    groups = regressors.of(reference, names)
    sure = components if truncated else max(2 * components, len(y) // _CURVES_PER_SURE_COMPONENT)
    chosen = _forward_selection(groups, y, terms, components, sure)
    if truncated or not reference.values:
        return chosen
    # A straight response to X as it was read is part of every model that it helps.
    required, may_bend = terms is not None and "pointwise" in terms, terms is None or "pointwise" in terms
    leading = chosen.features[:, : 1 + min(components, _COMPONENTS_BESIDE_POINTWISE)]
    others = np.hstack([leading, *(groups[name] for name in ("step", "weekday") if name in chosen.groups)])
    variances, axes = leading_eigenpairs(others.T @ others)
    others = others @ (axes / np.sqrt(variances.clip(ROUNDING)))[:, variances > ROUNDING * variances[0]]
    slots = _spaced(y.shape[1], _TRIAL_SLOTS)
    error = fit_pointwise(reference.values, y, others, slots, may_bend)[1]
    to_beat = _POINTWISE_GAIN * np.sum(chosen.errors[:, slots] ** 2) - ROUNDING * np.vdot(y, y)
    if not required and error >= to_beat:
        return chosen
    pointwise, _ = fit_pointwise(reference.values, y, others, _spaced(y.shape[1], _FITTED_SLOTS), may_bend)
    rest = y - pointwise.predict(reference.values)
    beside = _forward_selection(groups, rest, terms, components, components)
    if not required and np.vdot(beside.errors, beside.errors) >= np.vdot(chosen.errors, chosen.errors):
        return chosen
    in_use: tuple[Term, ...] = (*beside.terms, "pointwise") if may_bend else beside.terms
    return replace(beside, pointwise=pointwise, terms=in_use)


def _spaced(slots: int, most: int) -> Ints:
    count = min(slots, most)
    return (2 * np.arange(count) + 1) * slots // (2 * count)


def _allowed(name: str, terms: Collection[Term] | None, reference: Drivers) -> bool:
    if name == "season" and (reference.days is None or np.ptp(reference.days) < DAYS_FOR_A_SEASON):
        return False
    return terms is None or GROUPS[name] is None or GROUPS[name] in terms


def _forward_selection(
    groups: dict[str, Floats], y: Floats, terms: Collection[Term] | None, components: int, sure: int
) -> Selection:
    """Try each group in turn. At least `components` of X are taken, and up to `sure` unless they do harm."""
    folds, n = Folds(y), len(y)
    mapping = np.zeros((0, 0))
    used: dict[str, tuple[slice, slice]] = {}
    for name, group in groups.items():
        if not group.any() or (name == "weekday response" and "weekday" not in used):
            continue
        start, columns = mapping.shape
        room = max(n // _CURVES_PER_COLUMN - columns, 0)
        most = {"level": 1, "x": min(sure, max(room, components))}.get(name, min(room, _MOST_COMPONENTS))
        if name in _ALL_OR_NONE:
            most = group.shape[1] if room >= group.shape[1] - 1 or name == "step" else 0
        candidate = folds.propose(group, most)
        if count := _count(name, candidate, folds, terms is not None and name in terms, components):
            folds.accept(candidate, count)
            added = np.vstack([-mapping @ candidate.earlier[:, :count], candidate.own[:, :count]])
            mapping = np.hstack([np.vstack([mapping, np.zeros((group.shape[1], columns))]), added])
            used[name] = slice(start, len(mapping)), slice(columns, columns + count)
    features, errors = folds.columns * np.sqrt(n), folds.blocks.join(folds.errors)
    coefficients = features.T @ y / n
    residuals = y - features @ coefficients
    # What lies within about one block cannot be predicted from the others, so it keeps its residuals.
    for name in {"step", "year end"} & {*used}:
        for marked in groups[name][:, : groups[name].shape[1] // 2].T > 0:
            rows = min(np.flatnonzero(marked), np.flatnonzero(~marked), key=len)
            if len(rows) <= 1.25 * n / BLOCKS:
                errors[rows] = residuals[rows]
    in_use = tuple(term for term in TERMS if term in {GROUPS[name] for name in used})
    return Selection(in_use, used, mapping * np.sqrt(n), features, coefficients, residuals, errors)


def _count(name: str, candidate: Candidate, folds: Folds, required: bool, components: int) -> int:
    """Say how many of the candidate's columns to take."""
    gains, most = candidate.gains.sum(axis=0), int(candidate.columns.shape[1])
    if name in ("level", "step") or not most:
        return most
    error, rounding = np.vdot(folds.errors, folds.errors), ROUNDING * np.vdot(folds.y, folds.y)
    if name == "x":
        errors = error * (1 + ROUNDING) - gains
        return max(int(np.flatnonzero(errors <= (1 + _HARM) * abs(errors.min()))[-1]), min(components, most))
    if name == "year end":
        # One storm at the year's end is no closure, so the noise is that of its own periods where that is larger.
        effect, weights = candidate.columns.T @ folds.y, squared_norms(candidate.columns)
        left = folds.y - folds.columns @ (folds.columns.T @ folds.y) - candidate.columns @ effect
        noise = max(error / len(left), np.average(squared_norms(left), weights=weights))
        return most if np.vdot(effect, effect) > _YEAR_END_EVIDENCE * noise + rounding else 0
    best = most if name in _ALL_OR_NONE else 1 + int(gains[1:].argmax())
    evidence = _SEASON_EVIDENCE if name == "season" else 0.5
    chance = evidence * np.sqrt(BLOCKS) * candidate.gains[:, best].std() + rounding
    return best if required or gains[best] > chance else 0
