"""Where and why a window differs from its reference."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference.design import ROTATED, distance_index
from flrcore.inference.pairs import Pairs, pair_up
from flrcore.inference.reference import AnyReference, compare
from flrcore.inference.samples import Samples


@dataclass(frozen=True)
class Explanations:
    """The breakdown of each window's distance, in coordinates. It is NaN where there is a `reason`.

    Both operators are restricted to the window's k components, so their sum is the window's own slope.
    Shares are of the squared distance before its correction for bias, and with the level's they sum to 1.
    The level takes in the calendar.
    """

    reference_operator: Floats  # (m, q, p)
    change: Floats  # (m, q, p)
    effect: Floats  # (m, q, p): the change, weighted as the distance weighs it
    level_change: Floats  # (m, q): observed minus predicted
    calendar_change: Floats  # (m, q, c): the gap along each whitened calendar regressor
    observed: Floats  # (m, q): the window's mean of Y
    predicted: Floats  # (m, q): the mean of what the reference predicts from the window's X
    component_shares: Floats  # (m, p), 0 beyond k
    level_share: Floats  # 0 unless the distance is total
    window_r_squared: Floats
    reason: Texts


def explain(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    distance: str = "total",
    calendar: Floats | None = None,
) -> Explanations:
    """Break down each window's `distance` from its reference. The arguments are those of `measure`."""
    distance_index(distance)
    count, p, q = len(windows), x.shape[1], y.shape[1]
    shapes = {
        **dict.fromkeys(("reference_operator", "change", "effect"), (q, p)),
        **dict.fromkeys(("level_change", "observed", "predicted"), (q,)),
        "calendar_change": (q, 0 if calendar is None else calendar.shape[1]),
        "component_shares": (p,),
        **dict.fromkeys(("level_share", "window_r_squared"), ()),
    }
    fields = {name: np.full((count, *shape), np.nan) for name, shape in shapes.items()}
    given, reasons = compare(x, y, windows, components, reference, ROTATED, calendar)
    for pairs in pair_up(given, components, reasons):
        observed = pairs.windows.with_response(given.y)
        found = _of_window(pairs, observed, distance)
        for name, values in found.items():
            fields[name][pairs.index] = values
    for field in fields.values():
        field[reasons != ""] = np.nan
    return Explanations(**fields, reason=reasons.astype(np.str_))


def _of_window(pairs: Pairs, observed: Samples, distance: str) -> dict[str, Floats]:
    windows, k = pairs.windows, pairs.components
    kept = windows.leading(k)
    scores, directions = windows.scores(kept)[..., windows.known :], windows.eigenvectors[..., :k]
    gap, by_day = (
        windows.regress(scores, windows.y),
        windows.regress(windows.calendar, windows.y).mT,
    )
    change = (windows.whitener(kept) @ gap).mT
    effect = change if distance == "slope" else (directions @ gap).mT
    sizes = np.zeros_like(windows.eigenvalues)
    sizes[:, :k] = squared_norms((effect @ directions).mT)
    level = (squared_norms(windows.mean_y) + squared_norms(by_day).sum(axis=1)) * (distance == "total")
    whole = sizes.sum(axis=1) + level
    return {
        "reference_operator": (windows.whitener(kept) @ windows.regress(scores, observed.y)).mT - change,
        "change": change,
        "effect": effect,
        "level_change": windows.mean_y,
        "calendar_change": by_day,
        "observed": observed.mean_y,
        "predicted": observed.mean_y - windows.mean_y,
        "component_shares": ratio(sizes, whole[:, None]),
        "level_share": ratio(level, whole),
        "window_r_squared": observed.r_squared(k),
    }


def shares_by_position(
    explanations: Explanations, x_basis: Floats, x_weights: Floats, y_basis: Floats, y_weights: Floats
) -> tuple[Floats, Floats]:
    """The shares of the squared distance at each position of Y (m, y points) and of X (m, x points).

    A basis is (points, coordinates): a curve's values are `basis @ coordinates`. Weights are the points'
    quadrature weights. Y's shares sum to 1. X's sum to 1 less the level's share, which has no position in X.
    """
    effect, level_share = explanations.effect, explanations.level_share[:, None]

    def normalised(sizes: Floats) -> Floats:
        return ratio(sizes, sizes.sum(axis=1, keepdims=True))

    by_y = normalised(y_weights * squared_norms(y_basis @ effect))
    by_x = normalised(x_weights * squared_norms(x_basis @ effect.mT))
    level = normalised(
        y_weights
        * (
            (explanations.level_change @ y_basis.T) ** 2
            + squared_norms(y_basis @ explanations.calendar_change)
        )
    )
    return (1 - level_share) * by_y + level_share * level, (1 - level_share) * by_x
