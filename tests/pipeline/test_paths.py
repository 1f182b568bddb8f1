"""The paper's own test is stored beside the monitor's."""

import numpy as np
import pytest
from support import CHANGE_DAY, Folder, day, pair

FIGURES = ["estimate", "lower", "p_deviation"]
LATEST = "QUALIFY window_end = max(window_end) OVER (PARTITION BY segment) ORDER BY segment"


@pytest.mark.parametrize(
    "changes",
    [{}, {"reference": "zero", "tolerance": 1.5}, {"reference": {"lag": 120}}],
    ids=["period", "zero", "lag"],
)
def test_the_latest_window_has_what_the_papers_method_gives(tmp_path, changes):
    default, paper = (
        Folder(tmp_path / method, pair(), components=3, method=method, **changes)
        for method in ("rotated", "paper")
    )
    default.run()
    paper.run()
    paths, own = (default.sql(f"FROM {table} {LATEST}") for table in ("sequential_paths", "decisions"))
    np.testing.assert_allclose(paths[FIGURES], paper.sql(f"FROM decisions {LATEST}")[FIGURES], rtol=1e-6)
    assert [list(curves) for curves in paths.prefix_curves] == [[18, 36, 54, 72, 90]] * 2
    assert [path[-1] for path in paths.path] == pytest.approx(list(paths.estimate), rel=1e-6)
    for name in ("decision", "estimate", "lower", "upper"):
        assert list(paths[f"monitor_{name}"]) == list(own[name])


def test_an_incident_has_a_path_that_rises_with_the_change(tmp_path):
    folder = Folder(tmp_path, pair())
    folder.run()
    first, latest = folder.sql(
        "FROM sequential_paths WHERE segment = 'moved' ORDER BY window_end"
    ).itertuples()
    assert first.window_start < day(CHANGE_DAY) < first.window_end
    assert first.path[-1] > first.path[-2]
    # The simulated change is 2, as a root mean square.
    assert (latest.decision, latest.estimate) == ("deviation", pytest.approx(2, rel=0.25))
