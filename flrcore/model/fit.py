"""The model of a reference: what Y to expect of any period, and how sure that is."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.errors import InsufficientDataError
from flrcore.model.drivers import Drivers
from flrcore.model.faults import dominant_periods, odd_stretch, outlier_periods
from flrcore.model.folds import BLOCKS, Blocks
from flrcore.model.selection import DAYS_FOR_A_SEASON, select
from flrcore.model.terms import TERMS, Regressors, Term

FEWEST_CURVES = 2 * BLOCKS
_MOST_FITS = 8
# A stretch is left out if it would move the level by this share of the noise. Real seasons have stretches of twice
# the noise, so it must also exceed the noise, or else Y's whole spread, this many times.
_HARMFUL_SHIFT, _TIMES_NOISE, _TIMES_SPREAD = 0.2, 3, 1.5
_MOST_LEFT_OUT = 1 / 3
# X is far outside the reference beyond this share of its range. Beyond the second, X itself must be at fault.
_MARGIN, _NO_WEATHER = 0.05, 1.25
# Cooling is often twice as steep as heating.
_TURN = 2


@dataclass(frozen=True)
class Episode:
    """Periods `first` to `last` of a reference, in which Y stood apart from the rest.

    Attributes:
        size: The root mean square of the gap.
        gap: Its mean, signed.
        left_out: Whether the model was fitted without these periods.
    """

    first: int
    last: int
    size: float
    gap: float
    left_out: bool


@dataclass(frozen=True)
class Expectation:
    """What a model makes of n periods.

    Attributes:
        features: (n, f), the constant included.
        expected: (n, q): `features @ coefficients`.
        scores: (n, z): X's leading components, with mean 0 and variance 1 in the reference.
        noise_factor: (n,): at least 1; how much an unusual X widens the error of the prediction.
        allowance: (n,): the gap, in Y's unit, that X being outside the reference may account for.
    """

    features: Floats
    expected: Floats
    scores: Floats
    noise_factor: Floats
    allowance: Floats

    def __getitem__(self, rows: slice | Ints) -> "Expectation":
        return Expectation(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Model:
    """Y = features @ coefficients + noise, where the features are X's components and the chosen terms.

    Attributes:
        coefficients: (f, q).
        influence: (12, f, q): the jackknife's share of each consecutive block in their error.
        periods: Those that it was fitted on.
        residuals: (periods, q): out of fold, so as large as those of new periods.
        outliers: The periods that were left out singly.
        spread: The root of the total variance of Y.
        mean_size: The mean absolute value of Y.
        components: How many `scores` a period has.
        unfitted: (p, p): projects X on the directions that the model has no response to.
        reach: The reference's furthest X along those directions.
        gain: The ratio of the spreads of Y and X.
    """

    regressors: Regressors
    mappings: dict[str, Floats]
    coefficients: Floats
    influence: Floats
    periods: Ints
    residuals: Floats
    spread: float
    mean_size: float
    components: int
    unfitted: Floats
    reach: float
    gain: float
    outliers: Ints
    episodes: tuple[Episode, ...] = ()

    @property
    def wild(self) -> Ints:
        """The former name of `outliers`."""
        return self.outliers

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those in use."""
        return tuple(term for term in TERMS if term in self.mappings)

    @property
    def error(self) -> float:
        """The root mean square error out of sample."""
        return float(np.sqrt(squared_norms(self.residuals).mean()))

    @property
    def r_squared(self) -> float:
        """The share of Y's variance that it explains out of sample."""
        return max(1 - (self.error / self.spread) ** 2, 0) if self.spread else 0

    def features(self, drivers: Drivers) -> Floats:
        groups = self.regressors.of(drivers, self.mappings)
        return np.hstack([*groups.values()]) @ np.vstack([*self.mappings.values()])

    def predict(self, drivers: Drivers) -> Floats:
        """(n, q): the expected Y."""
        return self.features(drivers) @ self.coefficients

    def expect(self, drivers: Drivers) -> Expectation:
        """The expected Y, with all that a test of it needs."""
        features, n = self.features(drivers), len(self.periods)
        leverage = (n + squared_norms(features)) / (n + features.shape[1])
        scores = features[:, 1 : 1 + self.components]
        return Expectation(
            features,
            features @ self.coefficients,
            scores,
            np.sqrt(leverage.clip(1)),
            self._allowance(drivers, features),
        )

    def _allowance(self, drivers: Drivers, features: Floats) -> Floats:
        regressors, widths = self.regressors, drivers.widths
        unseen = np.sqrt(squared_norms((drivers.x - regressors.centre) @ self.unfitted))
        allowance: Floats = self.gain * np.maximum(unseen - self.reach, 0)
        outside, excess = regressors.beyond(drivers.x, widths, 0)
        if not len(outside):
            return allowance
        covered = np.ptp(self.periods) - np.diff(self.periods).max()
        if drivers.days is not None and covered * drivers.length < DAYS_FOR_A_SEASON:
            # In a season that the reference never saw, the response may turn round, as from heating to cooling.
            again, _ = regressors.beyond(drivers.before[outside], widths, 0)
            allowance[outside[again]] += (
                _TURN * self.gain * self.r_squared * np.sqrt(squared_norms(excess[again]))
            )
        rows, beyond = regressors.beyond(drivers.x[outside], widths, _MARGIN)
        if len(far := outside[rows]):
            # Beyond the range that the reference saw, the response may go on as fitted or stop altogether.
            within = self.features(replace(drivers[far], x=drivers.x[far] - beyond))
            allowance[far] += np.sqrt(squared_norms((features[far] - within) @ self.coefficients))
            # A sensor that reads ten times too high has no excuse.
            allowance[far[regressors.beyond(drivers.x[far], widths, _NO_WEATHER)[0]]] = 0
        return allowance


def fit_model(
    reference: Drivers, y: Floats, terms: Collection[Term] | None = None, components: int = 2
) -> Model:
    """Fit a reference, without its wild periods and without any passing incident that would bend the fit.

    Args:
        y: (n, q): the values of each curve over the root of q.
        terms: Those to use. None chooses them by cross-validation, and () is the straight model.
        components: The fewest components of X to fit.

    >>> x = np.random.default_rng(0).normal(size=(200, 1))
    >>> model = fit_model(Drivers.of(x), np.abs(x))
    >>> model.terms, model.predict(Drivers.of(np.array([[-2.0], [2.0]]))).round(1).tolist()
    (('bend',), [[2.0], [2.0]])
    """
    if len(y) < FEWEST_CURVES:
        raise InsufficientDataError(
            f"too few curves: the reference has {len(y)} and needs at least {FEWEST_CURVES}"
        )
    wild, apart = np.zeros((2, len(y)), bool)
    removed: list[Episode] = []
    tried = False
    for _ in range(_MOST_FITS):
        kept, left_wild = ~(wild | apart), reference.periods[wild & ~apart]
        model, features = _fit(reference[kept], y[kept], None, components)
        found, fitted = _episode(model, features, y[kept], (len(y) - kept.sum()) / len(y)), removed.copy()
        if found and found.left_out:
            removed.append(found)
            apart = apart | ((reference.periods >= found.first) & (reference.periods <= found.last))
            continue
        errors = y - model.predict(reference) if not kept.all() else np.empty_like(y)
        errors[kept] = model.residuals
        now_wild, judged = np.zeros_like(wild), (y[~apart], errors[~apart], model.coefficients[0])
        now_wild[~apart] = outlier_periods(*judged) | (not tried and dominant_periods(*judged))
        tried = True
        if (now_wild == wild).all() or np.count_nonzero(~(now_wild | apart)) < BLOCKS:
            break
        wild = now_wild
    if terms is not None:
        # Faults are sought with every term on offer, or a bend or a season would be taken for one.
        model, _ = _fit(reference[kept], y[kept], terms, components)
    noted = [replace(found, left_out=False)] if found else []
    return replace(model, outliers=left_wild, episodes=(*fitted, *noted))


def _fit(
    reference: Drivers, y: Floats, terms: Collection[Term] | None, components: int
) -> tuple[Model, Floats]:
    """The model of all these periods, and their features."""
    n, mean = len(y), y[0] + (y - y[0]).mean(axis=0)
    centred = y - mean
    regressors = Regressors.learn(reference, centred)
    chosen = select(regressors, reference, centred, terms, components)
    coefficients = chosen.features.T @ centred / n
    coefficients[0] = mean
    blocks = Blocks(n)
    moves = blocks.cut(chosen.features).mT @ blocks.cut(chosen.errors) / n
    x, spread = reference.x - regressors.centre, float(np.sqrt(np.vdot(centred, centred) / n))
    unfitted = _unfitted(x, chosen.mappings)
    model = Model(
        regressors,
        chosen.mappings,
        coefficients,
        influence=(moves - moves.mean(axis=0)) * (1 - 1 / BLOCKS),
        periods=reference.periods,
        residuals=chosen.errors,
        spread=spread,
        mean_size=float(np.abs(y).mean() * np.sqrt(y.shape[1])),
        components=min(components, x.shape[1] - round(np.trace(unfitted))),
        unfitted=unfitted,
        reach=float(np.sqrt(squared_norms(x @ unfitted).max())),
        gain=float(ratio(np.asarray(spread), np.sqrt(np.vdot(x, x) / n))),
        outliers=reference.periods[:0],
    )
    return model, chosen.features


def _unfitted(x: Floats, mappings: dict[str, Floats]) -> Floats:
    fitted = np.hstack([x[:0].T, *(mappings[name] for name in ("x", "x again") if name in mappings)])
    fitted = ratio(fitted, np.linalg.norm(fitted, axis=0))
    values, vectors = leading_eigenpairs(fitted @ fitted.T)
    rest = vectors[:, values <= ROUNDING * values[0]]
    return rest @ rest.T


def _episode(model: Model, features: Floats, y: Floats, lost: float) -> Episode | None:
    """The stretch that stands apart most. `lost` is the share of the reference that is already left out."""
    found = odd_stretch(features, y - features @ model.coefficients)
    if found is None or found.size <= np.sqrt(ROUNDING) * model.spread:
        return None
    share = (found.stop - found.start) / len(y)
    spread = np.sqrt(np.delete(y, slice(found.start, found.stop), axis=0).var(axis=0).sum())
    large = found.size > min(_TIMES_NOISE * found.noise, _TIMES_SPREAD * spread)
    harmful = large and share * found.size > _HARMFUL_SHIFT * found.noise
    # One that lasts to the end may be the new normal, which only the user can say.
    passing = found.sudden and found.stop < len(y) and share + lost <= _MOST_LEFT_OUT
    first, last = model.periods[[found.start, found.stop - 1]].tolist()
    return Episode(
        first, last, found.size, float(found.gap.mean() * np.sqrt(y.shape[1])), bool(harmful and passing)
    )
