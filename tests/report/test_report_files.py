"""Where reports go, and what `status` prints."""

import os
import stat

import pandas as pd
from support import Folder, day, flrwatch, pair, query

from flrwatch.cli import main
from flrwatch.commands.text import table


def test_a_run_says_where_the_report_is_and_a_part_never_replaces_it(demo, capsys):
    full = demo.with_name("results.html")
    full.unlink()
    demo.with_name("results.duckdb").chmod(0o640)
    assert main(["run", str(demo), "--direct"]) == 0
    assert f"The report is {full}" in capsys.readouterr().out
    assert stat.S_IMODE(full.stat().st_mode) == 0o640
    before = full.read_bytes()
    assert main(["report", str(demo), "--monitor", "load_vs_temperature"]) == 0
    assert main(["report", str(demo), "--segment", "mill"]) == 0
    assert full.read_bytes() == before
    assert demo.with_name("results.load_vs_temperature.html").exists()
    assert demo.with_name("results.mill.html").read_text("utf-8").count('class="row ') == 1


def test_the_report_does_not_depend_on_what_others_leave_in_the_temporary_folder(demo, tmp_path):
    (tmp_path / f"_jinja2-cache-{os.getuid()}").touch()
    done = flrwatch("report", demo, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr


def test_the_report_overwrites_nothing_else_and_a_run_does_without_it(tmp_path, capsys):
    folder = Folder(tmp_path, pair(days=210))
    (tmp_path / "results.html").write_text("mine")
    assert main(["run", str(folder.file), "--direct"]) == 0
    assert "The report was not updated" in capsys.readouterr().out
    assert (tmp_path / "results.html").read_text() == "mine"
    assert folder.sql("FROM runs").status.tolist() == ["completed"]
    before = folder.database.read_bytes()
    assert main(["report", str(folder.file), "-o", str(folder.database)]) == 1
    assert folder.database.read_bytes() == before


def test_a_segment_that_is_forgotten_leaves_the_report(demo):
    assert main(["forget", str(demo), "--segment", "school"]) == 0
    assert "school" not in demo.with_name("results.html").read_text("utf-8")


def test_status_tells_one_segment_with_its_past(demo, capsys):
    assert main(["status", str(demo), "--segment", "harbour"]) == 0
    said = capsys.readouterr().out
    assert "Earlier, load was" in said
    assert "north" not in said
    assert main(["status", str(demo), "--segment", "harbor"]) == 2


def test_one_long_name_pads_no_other_row():
    said = table([{"segment": name, "state": "ok"} for name in ("a", "b", "c" * 200)])
    assert "\n  a        ok" in said
    assert " " * 30 not in said


def test_sketches_do_not_depend_on_how_many_runs_it_took(tmp_path):
    stepwise, at_once = Folder(tmp_path / "a", pair()), Folder(tmp_path / "b", pair())
    for number in (100, 205, 359, 360):
        stepwise.run(day(number))
    at_once.run(day(360))
    sketches = "SELECT * EXCLUDE (run_id, y_span) FROM sketches ORDER BY segment"
    pd.testing.assert_frame_equal(query(stepwise.results, sketches), query(at_once.results, sketches))
    typical = "SELECT unnest(typical_curves) FROM incidents"
    found = query(stepwise.results, typical)
    assert len(found)
    pd.testing.assert_frame_equal(found, query(at_once.results, typical))
