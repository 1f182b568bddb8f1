"""The fleet as a whole: its totals and its order are those of SQL, in `status` and in the report."""

import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import Folder, day, site

from flrwatch.cli import main
from flrwatch.schemas.project import load
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.words.fleet import about_totals

# A site's size, its change in units of that size, and the change's first day.
PLANTED = {"small": (1, 8, 210), "large": (40, 3, 240), "saver": (100, -3, 270), "steady": (1, 0, 0)}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    sites = []
    for seed, (name, (size, change, start)) in enumerate(PLANTED.items()):
        frame = site(name, points=8, seed=seed, days=300)
        sites.append(frame.assign(y=size * (20 + frame.y + change * (frame.ts >= day(start)))))
    y = {"value": "y", "unit": "kW", "worse": "above", "price": "0.5 GBP"}
    folder = Folder(tmp_path_factory.mktemp("fleet"), pd.concat(sites), y=y, tolerance="3% of mean")
    folder.run(day(300))
    return folder


def pounds(label, text):
    line = re.search(f"{label}.*", text)[0]
    return [float(figure.replace(",", "")) for figure in re.findall(r"\(([\d,.]+) GBP\)", line)]


def test_status_ranks_by_cost_and_its_totals_are_those_of_sql(fleet, capsys):
    assert main(["status", str(fleet.file)]) == 0
    said = capsys.readouterr().out
    assert re.findall(r"^  \d +(\w+)", said, re.M) == ["large", "small", "saver"]
    for label, sign in (("Waste", 1), ("Savings", -1)):
        sums = fleet.sql(
            f"SELECT sum(cost_per_day), sum(cost) FROM worklist JOIN incidents USING (incident_id) "
            f"WHERE {sign} * cost > 0"
        )
        assert pounds(label, said) == pytest.approx(sign * sums.iloc[0].to_numpy(), rel=0.005)
    assert pounds("Waste", said)[0] == pytest.approx(0.5 * 24 * (8 + 40 * 3), rel=0.1)
    assert said.count("flrwatch acknowledge") == 1
    assert "--segment large" in said


def test_the_totals_say_how_much_of_the_rate_is_from_stale_meters(fleet):
    with reading(fleet.results) as con:
        first, *rest = segment_states(con)["m"]
    monitor = load(fleet.file).monitors[0]
    assert "stale" not in about_totals(monitor, [first, *rest])
    said = about_totals(monitor, [first._replace(blindness="stale"), *rest])
    assert pounds("Of the daily figure", said) == pytest.approx([0.5 * 24 * 40 * 3], rel=0.1)


def test_a_meter_that_has_fallen_silent_ranks_after_those_that_cost_something_now(fleet, tmp_path):
    silence = "UPDATE segments SET last_curve = last_curve - INTERVAL 30 DAYS WHERE segment = 'large'"
    with duckdb.connect(shutil.copy(fleet.results, tmp_path)) as con:
        con.execute(silence)
        ranked = con.execute("SELECT segment, silent FROM worklist").fetchall()
    assert ranked == [("small", False), ("large", True), ("saver", False)]


def test_the_first_screen_shows_the_worklist_and_every_segments_gap(fleet, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(fleet.file.with_name("results.html").as_uri())
    assert page.locator(".worklist a").all_inner_texts() == ["large", "small", "saver"]
    picture = page.locator(".overview figure > svg")
    box = picture.bounding_box()
    assert box["y"] + box["height"] < 720
    latest = """async (image) => {
      const picture = Object.assign(new Image(), { src: image.getAttribute("href") });
      await picture.decode();
      const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
      context.drawImage(picture, 0, 0);
      return [...context.getImageData(picture.width - 1, 0, 1, picture.height).data];
    }"""
    red, _, blue, strength = np.reshape(picture.locator("image").evaluate(latest), (4, 4)).T
    assert (np.sign(red - blue) * (strength > 150)).tolist() == [1, 1, -1, 0]
    picture.click(position={"x": box["width"] / 2, "y": 70})
    assert page.locator(".row[open] .name").all_inner_texts() == ["saver"]
    assert page.errors == []
