"""The spectral cut-off estimate of the slope in Y = a + S X + e."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from flrcore.algebra import ROUNDING, squared_norms
from flrcore.arrays import Floats
from flrcore.curves.paired import PairedCurves, reduced, require
from flrcore.curves.spaces import GridLike, Space, finite_array
from flrcore.errors import InputError
from flrcore.inference.components import choose_components, spectral_fit, too_short
from flrcore.inference.design import paper
from flrcore.inference.law import check_alpha
from flrcore.model.fit import FEWEST_CURVES
from flrcore.model.folds import BLOCKS, Blocks, Folds


@dataclass(frozen=True, eq=False)
class SlopeFit:
    """A fitted model. The kernel acts as (S x)[t] = sum_s kernel[t, s] * weights[s] * x[s].

    Attributes:
        kernel: (y points, x points); one row for a scalar response.
        intercept: (y points,).
        eigenvalues: The k leading ones of the covariance of X, largest first.
        eigenfunctions: (k, x points), each of norm 1.
        share: The part of the variance of X that the k components hold.
        squared_norm: The squared Hilbert-Schmidt norm of the slope.
    """

    kernel: Floats = field(repr=False)
    intercept: Floats = field(repr=False)
    eigenvalues: Floats = field(repr=False)
    eigenfunctions: Floats = field(repr=False)
    k: int
    share: float
    squared_norm: float
    r_squared: float
    x_space: Space = field(repr=False)
    scalar: bool = field(repr=False)
    _refits: Callable[[], Iterator[Floats]] = field(repr=False)

    def band(self, alpha: float = 0.05) -> tuple[Floats, Floats]:
        """Pointwise 1 - alpha confidence limits for the kernel, lower then upper, each of its shape.

        The error is that of a jackknife over 12 consecutive blocks, so the curves may depend on each other.
        Cutting off at k components biases the kernel, so the band is that of a fit on up to 3k, widened where
        needed to hold `kernel`. It says nothing of directions beyond those.

        >>> from flrcore import simulate
        >>> data = simulate(400, seed=0)
        >>> lower, upper = fit_slope(data.x, data.y).band()
        >>> bool(np.mean((lower < data.kernel) & (data.kernel < upper)) > 0.9)
        True
        """
        check_alpha(alpha)
        kernels = self._refits()
        centre = next(kernels)
        variance = sum((refit - centre) ** 2 for refit in kernels) * (1 - 1 / BLOCKS)
        reach = stdtrit(BLOCKS - 1, 1 - alpha / 2) * np.sqrt(variance)
        return np.minimum(centre - reach, self.kernel), np.maximum(centre + reach, self.kernel)

    def predict(self, x: ArrayLike) -> Floats:
        """Return the fitted response to one curve or to (curves, points), shaped as y was."""
        curves = finite_array(x, "x")
        if curves.shape[-1:] != self.kernel.shape[1:]:
            raise InputError(
                f"x must have {self.kernel.shape[1]} points a curve, as in the fit; got {curves.shape}."
            )
        fitted = self.intercept + (curves * self.x_space.weights) @ self.kernel.T
        return fitted[..., 0] if self.scalar else fitted


def fit_slope(
    x: ArrayLike, y: ArrayLike, k: int | None = None, x_grid: GridLike = None, y_grid: GridLike = None
) -> SlopeFit:
    """Estimate S = sum_i cov(Y, <X, v_i>) / l_i (x) v_i over the k leading eigenpairs (l_i, v_i) of X.

    Args:
        x: (curves, points).
        y: (curves, points), or (curves,) for a scalar response.
        k: The number of components. None takes that with the least error when each of 12 consecutive blocks
            is predicted from the others, up to a quarter of the curves.
        x_grid: The points' positions, or a `Space` for other weights. None is even on [0, 1].
        y_grid: The same for y.

    >>> x = np.random.default_rng(0).normal(size=(50, 3))
    >>> fit_slope(x, x @ [1, 2, 3], k=3, x_grid=Space([1, 1, 1])).kernel.round(6)
    array([[1., 2., 3.]])
    """
    curves = PairedCurves.read(x, y, x_grid, y_grid)
    return _fit(curves, len(curves.x), k)


def sequential_slopes(
    x: ArrayLike,
    y: ArrayLike,
    fractions: Sequence[float] = (0.2, 0.4, 0.6, 0.8),
    k: int | None = None,
    x_grid: GridLike = None,
    y_grid: GridLike = None,
) -> list[SlopeFit]:
    """Return the fits on the first floor(f N) curves for each fraction f, then on all N, all with the same k."""
    curves, design = PairedCurves.read(x, y, x_grid, y_grid), paper(fractions)
    k, _ = choose_components(reduced(curves.x)[0], curves.y, k, method=design)
    return [_fit(curves, count, k) for count in design.edges(np.array([len(curves.x)]))[0, 1:]]


def _fit(curves: PairedCurves, count: int, k: int | None) -> SlopeFit:
    (x, basis), y = reduced(curves.x[: max(count, 1)]), curves.y[:count]
    if k is None:
        choose_components(x, y, 1)
        k = _cross_validated(x - x[0], y - y[0])
    k, share = choose_components(x, y, k)
    fit, _ = spectral_fit(x, y, k)
    values, directions, images = fit.eigenvalues[0, :k], fit.directions[0], fit.images[0]
    functions = directions.T if basis is None else (basis @ directions).T
    return SlopeFit(
        kernel=curves.kernel(images.T @ functions),
        intercept=curves.y_space.values(fit.mean_y[0] - fit.mean_x[0] @ directions @ images),
        eigenvalues=values,
        eigenfunctions=curves.x_space.values(functions),
        k=k,
        share=share,
        squared_norm=float(np.sum(images**2)),
        r_squared=float(values @ squared_norms(images) / y.var(axis=0).sum()),
        x_space=curves.x_space,
        scalar=curves.scalar,
        _refits=partial(_refits, curves, count, k),
    )


def _cross_validated(x: Floats, y: Floats) -> int:
    folds = Folds(y)
    folds.accept(folds.propose(np.ones((len(x), 1)), 1), 1)
    gains = folds.propose(x, max(len(x) // 4, 1)).gains.sum(axis=0)
    return max(int(np.argmax(gains >= gains.max() - ROUNDING * np.vdot(y, y))), 1)


def _refits(curves: PairedCurves, count: int, k: int) -> Iterator[Floats]:
    """Return the kernel on up to 3k components of the first `count` curves, then the same without each block."""
    (x, basis), y = reduced(curves.x[:count]), curves.y[:count]
    require(too_short(count, FEWEST_CURVES, "sample"))
    fit, _ = spectral_fit(x, y, min(3 * k, max(k, count // 4)))
    values = fit.eigenvalues[0, : fit.directions.shape[2]]
    whitener = fit.directions[0][:, values > 0] / np.sqrt(values[values > 0])
    scores = np.column_stack([np.ones(count), (x - fit.mean_x) @ whitener])
    functions, blocks = whitener if basis is None else basis @ whitener, Blocks(count)
    for left_out in (-1, *range(BLOCKS)):
        used = blocks.of_rows != left_out
        yield curves.kernel((functions @ np.linalg.lstsq(scores[used], (y - fit.mean_y)[used])[0][1:]).T)
