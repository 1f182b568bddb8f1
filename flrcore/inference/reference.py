"""What windows are compared with: a known operator, reference curves to fit, or models that are fitted already."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.design import Design
from flrcore.inference.influence import covariance_by_column
from flrcore.inference.samples import Reasons, batches, no_reasons, samples_of, too_short
from flrcore.inference.subsets import reference_subsets
from flrcore.model.drivers import Drivers
from flrcore.model.fit import least_squares
from flrcore.model.model import Expectation, Model

# A response to the detail of X that splines leave out can change by this many times the model's gain: it may flip.
_ROUGH_GAIN = 2


@dataclass(frozen=True)
class Known:
    """Y = operator X, with no intercept and no sampling error. The operator is (q, p)."""

    operator: Floats


@dataclass(frozen=True)
class Fitted:
    """One range of reference rows for each window, on which the straight model is fitted.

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
        fitted_on: (r, 2): a range of as many rows as each reference has.
        features: (rows, f): what the coefficients multiply: the constant, then others centred on the reference.
        influence: (r, 12, f, q): the share of each consecutive block of a reference in their error.
        noise: (rows,): the squared residual that is expected if nothing has changed. None is unknown.
        rough: (rows,): the largest squared change that may lie in detail of X that its coordinates leave out.
        subsets: From `reference_subsets`, for the methods that fit each subset afresh. None for a known slope.
        model: (windows,): which model each window has, if there are several.
    """

    expected: Floats
    allowance: Floats | None = None
    fitted_on: Ints | None = None
    features: Floats | None = None
    influence: Floats | None = None
    noise: Floats | None = None
    rough: Floats | None = None
    subsets: Floats | None = None
    model: Ints | None = None

    @classmethod
    def of(
        cls, model: Model, drivers: Drivers, seen: Expectation, exact: bool, subsets: Floats | None
    ) -> Self:
        """One model's expectation `seen` of some periods. An `exact` one is excused only where X has left it."""
        n, rough = len(model.periods), (_ROUGH_GAIN * model.gain) ** 2 * drivers.roughness
        # The error on held-out blocks holds that of the coefficients, which is no noise to an exact model.
        noise = (model.error * seen.noise_factor) ** 2 / (1 + exact * len(model.coefficients) / n)
        features, influence = (None, None) if exact else (seen.features, model.influence[None])
        allowance = seen.allowance * ((seen.outside >= 0) | (not exact))
        return cls(seen.expected, allowance, np.array([[0, n]]), features, influence, noise, rough, subsets)

    def of_windows(self, windows: Ints) -> Ints:
        """Which model each of these windows has."""
        return np.zeros_like(windows) if self.model is None else self.model[windows]

    @cached_property
    def covariance(self) -> Floats:
        """(r, f, f): the covariance of the errors of each model's coefficients, summed over Y's coordinates."""
        assert self.influence is not None
        return covariance_by_column(self.influence)


AnyReference = Known | Fitted | Modelled


@dataclass(frozen=True)
class Comparison:
    """Stacked curves, the (m, 2) range of each window's rows, and what its reference expects of them."""

    x: Floats
    y: Floats
    windows: Ints
    modelled: Modelled
    calendar: Floats | None = None

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack comparisons that have one model each, of the same kind, and the same shape of curves."""
        if len(parts) == 1:
            return parts[0]
        each, model = (
            [vars(part.modelled) for part in parts],
            np.repeat(np.arange(len(parts)), [len(part.windows) for part in parts]),
        )
        modelled = replace(
            Modelled(**{name: _stacked([own[name] for own in each]) for name in each[0]}), model=model
        )
        starts = np.cumsum([0, *(len(part.y) for part in parts)])
        x, y, calendar = (_stacked([vars(part)[name] for part in parts]) for name in ("x", "y", "calendar"))
        windows = np.concatenate([part.windows + start for part, start in zip(parts, starts, strict=False)])
        return cls(x, y, windows, modelled, calendar)


def _stacked(arrays: Sequence[Any]) -> Any:
    """Concatenate arrays along their first axis, padding the others with zeros. None stays None."""
    if arrays[0] is None:
        return None
    if len({each.shape[1:] for each in arrays}) == 1:
        return np.concatenate(arrays)
    edges = np.cumsum([0, *map(len, arrays)])
    joined = np.zeros(
        (edges[-1], *np.max([each.shape for each in arrays], axis=0)[1:]), np.result_type(*arrays)
    )
    for start, each in zip(edges, arrays, strict=False):
        joined[start:][tuple(map(slice, each.shape))] = each
    return joined


def compare(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    design: Design,
    calendar: Floats | None = None,
) -> tuple[Comparison, Reasons]:
    """Fit the references that are still to be fitted, and say for each window why that could not be done.

    Every window keeps its place, whatever its reason.
    """
    if not isinstance(reference, Fitted):
        with np.errstate(over="ignore", invalid="ignore"):
            given = Modelled(x @ reference.operator.T) if isinstance(reference, Known) else reference
        return Comparison(x, y, windows, given, calendar), no_reasons(len(windows))
    reasons = too_short(reference.ranges, design.curves_needed(components), "reference")
    for index, k in batches(reference.ranges, components, reasons == "", max(x.shape[1], y.shape[1])):
        reasons[index] = samples_of(x, y, reference.ranges[index]).faults(k, "reference")
    if not len(usable := np.flatnonzero(reasons == "")):
        return Comparison(x, y, windows, Modelled(y), calendar), reasons
    parts, keys = [], np.column_stack([reference.ranges, components])
    distinct, which = np.unique(keys[usable], axis=0, return_inverse=True)
    for n, (start, stop, k) in enumerate(distinct):
        own = windows[usable[which == n]]
        rows, past = slice(own.min(), own.max()), slice(start, stop)
        drivers, fitted = (replace(Drivers.of(x[each]), widths=()) for each in (rows, past))
        model, _ = least_squares(fitted, y[past], (), k, own[:0, 0], reference.frozen)
        subsets = reference_subsets(x[past], y[past], k, design, reference.frozen) if design.refit else None
        with np.errstate(over="ignore", invalid="ignore"):
            modelled = Modelled.of(model, drivers, model.expect(drivers), reference.frozen, subsets)
        days = None if calendar is None else calendar[rows]
        parts.append(Comparison(x[rows], y[rows], own - own.min(), modelled, days))
    joined, place = Comparison.join(parts), np.zeros(len(windows), np.int64)
    place[usable[np.argsort(which, kind="stable")]] = np.arange(len(usable))
    modelled = replace(joined.modelled, model=joined.modelled.of_windows(place))
    return replace(joined, windows=joined.windows[place], modelled=modelled), reasons
