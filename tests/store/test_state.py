"""A saved value comes back as it was, and what it shares with the last save is not written again."""

import os

import numpy as np
import pytest

from flrwatch.store import state
from flrwatch.store.arrays import PeriodTable

CURVES = np.random.default_rng(0).normal(size=(4000, 6))


def saved_again(path, value):
    """Return the value as it is loaded, and the bytes of the files that saving it wrote."""
    for file in path.parent.iterdir():
        os.utime(file, (0, 0))
    earlier = state.load(path)
    state.save(path, value, earlier and earlier.base)
    written = [file for file in path.parent.iterdir() if file.stat().st_mtime]
    return state.load(path).value, sum(file.stat().st_size for file in written)


def test_every_kind_of_value_comes_back(tmp_path):
    arrays = (CURVES, CURVES.T, CURVES[::2, 1], CURVES[:0], CURVES > 0, np.array(["a", None], object))
    plain = (range(1, 9, 2), np.float32(0.1), {"a": (1, None)})
    (found, *rest, table), _ = saved_again(tmp_path / "step", (arrays, *plain, PeriodTable(np.arange(3))))
    for one, other in zip(found, arrays, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
    assert (tuple(rest), table.period.tolist()) == (plain, [0, 1, 2])


def test_only_new_and_changed_rows_are_written(tmp_path):
    corrected = CURVES[:3020].copy()
    corrected[2900, 3] += 1
    saved_again(tmp_path / "step", CURVES[:3000])
    for value, rows in ((CURVES[:3010], 10), (corrected, 120), (CURVES[:2000], 0), (-CURVES, 4000)):
        found, size = saved_again(tmp_path / "step", value)
        np.testing.assert_array_equal(found, value)
        assert size == pytest.approx(rows * CURVES[0].nbytes, abs=200)


def test_equal_arrays_are_stored_once_and_those_that_only_begin_alike_are_not(tmp_path):
    arrays = CURVES, CURVES.copy(), np.vstack([CURVES[:-1], -CURVES[-1]])
    for _ in range(2):
        found, _ = saved_again(tmp_path / "step", arrays)
        np.testing.assert_array_equal(found, arrays)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2.01 * CURVES.nbytes


@pytest.mark.parametrize("name", ["step", "step.*"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_file_that_a_kill_cut_short_is_not_loaded(tmp_path, name, share):
    saved_again(tmp_path / "step", CURVES)
    (file,) = tmp_path.glob(name)
    os.truncate(file, int(share * file.stat().st_size))
    assert state.load(tmp_path / "step") is None


def test_what_another_release_saved_is_not_loaded(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(state, "code_version", lambda: "earlier")
        earlier.setattr(state, "_record_type", lambda name: (PeriodTable, ("period", "period")))
        state.save(tmp_path / "step", PeriodTable(np.arange(3)))
    assert state.load(tmp_path / "step") is None


def test_a_file_can_hold_only_this_projects_records(tmp_path):
    with pytest.raises(TypeError, match="cannot be saved"):
        state.save(tmp_path / "step", tmp_path)
