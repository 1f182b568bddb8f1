"""A text file is parsed once, and again only when it changes."""

import pytest

from flrwatch.schemas.layout import Layout
from flrwatch.sources import Sources, files

LAYOUT = Layout.model_validate({"source": {"file": "*.csv"}, "time": "ts", "x": "x", "y": "y"})


class Folder:
    def __init__(self, path, monkeypatch):
        self.path, self.cache, self.work = path, path / "cache", []
        load = files.load
        monkeypatch.setattr(files, "load", lambda *given: (self.work.append(given[1].name), load(*given))[1])
        self.write("a.csv", 1)
        self.write("b.csv", 2)

    def write(self, name, value):
        (self.path / name).write_text(f"ts;x;y\n13/01/2024 10:00;{value},5;1\n\n14/01/2024 10:00;0;1\n")

    def read(self):
        self.work.clear()
        with Sources(self.path, None, self.path, cache=self.cache) as sources:
            readings = sources.read(LAYOUT)
            assert readings.counts == {"empty rows": 2}
            return sources.connection.sql(f"SELECT sum(v0) FROM ({readings.sql})").fetchall()[0][0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = Folder(tmp_path, monkeypatch)
    assert folder.read() == 4
    return folder


def test_only_a_changed_file_is_parsed_again_and_its_old_copy_goes(folder):
    kept = len(list(folder.cache.glob("*/*")))
    assert (folder.read(), folder.work) == (4, [])
    folder.write("b.csv", 3)
    assert folder.read() == 5
    assert folder.work == ["b.csv"]
    assert len(list(folder.cache.glob("*/*"))) == kept


def test_a_damaged_copy_is_made_anew(folder):
    for path in folder.cache.glob("*/*"):
        path.write_bytes(path.read_bytes().replace(b"1", b"7") + b" ")
    assert folder.read() == 4
    assert folder.work == ["a.csv", "b.csv"]
