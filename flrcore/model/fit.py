"""Fit the model of a reference. This is the one fit that windows, the alarm and `relevant_test` all use."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.curves.paired import require
from flrcore.model.band import VarianceFunction, band_width, mean_values
from flrcore.model.drivers import Drivers
from flrcore.model.faults import SHORTEST_REGIME, odd_interval, outlier_periods
from flrcore.model.folds import BLOCKS, block_influence
from flrcore.model.model import Episode, Model, Step
from flrcore.model.selection import DAYS_FOR_A_SEASON, Selection, select
from flrcore.model.support import Support
from flrcore.model.terms import Regressors, Term

FEWEST_CURVES = 2 * BLOCKS
_MOST_FITS, _MOST_STEPS = 10, 3
# An interval is left out if it would move the level by this share of the noise. Real seasons have intervals of twice
# the noise, so it must also exceed the noise, or else Y's whole spread, this many times.
_HARMFUL_SHIFT, _TIMES_NOISE, _TIMES_SPREAD = 0.2, 3, 1.5
_MOST_LEFT_OUT = 1 / 3
# A step is kept if it leaves no more than this share of the held-out error.
_STEP_GAIN = 0.97
# A step has fewer places to be in than an interval, and so needs less evidence. But in less than a year the start of
# a season looks like one, since its end is not seen. On real buildings, expecting such a step to last then does harm.
_STEP_EVIDENCE, _STEP_EVIDENCE_WITHIN_A_YEAR = 15, 50


def fit_model(
    reference: Drivers,
    y: Floats,
    terms: Collection[Term] | None = None,
    components: int = 2,
    truncated: bool = False,
) -> Model:
    """Fit a reference with its lasting steps, and without its outliers or any passing incident.

    Args:
        y: (n, q): the values of each curve over the root of q.
        terms: The terms to use. None chooses them by cross-validation, and () is the straight model.
        components: The fewest components of X to fit.
        truncated: Fit those components and nothing else, as the spectral cut-off estimator does.

    >>> x = np.random.default_rng(0).normal(size=(200, 1))
    >>> model = fit_model(Drivers.of(x), np.abs(x))
    >>> model.terms, model.predict(Drivers.of(np.array([[-2.0], [2.0]]))).round(1).tolist()
    (('bend',), [[2.0], [2.0]])
    """
    if len(y) < FEWEST_CURVES:
        require(f"too few curves: the reference has {len(y)} and needs at least {FEWEST_CURVES}")
    outliers, apart = np.zeros((2, len(y)), bool)
    removed: list[Episode] = []
    steps, most_steps, tried = reference.periods[:0], _MOST_STEPS, False
    for _ in range(_MOST_FITS):
        kept, left_out, episodes = ~(outliers | apart), reference.periods[outliers & ~apart], removed.copy()
        drivers, values = (reference, y) if kept.all() else (reference[kept], y[kept])
        # Faults are sought with every term allowed, or a bend or a season would be taken for one.
        model, chosen = least_squares(drivers, values, None, components, steps)
        while True:
            found = _episode(model, chosen, values, 1 - kept.mean())
            # An incident at the very start may be the first of two regimes.
            is_passing = found and found.left_out and found.periods[0] > drivers.periods[0]
            may_step = not is_passing and len(steps) < most_steps
            if not (may_step and (stepped := _with_step(drivers, values, model, chosen))):
                break
            model, chosen = stepped
            if _returns(model.steps):
                most_steps, (model, chosen) = 0, least_squares(drivers, values, None, components, steps[:0])
            steps = model.regressors.steps
        if found and found.left_out:
            removed.append(found)
            apart = apart | np.isin(reference.periods, found.periods)
            continue
        errors, judged = np.zeros_like(y), np.zeros_like(outliers)
        errors[kept] = model.residuals
        if outliers.any():
            errors[outliers] = y[outliers] - model.predict(reference[outliers])
        judged[~apart] = outlier_periods(y[~apart], errors[~apart], values.mean(axis=0), not tried)
        if (judged == outliers).all() or np.count_nonzero(~(judged | apart)) < BLOCKS:
            break
        outliers, tried = judged, True
    if terms is not None:
        model, _ = least_squares(drivers, values, terms, components, steps, truncated)
    remaining = [replace(found, left_out=False)] if found else []
    return replace(model, outliers=left_out, episodes=(*episodes, *remaining))


def least_squares(
    reference: Drivers,
    y: Floats,
    terms: Collection[Term] | None,
    components: int,
    steps: Ints,
    truncated: bool = False,
) -> tuple[Model, Selection]:
    """Fit all these periods, with a step at each of the periods `steps`. The rest is as in `fit_model`."""
    n, mean = len(y), y[0] + (y - y[0]).mean(axis=0)
    centred = y - mean
    regressors = Regressors.learn(reference, centred, steps)
    chosen = select(regressors, reference, centred, terms, components, truncated)
    coefficients = chosen.coefficients.copy()
    coefficients[0] += mean * chosen.features[0, 0]
    changes, x = y[:0], reference.x - regressors.centre
    levels = mean_values(y) - mean_values(chosen.residuals)
    if "step" in chosen.groups:
        # Y's spread and mean are those that the last regime would have had all along.
        changes = -chosen.effect("step")[: len(steps)]
        earlier = regressors.of(reference, [name for name in chosen.groups if name.startswith("step")])
        y = y - sum(columns @ chosen.effect(name) for name, columns in earlier.items())
        centred = y - y.mean(axis=0)
    spread = np.sqrt(np.vdot(centred, centred) / n)
    fitted = chosen.directions(x.shape[1])
    unfitted = null_space(ratio(fitted, np.linalg.norm(fitted, axis=0)).T, np.sqrt(ROUNDING))
    squares = squared_norms(chosen.errors)
    variance = VarianceFunction.fit(levels, squares)
    noise_factor, closure = variance.at(levels), 0.0
    if "year end" in chosen.groups:
        effect = regressors.of(reference, ["year end"])["year end"] @ chosen.effect("year end")
        closure = np.sqrt(squared_norms(effect).max())
    model = Model(
        chosen.terms,
        regressors,
        tuple(chosen.groups),
        chosen.mapping,
        coefficients,
        chosen.pointwise,
        influence=block_influence(chosen.features, chosen.errors),
        periods=reference.periods,
        residuals=chosen.errors,
        variance=variance,
        noise_factor=noise_factor,
        error=float(np.sqrt(squares.mean())),
        band=band_width(chosen.errors, noise_factor),
        closure=float(closure),
        spread=float(spread),
        mean_size=float(np.abs(y).mean() * np.sqrt(y.shape[1])),
        components=min(components, x.shape[1] - unfitted.shape[1]),
        support=Support.learn(reference, regressors) if reference.widths and not truncated else None,
        unfitted=unfitted,
        reach=float(np.sqrt(squared_norms(x @ unfitted).max())),
        gain=float(ratio(spread, np.sqrt(np.vdot(x, x) / n))),
        outliers=reference.periods[:0],
        steps=tuple(
            Step(int(period), *_size_and_mean(gap)) for period, gap in zip(steps, changes, strict=False)
        ),
    )
    return model, chosen


def _with_step(
    reference: Drivers, y: Floats, model: Model, chosen: Selection
) -> tuple[Model, Selection] | None:
    """Return the fit with one more step, if a sudden and lasting one lowers the error on held-out blocks."""
    # Harmonics of the season can absorb most of a step, so it is also sought without them.
    fits = [(chosen.features, chosen.residuals)]
    if "season" in chosen.groups:
        fits.append(chosen.without_season())
    is_short = reference.days is not None and np.ptp(reference.days) < DAYS_FOR_A_SEASON
    evidence = _STEP_EVIDENCE_WITHIN_A_YEAR if is_short else _STEP_EVIDENCE
    for features, residuals in fits:
        found = odd_interval(features, residuals, lasting=True, evidence=evidence)
        if found and found.sudden and found.size > np.sqrt(ROUNDING) * model.spread:
            period = reference.periods[found.rows.start or found.rows.stop]
            steps = np.sort(np.r_[model.regressors.steps, period])
            if (np.diff(steps) < SHORTEST_REGIME).any():
                continue
            stepped = least_squares(reference, y, None, model.components, steps)
            if stepped[0].error ** 2 < _STEP_GAIN * model.error**2:
                return stepped
    return None


def _returns(steps: tuple[Step, ...]) -> bool:
    """Say whether the last regime is back near the first, as after a summer without heating."""
    levels = np.cumsum([step.gap for step in steps])
    return bool(abs(levels[-1]) < np.abs(levels).max() / 2)


def _episode(model: Model, chosen: Selection, y: Floats, lost: float) -> Episode | None:
    """Describe the interval that stands apart most. `lost` is the share of the reference that is already left out."""
    found = odd_interval(chosen.features, chosen.residuals)
    if found is None or found.size <= np.sqrt(ROUNDING) * model.spread:
        return None
    share = len(found.rows) / len(y)
    spread = np.sqrt(np.delete(y, found.rows, axis=0).var(axis=0).sum())
    large = found.size > min(_TIMES_NOISE * found.noise, _TIMES_SPREAD * spread)
    harmful = large and share * found.size > _HARMFUL_SHIFT * found.noise
    # One that lasts to the end, yet is too short or too slow for a step, may be the new normal.
    passing = found.sudden and found.rows.stop < len(y) and share + lost <= _MOST_LEFT_OUT
    first, last = model.periods[[found.rows[0], found.rows[-1]]].tolist()
    return Episode(range(first, last + 1), *_size_and_mean(found.gap), bool(harmful and passing))


def _size_and_mean(gap: Floats) -> tuple[float, float]:
    return float(np.linalg.norm(gap)), float(mean_values(gap))
