"""The squared distance on every direction of X, which must be within the tolerance too for `equivalent`.

The components beyond k are many, and their errors add up to a sum that is close to normal. So their noise is pooled,
and found from inner products of the residuals alone. Where there are too few curves to regress on every direction,
or X has finer detail than its coordinates, a change there shows as residuals that are larger than the reference's.
"""

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.inference import tuned
from flrcore.inference.corrections import Moments
from flrcore.inference.influence import lagged_products, mean_influence, mixed, variance_of, within_blocks
from flrcore.inference.windows import Windows
from flrcore.model.folds import BLOCKS


def with_further_components(
    windows: Windows, k: int, leading: Moments, errors: Floats, squares: Floats
) -> Moments:
    """Extend the moments of the distance on the k `leading` components to all the others.

    `errors` and their `squares` are those of the fit on the leading components; `errors` is overwritten.
    """
    n, free = windows.curves, windows.curves - windows.known
    spare = np.round(free * tuned.SPARE_SHARE).astype(np.int64)
    checked = np.maximum(np.where(windows.rank <= free - spare, windows.rank, spare), k)
    scores, z = np.split(windows.scores[:, : windows.known + checked.max()], [windows.known + k], axis=1)
    z = z * (np.arange(k, checked.max()) < checked[:, None])[..., None]
    gap = windows.regress(z, errors)
    errors -= z.mT @ gap
    explained, left = np.einsum("mjn,mjn->mn", gap @ gap.mT @ z, z), lagged_products(errors, 0).astype(float)
    own, own_lagged = _score_products(z, 0), _score_products(z, 1)
    variance = ratio(left.sum(axis=1), free - checked)
    retained = np.maximum(
        1 - (_score_products(scores, 0) + own) / n[:, None], ((free - checked) / n / 2)[:, None]
    )

    # The terms z_n e_n are taken as an AR(1) series. The fit itself makes neighbouring residuals differ.
    independent = np.vecdot(own, ratio(left, retained))
    absorbed = (variance / n)[:, None] * (_score_products(scores, 1) + own_lagged)
    lagged = ratio(lagged_products(errors, 1) + absorbed, retained[:, 1:])
    lagged = np.vecdot(own_lagged * within_blocks(z.shape[2], 1), lagged)
    correlation = ratio(lagged * n, independent * (n - BLOCKS)).clip(0, tuned.STRONGEST_CORRELATION)
    noise = independent * (1 + correlation) / (1 - correlation) / n**2
    usual = windows.take(lambda each: each.usual_noise)
    crossed = ratio(squares - left - explained, np.sqrt(retained))
    series = np.stack([crossed, explained, left * ratio(n, free - checked)[:, None] - usual], axis=1)
    through_noise, through_x, of_excess = mean_influence(windows, series).swapaxes(0, 1)
    for rows, loadings, influence in windows.model_loadings(z):
        covariance = (mixed(influence) @ influence.mT).sum(axis=0)
        noise[rows] += np.vecdot(loadings @ covariance, loadings).sum(axis=1)
        through_noise[rows] -= 2 * np.tensordot(loadings.mT @ gap[rows], influence, ((1, 2), (1, 2)))

    # A change in further components was noise to the fit on the leading ones, and is none here.
    cleaner = ratio(variance, ratio(squares.sum(axis=1), free - k)).clip(max=1)[:, None]
    weights = windows.in_each_distance(np.ones(len(n)), k)
    noise = leading.noise * cleaner + weights * noise[:, None]

    # Noise beyond the reference's counts as a change, as far as the unchecked directions could hold one.
    excess = np.maximum(windows.mean(left - usual) + noise[:, -1], 0)
    of_excess *= np.sqrt(1 + n / windows.each(lambda each: each.reference_curves))[:, None]
    room = windows.mean(windows.take(lambda each: each.rough_change))
    share = ratio(room, excess + 2 * np.sqrt(variance_of(of_excess))).clip(max=tuned.EXCESS_WEIGHT)
    share[checked < windows.rank] = tuned.EXCESS_WEIGHT
    return Moments(
        leading.whole + weights * (explained.sum(axis=1) / n + share * excess)[:, None],
        noise,
        leading.noise_shares * np.sqrt(cleaner[..., None]) + weights[..., None] * through_noise[:, None],
        leading.x_shares + weights[..., None] * (through_x + share[:, None] * of_excess)[:, None],
    )


def _score_products(scores: Floats, lag: int) -> Floats:
    """Return the inner product of each curve's scores with those of the curve so many after it, as (m, rows - lag)."""
    return np.asarray(np.einsum("mjn,mjn->mn", scores[..., lag:], scores[..., : scores.shape[2] - lag]))
