"""The simulator's stated truth, checked by integrating its kernels and measuring its curves."""

import numpy as np
import pytest
from core import literal

import flrcore


@pytest.mark.parametrize("scalar", [False, True])
@pytest.mark.parametrize("distance", ["slope", "prediction"])
def test_the_stated_distances(scalar, distance):
    data = flrcore.simulate(20_000, change=0.6, distance=distance, level=0.4, scalar=scalar, seed=0)
    wx = literal.trapezoid(data.grid)
    wy, gap = np.ones(1) if scalar else wx, data.changed_kernel - data.kernel
    level = (data.y.reshape(len(data.x), -1) - (data.x * wx) @ data.kernel.T).mean(axis=0)
    assert data.distances[distance] == pytest.approx(0.6)
    for name, stated in data.distances.items():
        measured = np.sqrt(literal.squared_distance(name, data.x, gap, level, wx, wy))
        assert measured == pytest.approx(stated, rel=1e-12 if name == "slope" else 0.03)


def test_the_curves_follow_the_kernels_from_the_stated_curve_on():
    data = flrcore.simulate(50, change=1, level=2, change_at=20, noise=0, seed=0)
    weighted = data.x * literal.trapezoid(data.grid)
    assert data.y[:20] == pytest.approx(weighted[:20] @ data.kernel.T)
    assert data.y[20:] == pytest.approx(weighted[20:] @ data.changed_kernel.T + 2)


def test_eigenvalues_dependence_and_noise():
    data = flrcore.simulate(20_000, eigenvalues=[4, 1], correlation=0.6, noise=0.5, seed=0)
    weights = literal.trapezoid(data.grid)
    errors = data.y - (data.x * weights) @ data.kernel.T
    assert literal.components(data.x, weights)[0][:3] == pytest.approx([4, 1, 0], rel=0.05)
    assert literal.components(errors, weights)[0][:2] == pytest.approx([0.25, 0.0625], rel=0.05)
    for series in (data.x[:, 0], errors[:, 0]):
        assert np.corrcoef(series[1:], series[:-1])[0, 1] == pytest.approx(0.6, abs=0.02)
