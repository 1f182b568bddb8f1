"""The methods written straight from their definitions, on curve values, one subset and one curve at a time."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import integrate, optimize

RUNS = [[(start + i) % 12 for i in range(length)] for length in (9, 10, 11) for start in range(12)]


def trapezoid(grid):
    if len(grid) == 1:
        return np.ones(1)
    return np.array([np.trapezoid(spike, grid) for spike in np.eye(len(grid))])


@dataclass
class Problem:
    x: np.ndarray
    y: np.ndarray
    past_x: np.ndarray
    past_y: np.ndarray
    s0: np.ndarray
    x_grid: np.ndarray
    y_grid: np.ndarray
    k: int

    @property
    def wx(self):
        return trapezoid(self.x_grid)

    @property
    def wy(self):
        return trapezoid(self.y_grid)

    @property
    def options(self):
        return {"k": self.k, "x_grid": self.x_grid, "y_grid": self.y_grid}


def problem(seed):
    """Dependent curves on random uneven grids. Every third seed has a scalar response."""
    random = np.random.default_rng(seed)
    p, q = random.integers(6, 14), 1 if seed % 3 == 0 else random.integers(3, 9)
    x_grid, y_grid = (np.cumsum(random.uniform(0.05, 1, size)) for size in (p, q))
    mixing, s0 = random.normal(size=(p, p)) * 0.75 ** np.arange(p)[:, None], random.normal(size=(q, p))

    def draw(kernel):
        shocks = random.normal(size=(random.integers(70, 150) + 1, p + q))
        series = shocks[1:] + 0.6 * shocks[:-1]
        x = 1 + series[:, :p] @ mixing
        return x, 0.3 + (x * trapezoid(x_grid)) @ kernel.T + series[:, p:]

    moved = s0 + 0.6 * random.normal(size=s0.shape)
    return Problem(*draw(moved), *draw(s0), s0, x_grid, y_grid, int(random.integers(1, 5)))


def components(x, wx):
    """Eigenvalues and eigenfunctions (in rows), by singular values rather than from a covariance."""
    _, singular, functions = np.linalg.svd((x - x.mean(0)) * np.sqrt(wx), full_matrices=False)
    return singular**2 / len(x), functions / np.sqrt(wx)


def fit(x, y, k, wx):
    """The intercept and the kernel, by least squares on the k leading scores."""
    functions = components(x, wx)[1][:k]
    solution = np.linalg.lstsq(np.c_[np.ones(len(x)), (x * wx) @ functions.T], y)[0]
    return solution[0], solution[1:].T @ functions


def squared_distance(name, x, gap, level, wx, wy):
    """The size of the kernel `gap` and of the mean residual `level`."""
    if name == "slope":
        return wy @ gap**2 @ wx
    prediction = np.mean((((x - x.mean(0)) * wx) @ gap.T) ** 2 @ wy)
    return prediction + (name == "total") * (wy @ level**2)


def from_model(name, x, y, intercept, kernel, case):
    residuals = y - intercept - (x * case.wx) @ kernel.T
    gap = fit(x, residuals, case.k, case.wx)[1]
    return squared_distance(name, x, gap, residuals.mean(0), case.wx, case.wy)


def between_fits(name, x, y, past_x, past_y, case):
    intercept, kernel = fit(past_x, past_y, case.k, case.wx)
    level = (y - intercept - (x * case.wx) @ kernel.T).mean(0)
    return squared_distance(name, x, fit(x, y, case.k, case.wx)[1] - kernel, level, case.wx, case.wy)


def subsets(method, curves):
    """(fraction, rows) for each subset."""
    if method == "paper":
        return [(i / 5, np.arange(curves * i // 5)) for i in range(1, 5)]
    return [(len(run) / 12, np.flatnonzero(np.isin(12 * np.arange(curves) // curves, run))) for run in RUNS]


@cache
def spectrum(method):
    """The eigenvalues of the weighted covariance of the subsets' departures, for 60 independent values."""
    rows = [
        np.sqrt(f**4) * (np.isin(np.arange(60), members) / len(members) - 1 / 60)
        for f, members in subsets(method, 60)
    ]
    return 60 * np.linalg.svd(rows, compute_uv=False) ** 2 / len(rows)


def tail(w, weights):
    area = integrate.quad(
        lambda t: 1 / np.sqrt(np.prod(1 + weights * (w / np.sin(t)) ** 2)), 0, np.pi / 2, epsabs=1e-13
    )[0]
    return area / np.pi if w > 0 else 1 - area / np.pi


@cache
def quantile(alpha, method):
    return optimize.brentq(lambda w: tail(w, spectrum(method)) - alpha, 0.01, 1000, xtol=1e-11)


def self_normalised(method, whole, parts, tolerance, alpha=0.05):
    """Estimate, bounds, statistic and p-value, from the squared distances of a sample and its subsets."""
    f = np.array([fraction for fraction, _ in subsets(method, 60)])
    departures, bias = np.array(parts) - whole, 0
    if method != "paper":
        bias = np.linalg.lstsq((f**2 * (1 / f - 1))[:, None], f**2 * departures)[0][0]
    centre = whole - bias
    normaliser = np.sqrt(np.mean(f**4 * (departures - bias * (1 / f - 1)) ** 2))
    margin = quantile(alpha, method) * normaliser
    statistic = (centre - tolerance**2) / normaliser
    sizes = np.sqrt(np.maximum([centre, centre - margin, centre + margin], 0))
    return [*sizes, statistic, tail(statistic, spectrum(method))]


def figures(result):
    return [result.estimate, result.lower, result.upper, result.statistic, result.p_deviation]
