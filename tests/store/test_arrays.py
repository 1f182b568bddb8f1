"""Typed arrays on disk, and the reuse of their rows."""

from dataclasses import dataclass

import numpy as np
import pytest

from flrwatch.pipeline.identity import Rows, reuse
from flrwatch.schemas.errors import DamagedFileError
from flrwatch.store.arrays import Ragged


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
