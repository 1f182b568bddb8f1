"""The public data sets give the outcomes expected of them."""

import pytest
from support import SHARED, needs_shared, query

from flrwatch.cli import main

pytestmark = needs_shared


@pytest.fixture
def case(tmp_path):
    def run(name):
        results = tmp_path / "results.duckdb"
        assert main(["run", str(SHARED / f"cases/{name}.yaml"), "--direct", "--results", str(results)]) == 0
        return query(results, "FROM decisions"), lambda sql: query(results, sql)

    return run


def test_a_drifting_sensor(case):
    decisions, sql = case("air_quality")
    assert set(decisions[decisions.window_end.between("2005-03-01", "2005-03-31")].decision) == {"deviation"}
    assert len(sql("FROM incidents")) >= 1


def test_repeated_stamps_and_a_long_gap(case):
    decisions, sql = case("metro")
    gap = decisions[decisions.window_end.between("2015-03-01", "2015-05-31")]
    assert (set(gap.decision), gap.reason.notna().all()) == ({"not_evaluated"}, True)
    late = decisions[decisions.window_end >= "2018"]
    assert len(late) > 0
    assert "not_evaluated" not in set(late.decision)
    assert sql("FROM quality WHERE issue = 'duplicate times, averaged'")["count"][0] == pytest.approx(
        7629, abs=20
    )


def test_two_steady_stations(case):
    decisions, _ = case("beijing")
    assert "deviation" not in set(decisions.decision)
    assert (decisions.decision == "equivalent").mean() >= 0.8


def test_a_latin_1_header_and_day_first_dates(case):
    decisions, _ = case("seoul")
    assert len(decisions) == 5
    assert "not_evaluated" not in set(decisions.decision)


def test_two_curves_and_six_clock_changes(case):
    decisions, sql = case("vic_elec")
    assert "deviation" not in set(decisions.decision)
    assert (decisions.decision == "equivalent").groupby(decisions.monitor).mean().min() >= 0.8
    assert sql("FROM excluded_curves WHERE monitor = 'all_days'").empty
