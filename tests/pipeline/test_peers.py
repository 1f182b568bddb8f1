"""`x: {peers: median}` compares each site with the others."""

import numpy as np
import pandas as pd
import pytest
from support import Folder, assert_same_tables

import flrwatch
from benchmarks.model import sites
from flrcore.curves.peers import median_of_others, middles
from flrcore.curves.preprocessing import resampled
from flrwatch.pipeline import batch

MONITOR = sites.MONITOR | {"x": {"peers": "median"}, "tolerance": "5% of mean", "every": 45}
FAULT = sites.START + pd.Timedelta(days=500)


def farm(sizes=(1, 2, 5, 10, 20), loss=0.3):
    """Inverters of different sizes under one sky. The fourth loses some of its yield."""
    sky, random = sites.readings(sites.inverter, [0]), np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame(
            {"site": f"s{n}", "ts": sky.ts, "load": size * sky.temperature * random.normal(1, 0.03, len(sky))}
        ).assign(load=lambda rows, n=n: rows.load * (1 - loss * (n == 3) * (rows.ts >= FAULT)))
        for n, size in enumerate(sizes)
    ).reset_index(drop=True)


@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")
def test_the_median_of_the_others_is_the_literal_one():
    random = np.random.default_rng(0)
    for members in range(1, 8):
        values = np.where(
            random.random((members, 300)) < 0.3, np.nan, random.integers(6, size=(members, 300))
        )
        for n in range(members):
            literal = np.nanmedian(np.delete(values, n, axis=0), axis=0)
            np.testing.assert_array_equal(median_of_others(middles(values), values[n]), literal)


def test_curves_on_other_slots_are_matched_by_time():
    found = resampled(np.array([[1.0, 3, 5, 7]]), 4, (-0.5, 1.5))
    np.testing.assert_allclose(found, [[np.nan, 2, 6, np.nan]])


@pytest.mark.parametrize("loss", [0.3, 1])
@pytest.mark.parametrize("y", ["load", {"value": "load", "reduce": "sum"}], ids=["curve", "scalar"])
def test_only_the_site_that_falls_behind_deviates(y, loss):
    latest = flrwatch.evaluate(farm(loss=loss), MONITOR | {"y": y}).groupby("segment").decision.last()
    assert latest.tolist() == ["equivalent"] * 3 + ["deviation", "equivalent"]


def test_identity_takes_the_plain_median():
    readings = farm(sizes=(1, 1, 1, 1))
    points = flrwatch.predict(readings, MONITOR | {"reference": "identity", "tolerance": 10})
    others = readings[readings.site != "s0"].groupby("ts").load.median()
    np.testing.assert_allclose(points[points.segment == "s0"].expected, others, rtol=1e-5, atol=1e-3)


def test_a_site_with_no_peer_says_so():
    decisions = flrwatch.evaluate(farm(sizes=[1]), MONITOR)
    assert set(decisions.decision) == {"not_evaluated"}
    assert "median of its peers" in decisions.reason[0]


def test_new_days_and_a_correction_of_a_peer_in_another_batch_reach_every_site(tmp_path, monkeypatch):
    readings, days = farm(sizes=(1, 2, 5)), [FAULT + pd.Timedelta(days=n) for n in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(batch, "BATCH_SIZE", 40_000)
        folder = Folder(tmp_path / "steps", readings, **MONITOR)
        assert len(folder.run(days[0]).batches) > 1
        # The first correction reaches into the reference, and the second does not.
        for name, since, today in (("s1", "2022-03-01", days[1]), ("s2", "2023-03-01", days[2])):
            readings.loc[(readings.site == name) & (readings.ts >= since), "load"] *= 1.05
            folder.store(readings)
            folder.run(today)
    fresh = Folder(tmp_path / "fresh", readings, **MONITOR)
    fresh.run(days[2])
    assert_same_tables(folder.tables(), fresh.tables())
