"""Typed arrays on disk, and the reuse of their rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from flrwatch.pipeline.identity import Rows, find, reuse
from flrwatch.schemas.errors import DamagedFileError
from flrwatch.store.arrays import Ragged
from flrwatch.store.cache import Entry

WIDE = 300
"""Enough columns for a file of 200 rows to be worth sharing."""


@dataclass(frozen=True, eq=False)
class Sample(Rows):
    text: np.ndarray
    table: np.ndarray
    ragged: Ragged


def sample(ids, width=3):
    ids = np.array(ids, np.uint64)
    text = np.array([f"é\0{n}\0" for n in ids], object)
    return Sample(
        ids,
        text,
        np.outer(ids, np.arange(width)).T.copy().T,
        Ragged.of([np.full(n % 4, 1.0 * n) for n in ids]),
    )


def plain(rows):
    return (
        rows.id.tolist(),
        rows.text.tolist(),
        rows.table.tolist(),
        rows.ragged.values.tolist(),
        rows.ragged.lengths.tolist(),
    )


@pytest.mark.parametrize(("count", "width"), [(0, 3), (5, 0), (5, 100_000)])
def test_a_file_gives_back_what_was_saved_and_numpy_reads_it_too(tmp_path, count, width):
    rows, path = sample(range(count), width), tmp_path / "rows.npz"
    rows.save(path)
    opened = Sample.open(path)
    assert plain(opened) == plain(rows)
    assert opened.table.flags.aligned
    with np.load(path) as archive:
        assert archive["table"].tolist() == rows.table.tolist()


def test_no_flipped_byte_changes_a_value_in_silence(tmp_path):
    rows, path = sample(range(5)), tmp_path / "rows.npz"
    rows.save(path)
    good, noticed = path.read_bytes(), 0
    for place in range(len(good)):
        path.write_bytes(good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :])
        try:
            assert plain(Sample.open(path)) == plain(rows)
        except DamagedFileError:
            noticed += 1
    assert noticed > len(good) / 2


@pytest.mark.parametrize("seed", range(20))
def test_reuse_gives_the_rows_of_a_fresh_computation_and_computes_only_the_rest(seed):
    random = np.random.default_rng(seed)
    old, new = (
        np.sort(random.choice(30, random.integers(30), replace=False)).astype(np.uint64) for _ in range(2)
    )
    computed = []

    def compute(rows):
        computed.extend(new[rows].tolist())
        return sample(new[rows])

    assert plain(reuse(new, sample(old), compute)) == plain(sample(new))
    assert computed == np.setdiff1d(new, old).tolist()


def stored(folder, name, ids):
    """Bring a cache folder to these ids, as a step would. Gives the rows as a later step would find them."""
    entry, ids = Entry(folder / f"{name}.npz"), np.array(ids, np.uint64)
    before = entry.latest and Sample.open(entry.latest)
    entry.write(reuse(ids, before, lambda rows: sample(ids[rows], WIDE)))
    return Sample.open(entry.path)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_come_and_go_over_many_saves_are_those_of_a_fresh_computation(tmp_path, seed):
    random, ids, shared = np.random.default_rng(seed), set(range(0, 400, 2)), 0
    for turn in range(40):
        ids ^= set(random.choice(400, random.integers(5)).tolist())
        # Names come round again, as when a correction is undone.
        assert plain(stored(tmp_path, turn % 3, sorted(ids))) == plain(sample(sorted(ids), WIDE))
        assert len(list(tmp_path.iterdir())) <= 2
        shared += len(list(tmp_path.glob("*.base")))
    assert 20 < shared < 39


def test_only_new_rows_are_written_and_damage_to_the_old_ones_is_noticed(tmp_path):
    stored(tmp_path, "first", range(200))
    stored(tmp_path, "second", range(201))
    base, path = tmp_path / "first.base", tmp_path / "second.npz"
    assert path.stat().st_size < base.stat().st_size / 20
    content = bytearray(base.read_bytes())
    content[len(content) // 2] ^= 1
    for damage in (lambda: base.write_bytes(content), base.unlink):
        damage()
        with pytest.raises(DamagedFileError):
            plain(Sample.open(path))


def test_rows_are_saved_whole_where_there_are_no_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    stored(tmp_path, "first", range(200))
    assert plain(stored(tmp_path, "second", range(201))) == plain(sample(range(201), WIDE))
    assert [path.name for path in tmp_path.iterdir()] == ["second.npz"]


@pytest.mark.parametrize("spread", [1, 2**20, 2**40 + 1])
def test_find_gives_each_place_however_many_ids_share_their_low_bits(spread):
    among = np.random.default_rng(0).permutation(500).astype(np.uint64) * np.uint64(spread)
    ids = np.arange(600, dtype=np.uint64) * np.uint64(spread)
    assert find(ids, among).tolist() == [*np.argsort(among), *[-1] * 100]
