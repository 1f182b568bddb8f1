"""Where and why a window differs from its reference."""

from typing import NamedTuple

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats
from flrcore.inference.windows import Windows


class Breakdown(NamedTuple):
    """The parts of each window's distance.

    Both operators are restricted to the window's k components, so their sum is the window's own slope.
    Shares are of the squared distance before its correction for bias. The level takes in the calendar.
    """

    reference_operator: Floats  # (m, p, q)
    change: Floats  # (m, p, q)
    observed: Floats  # (m, q): the window's mean of Y
    predicted: Floats  # (m, q): the mean of what the reference predicts from the window's X
    level_share: Floats  # 0 unless the distance is total
    by_component: Floats  # (m, k); with the level's share they sum to 1
    by_x: Floats  # (m, points of X); likewise
    by_y: Floats  # (m, q); they sum to 1
    r_squared: Floats


def explain(windows: Windows, distance: str, x_basis: Floats) -> Breakdown:
    """Break down each window's `distance` from its reference.

    `x_basis` is (points, p): it turns X's coordinates into its values, each times the root of its quadrature weight.
    """
    k, known, y = windows.components, windows.known, windows.take(lambda each: each.y)
    directions, deviations = windows.eigenvectors[..., :k], np.sqrt(windows.eigenvalues[:, :k, None])
    observed = windows.regress(windows.present[:, None], y)
    y -= windows.present[..., None] * observed
    of_y, of_residuals = (
        windows.regress(windows.scores[:, : known + k], each) for each in (y, windows.residuals)
    )
    own, gap, of_level = of_y[:, known:], of_residuals[:, known:], of_residuals[:, :known]

    effect = gap / deviations if distance == "slope" else gap
    level = (of_level**2).sum(axis=1) * (distance == "total")
    by_y = (effect**2).sum(axis=1) + level
    whole, by_x = by_y.sum(axis=1, keepdims=True), squared_norms(x_basis @ directions @ effect)
    by_component = ratio(squared_norms(effect), whole)
    return Breakdown(
        reference_operator=directions @ ((own - gap) / deviations),
        change=directions @ (gap / deviations),
        observed=observed[:, 0],
        predicted=observed[:, 0] - of_level[:, 0],
        level_share=ratio(level, whole).sum(axis=1),
        by_component=by_component,
        by_x=by_x * ratio(by_component.sum(axis=1), by_x.sum(axis=1))[:, None],
        by_y=ratio(by_y, whole),
        r_squared=ratio(squared_norms(of_y).sum(axis=1), windows.mean(squared_norms(y))),
    )
