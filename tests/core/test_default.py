"""The default method against docs/method.md, written out one column and one subset at a time."""

from dataclasses import replace

import numpy as np
import pytest
from core import literal

import flrcore
from flrcore.inference.design import DISTANCES

FRACTIONS = np.array([len(run) / 12 for run in literal.RUNS])
# Scaled so that the weighted squared departures of a mean of independent values estimate its variance.
WEIGHTS = FRACTIONS**4 / np.sum(FRACTIONS**4 * (1 / FRACTIONS - 1))
SPECTRUM = literal.spectrum("rotated")


def blocks(curves):
    return 12 * np.arange(curves) // curves


def departures(terms):
    """How far each subset's mean of (curves, ...) terms lies from the whole's."""
    block = blocks(len(terms))
    sums = [terms[np.isin(block, run)].sum(0) * 12 / len(run) for run in literal.RUNS]
    return (np.array(sums) - terms.sum(0)) / len(terms)


def autocorrelation(terms, lag):
    n, block = len(terms), blocks(len(terms))
    pairs = sum(np.sum(terms[i] * terms[i + lag]) for i in range(n - lag) if block[i] == block[i + lag])
    return pairs / np.sum(terms**2) * n / (n - 12 * lag)


def first_lag(terms):
    raw = autocorrelation(terms, 1)
    return np.clip(raw + (1 + 3 * raw) / len(terms), 0, 0.95)


def shortfall(rho, curves):
    whole, gap = (1 - 2 * rho * (1 - rho**n) / ((1 - rho**2) * n) for n in (curves, curves / 8))
    return whole / gap


def regression(x, y, k, wx):
    """Whitening functions, scores, coefficients, and each subset's departure from them."""
    n, block = len(x), blocks(len(x))
    values, functions = literal.components(x, wx)
    whitener = functions[:k] * wx / np.sqrt(values[:k, None])
    z = np.c_[np.ones(n), (x - x.mean(0)) @ whitener.T]
    coefficients = np.linalg.lstsq(z, y)[0]
    moves = []
    for column in z.T:
        terms = column[:, None] * (y - z @ coefficients)
        rho = first_lag(terms)
        rho = max(rho, min((autocorrelation(terms, 2) + (1 + rho) ** 2 / n) / max(rho, 0.3), 0.95))
        absorbed = sum(np.sum((column[block == b] @ z[block == b] / n) ** 2) for b in range(12))
        retained = max((1 - absorbed) * 12 / 11, 0.1) ** (1 + 2 * rho)
        moves.append(departures(terms) * np.sqrt(shortfall(rho, n) / retained))
    return whitener, z, coefficients, np.stack(moves, axis=1)


def through_x(series):
    centred = series - series.mean()
    return departures(centred) * shortfall(first_lag(centred), len(series))


def drift(series, start, width):
    sums = np.array([series[blocks(len(series)) == b].sum(0) for b in range(12)])
    correlation = 1 - sum(np.sum((sums[b + 1] - sums[b]) ** 2) for b in range(11)) / (2 * np.sum(sums**2))
    return np.clip((correlation - start) / width, 0, 1)


def hidden_bias(scores, errors, bias, level_bias):
    n = len(errors)
    short = min(60 / n, 1)
    dependent = np.clip((autocorrelation(errors, 1) + 2 / np.sqrt(n)) / 0.35, 0, 1) ** 2
    in_x, in_errors = drift(scores, 0.35, 0.2), drift(errors, 0.18 + 0.2 * (1 - short), 0.15)
    return 17 * short**1.6 * dependent * max(in_x * bias, 0.75 * in_errors * level_bias)


def default_bounds(case, distance, against):
    x, k, root = case.x, case.k, np.sqrt(case.wy)
    count = x.shape[1] if against == "estimated" else k
    intercept, kernel = (
        (0, case.s0) if against == "known" else literal.fit(case.past_x, case.past_y, count, case.wx)
    )
    residuals = (case.y - intercept - (x * case.wx) @ kernel.T) * root
    _, z, gap, moves = regression(x, residuals, k, case.wx)
    if against == "estimated":
        whitener, _, _, theirs = regression(case.past_x, case.past_y * root, count, case.wx)
        their_scores = np.c_[np.ones(len(x)), (x - case.past_x.mean(0)) @ whitener.T]
        moves -= np.array([np.linalg.lstsq(z, their_scores @ move)[0] for move in theirs])

    values = literal.components(x, case.wx)[0]
    rows = np.r_[distance == "total", 1 / values[:k] if distance == "slope" else np.ones(k)]
    whole = rows @ (gap**2).sum(1)
    inner = np.einsum("j,sjq,tjq->st", rows, moves, moves)
    bias = WEIGHTS @ np.diag(inner)
    quadratic = max(WEIGHTS @ inner**2 @ WEIGHTS - bias**2 * np.sum(SPECTRUM**2) / SPECTRUM.sum() ** 2, 0)
    fitted, noise = z[:, 1:] @ gap[1:], 2 * np.einsum("j,sjq,jq->s", rows, moves, gap)
    from_x = (distance != "slope") * through_x((fitted**2).sum(1)) + rows[0] * through_x(2 * fitted @ gap[0])
    variance, along = WEIGHTS @ (noise + from_x) ** 2, WEIGHTS @ noise**2 / (4 * whole)
    estimate = max(whole - max(bias - along, 0), 0)
    share = estimate / whole
    leaks = [sum(1 / (1 + len(x) * (a - b) ** 2 / (2 * a * b)) for b in values[k:]) for a in values[:k]]
    leaked = (rows * (gap**2).sum(1))[1:] @ np.minimum(leaks, 0.5)

    def bound(side, spared, variance, hidden, lift, leaked, bend):
        b = max(bias - spared * along, 0) + hidden
        size = max(whole, b)
        error = np.sqrt(SPECTRUM.sum() * variance * size / whole) / size
        base = max(1 + side * bend * literal.quantile(0.05, SPECTRUM) * error, 0)
        return max((size + lift * WEIGHTS @ from_x**2 / size + leaked) * base ** (1 / bend) - b, 0)

    hidden = hidden_bias(z[:, 1:], residuals - z @ gap, bias, rows[0] * WEIGHTS @ (moves[:, 0] ** 2).sum(1))
    if distance == "slope":
        lower = bound(-1, 1, variance, hidden, 0, 0, 0.6)
    else:
        reduced = max(variance - 1.25 * quadratic, variance / 2)
        lower = bound(-1, 1 + 1.2 * share, reduced, hidden, 3 if distance == "total" else 5, 0, 0.65)
    upper = bound(1, 1, variance, 0, 8 * share**3, leaked, 0.5 if distance == "slope" else 0.85)
    return np.sqrt([estimate, lower, upper])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("against", ["known", "frozen", "estimated"])
def test_against_the_literal_form(seed, distance, against):
    case = literal.problem(seed)
    if against == "estimated":
        # With 2k points the reference is fitted in full, so no choice of components has to be mirrored.
        case = replace(case, x=case.x[:, :6], past_x=case.past_x[:, :6], x_grid=case.x_grid[:6], k=3)
    reference = {"s0": case.s0} if against == "known" else {"reference": (case.past_x, case.past_y)}
    result = flrcore.relevant_test(
        case.x, case.y, 1, distance=distance, frozen=against == "frozen", **reference, **case.options
    )
    assert literal.figures(result)[:3] == pytest.approx(default_bounds(case, distance, against), rel=1e-6)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("wandering", ["x", "errors", "both"])
def test_drifting_series_against_the_literal_form(distance, wandering):
    case = literal.problem(1)
    random = np.random.default_rng(0)
    walk_x, walk_y = (0.2 * random.normal(size=curves.shape).cumsum(0) for curves in (case.x, case.y))
    x = case.x + (wandering != "errors") * 3 * walk_x
    errors = random.normal(size=case.y.shape) + (wandering != "x") * walk_y
    case = replace(case, x=x, y=3 * (x * case.wx) @ case.s0.T + errors)
    result = flrcore.relevant_test(case.x, case.y, 1, distance=distance, s0=case.s0, **case.options)
    assert result.lower > 0
    assert literal.figures(result)[:3] == pytest.approx(default_bounds(case, distance, "known"), rel=1e-6)


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_expansion_approaches_the_refitted_subsets_in_a_long_sample(distance):
    data = flrcore.simulate(
        60_000, 6, change=0.3, level=0.2, correlation=0, eigenvalues=[1, 0.3, 0.1], seed=0
    )
    found, refitted = (
        flrcore.relevant_test(data.x, data.y, 1, s0=data.kernel, distance=distance, k=3, method=method)
        for method in ("rotated", replace(literal.REFITTED, power=1.0))
    )
    width = refitted.upper - refitted.lower
    assert found.estimate == pytest.approx(refitted.estimate, abs=0.05 * width)
    assert found.upper - found.lower == pytest.approx(width, rel=0.05)


def test_a_result_prints_both_hypotheses():
    data = flrcore.simulate(300, change=1.0, seed=0)
    text = str(flrcore.relevant_test(data.x, data.y, 0.25, s0=data.kernel, distance="prediction"))
    assert text.startswith("deviation: the distance exceeds the tolerance")
    assert '"at most 0.25" against "more than 0.25"' in text
    assert '"at least 0.25" against "less than 0.25"' in text
