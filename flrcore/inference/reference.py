"""What windows are compared with: a known operator, reference curves to fit, or models that are fitted already."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference import tuned
from flrcore.inference.influence import coefficient_influence, overlap
from flrcore.inference.samples import Samples


@dataclass(frozen=True)
class Known:
    """Y = operator X, with no intercept and no sampling error. The operator is (q, p)."""

    operator: Floats


@dataclass(frozen=True)
class Fitted:
    """One range of reference rows for each window.

    A frozen reference is its k-component model, taken as exact. Otherwise the reference stands for the
    relation behind its curves: it is fitted on more components, and its sampling error counts.
    """

    ranges: Ints
    frozen: bool = False


@dataclass(frozen=True)
class Modelled:
    """What r models expect of the rows of Y. Without an `influence` that is taken as exact.

    Attributes:
        expected: (rows, q).
        allowance: (rows,): the gap, in Y's unit, that X being outside the reference may account for.
        fitted_on: (r, 2): the range of each reference's own rows, from which its slow drift is judged.
        features: (rows, f): what the coefficients multiply, the constant included.
        influence: (r, 12, f, q): the share of each consecutive block of a reference in their error.
        model: (windows,): which model each window has, if there are several.
    """

    expected: Floats
    allowance: Floats | None = None
    fitted_on: Ints | None = None
    features: Floats | None = None
    influence: Floats | None = None
    model: Ints | None = None

    @classmethod
    def join(cls, parts: Sequence["Modelled"], windows: Sequence[int]) -> "Modelled":
        """Single models of one kind, with their rows one after another, that each serve so many `windows`."""
        starts = np.cumsum([0, *(len(part.expected) for part in parts)])
        allowance, fitted_on, features, influence = (
            [value for part in parts if (value := getattr(part, name)) is not None]
            for name in ("allowance", "fitted_on", "features", "influence")
        )
        return cls(
            np.concatenate([part.expected for part in parts]),
            np.concatenate(allowance) if allowance else None,
            np.concatenate(fitted_on) + starts[:-1, None] if fitted_on else None,
            _padded(features, 1) if features else None,
            _padded(influence, 2) if influence else None,
            np.repeat(np.arange(len(parts)), windows),
        )

    def of_windows(self, windows: Ints) -> Ints:
        """Which model each has."""
        return np.zeros_like(windows) if self.model is None else self.model[windows]

    @cached_property
    def level_influence(self) -> Floats:
        """(r, 12, q): each block's share in the error of its reference's mean."""
        assert self.fitted_on is not None
        assert self.features is not None
        means = np.array([self.features[start:stop].mean(axis=0) for start, stop in self.fitted_on])
        shares: Floats = (means[:, None, None] @ self.influence)[:, :, 0]
        return shares


def _padded(arrays: Sequence[Floats], axis: int) -> Floats:
    """One after another, with zeros to make them as long along another axis."""
    shape, edges = list(arrays[0].shape), np.cumsum([0, *map(len, arrays)])
    shape[0], shape[axis] = edges[-1], max(each.shape[axis] for each in arrays)
    joined = np.zeros(shape)
    for start, each in zip(edges, arrays, strict=False):
        joined[start:][tuple(map(slice, each.shape))] = each
    return joined


@dataclass(frozen=True)
class StraightFits:
    """r straight models. Each expects its sample's mean of Y, plus `features @ coefficients`."""

    samples: Samples
    whitener: Floats  # (r, p, components fitted)
    coefficients: Floats  # (r, f, q)
    influence: Floats | None  # (r, blocks, f, q), if sampling error counts

    def features(self, others: Samples, own: Ints) -> Floats:
        """(m, rows, f): the constant, calendar and scores of other samples, each as its `own` model has them."""
        source, present = self.samples, others.present[..., None]
        days = others.days + present * (others.mean_days - source.mean_days[own])[:, None]
        calendar = days @ source.day_whitener[own]
        x = others.x + others.calendar @ others.loadings - calendar @ source.loadings[own]
        x += present * (others.mean_x - source.mean_x[own])[:, None]
        return np.concatenate([present, calendar, x @ self.whitener[own]], axis=2)


def fit_models(samples: Samples, components: int, frozen: bool) -> StraightFits:
    """Fit each sample as a `Fitted` reference."""
    sure = tuned.SURE_MULTIPLE * components
    generous = np.maximum(sure, samples.curves.astype(np.int64) // tuned.CURVES_PER_FITTED)
    kept = samples.leading(components if frozen else generous)
    scores = samples.scores(kept)
    coefficients, influence = samples.regress(scores, samples.y), None
    if not frozen:
        errors, leverage = samples.y - scores @ coefficients, overlap(samples, scores).sum(axis=2)
        influence, _ = coefficient_influence(samples, scores, errors, leverage, tuned.DEPENDENT_LEVERAGE)
        clear = squared_norms(coefficients) > tuned.CLEAR_SIGNAL * squared_norms(influence).sum(axis=1)
        clear_or_before = np.logical_or.accumulate(clear[:, ::-1], axis=1)[:, ::-1]
        kept[:, sure:] &= clear_or_before[:, samples.known + sure :]
    return StraightFits(samples, samples.whitener(kept), coefficients, influence)
