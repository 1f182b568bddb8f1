"""Change dates, against changes that the tests put there."""

import numpy as np
import pytest

import flrcore

ORDER = np.arange(1, 7)
DAY = np.arange(600)[:, None]


def draw(seed):
    x, errors = np.random.default_rng(seed).normal(size=(2, 600, 6)) / ORDER
    return x, 0.5 * errors


@pytest.mark.parametrize(
    "decoy",
    [lambda x: 3 * x, lambda x: x + 2, lambda x: x[:, ::-1]],
    ids=["scaled", "shifted", "turned"],
)
def test_a_change_in_x_does_not_attract_the_date(decoy):
    misses, covered = [], []
    for seed in range(30):
        x, errors = draw(seed)
        x = np.where(DAY < 150, decoy(x), x)
        change = flrcore.locate_change(x, x * (1 + 0.5 * (DAY >= 400)) + errors)
        misses.append(abs(change.index - 400))
        covered.append(change.earliest <= 400 <= change.latest)
        assert change.interval[0] <= change.index <= change.interval[1]
    assert np.median(misses) <= 5
    assert sum(covered) >= 26


def test_the_index_is_the_first_changed_curve():
    data = flrcore.simulate(200, level=3, change_at=77, noise=0.01, seed=0)
    assert flrcore.locate_change(data.x, data.y) == flrcore.Change(77, 77, 77)


def test_a_change_of_level_counts_only_for_the_total_distance():
    x, errors = draw(0)
    y = x * (1 + 0.7 * (DAY >= 450)) + 1.0 * (DAY >= 200) + errors
    assert flrcore.locate_change(x, y).index == pytest.approx(200, abs=5)
    assert flrcore.locate_change(x, y, distance="prediction").index == pytest.approx(450, abs=15)


def test_too_few_curves_are_refused():
    x, errors = draw(1)
    with pytest.raises(flrcore.InsufficientDataError, match="Too few curves"):
        flrcore.locate_change(x[:10], errors[:10], k=3)


@pytest.mark.parametrize("method", ["rotated", "paper"])
def test_segmentation_keeps_only_changes_above_the_tolerance(method):
    x, errors = draw(2)
    level = 0.2 * (DAY >= 100) + 4.0 * ((DAY >= 250) & (DAY < 420))
    changes = flrcore.locate_changes(x, x + level + errors, tolerance=1, k=2, method=method)
    assert [change.index for change in changes] == [250, 420]
    for change in changes:
        assert 1 < change.lower <= change.estimate <= change.upper
        assert change.estimate == pytest.approx(4, abs=0.25)


def test_a_steady_relation_has_no_changes():
    found = [flrcore.locate_changes(x, x + errors, tolerance=0.1) for x, errors in map(draw, range(10))]
    assert found == [[]] * 10


def test_a_passing_change_at_a_few_of_many_points_is_found_and_dated():
    x, errors = draw(3)
    random = np.random.default_rng(0)
    y = (x + errors) @ random.normal(size=(6, 300)) + random.normal(size=(600, 300))
    y[253:341, 100:104] += 10
    assert [change.index for change in flrcore.locate_changes(x, y, tolerance=0.4)] == [253, 341]
