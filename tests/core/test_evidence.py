"""The alarm's test and its model of the noise, against their formulas."""

import numpy as np
import pytest
from scipy import stats

from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.noise import Noise, coarsened
from flrcore.simulation import autoregress


def evidence(gaps, variances, radius):
    n = len(gaps)
    return Gaps(gaps[:, None], np.tile(variances, (n, 1)), np.full(n, radius)).evidence()[0]


def test_evidence_in_one_dimension_is_the_likelihood_ratio_of_the_excess():
    # With the radius far above the noise, 2 log E tends to the squared excess in standard deviations.
    assert 2 * evidence(np.array([[1.5]]), np.array([0.1**2]), 1) == pytest.approx(5**2, rel=0.06)


def test_evidence_without_a_radius_is_chernoffs_bound_for_chi_square():
    (found,) = evidence(np.full((1, 20), 2.0), np.ones(20), 0)
    assert found == pytest.approx(10 * (4 - 1 - np.log(4)), rel=0.03)
    assert np.exp(-found) > stats.chi2.sf(80, 20)


@pytest.mark.parametrize("direction", [0, 5, 29])
def test_evidence_holds_its_level_whichever_way_a_gap_at_the_tolerance_points(direction):
    variances = 4 / np.arange(1, 31) ** 2
    gaps = np.random.default_rng(0).normal(size=(20_000, 30)) * np.sqrt(variances) + np.eye(30)[direction]
    assert np.mean(evidence(gaps, variances, 1) > np.log(100)) <= 0.01


def test_the_cheap_bound_on_the_evidence_loses_no_alarm():
    random, table = np.random.default_rng(0), np.array([[0.01], [1], [30]]) / np.arange(1, 13) ** 2
    values = random.normal(size=(3000, 3, 12)) * random.lognormal(-1, 1, (3000, 1, 1))
    gaps = Gaps(values, table.repeat(1000, axis=0), random.uniform(0.5, 3, 3000))
    assert (gaps.evidence() > 3).any(axis=1).all()
    assert (gaps.evidence() <= 1.0001 * gaps.upper_bound()).all()


@pytest.mark.parametrize("correlations", [[0.0], [0.6], [0.2, 0.9]], ids=str)
def test_the_noise_of_means_and_steps_is_that_of_the_autoregressions(correlations):
    shocks = np.random.default_rng(0).normal(size=(20_000, len(correlations)))
    noise = Noise.of(autoregress(shocks, np.array(correlations)).sum(axis=1, keepdims=True), False)

    def exact(weights, days):
        return sum(weights @ rho ** np.abs(np.subtract.outer(days, days)) @ weights for rho in correlations)

    step, weekends = np.r_[-np.ones(28) / 28, np.ones(4) / 4], np.array([0, 1, 7, 8])
    ratios = [noise.of_mean(m) / exact(np.ones(m) / m, np.arange(m)) for m in (1, 5, 30)]
    ratios += [
        noise.of_step(4, 28) / exact(step, np.arange(32)),
        noise.of_mean(4, 2) / exact(np.ones(4) / 4, weekends),
    ]
    # A coefficient that lies between those of the mixture is matched on the safe side.
    assert 0.9 < min(ratios) <= max(ratios) < 1.25


def test_coarsening_keeps_a_broad_gap_and_lengthens_none():
    flat, rough = np.ones((1, 1000)), np.random.default_rng(0).normal(size=(1, 1000))
    assert np.linalg.norm(coarsened(flat)) == pytest.approx(np.linalg.norm(flat))
    assert np.linalg.norm(coarsened(rough)) < np.linalg.norm(rough)
