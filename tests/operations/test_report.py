"""The report, in a real browser."""

import pandas as pd
from support import Folder, day, pair, site

from flrwatch.cli import main

HOSTILE = "<script>console.error('ran')</script><img src=x onerror=console.error(1)>"


def test_the_report_is_offline_ordered_and_keeps_names_as_text(tmp_path, page):
    odd = [
        site("flat").assign(x=1.0),
        site("young", days=150).assign(ts=lambda frame: frame.ts + (day(210) - day(0))),
    ]
    readings = pd.concat([pair().replace({"moved": HOSTILE}), *odd]).rename(columns={"y": HOSTILE})
    scalar = {"name": "daily sum", "y": {"value": HOSTILE, "reduce": "sum"}, "x": ["x", "x * x"]}
    folder = Folder(
        tmp_path, readings, name=HOSTILE, y=HOSTILE, others=[scalar, scalar | {"name": "long", "window": 900}]
    )
    folder.run(day(360), with_changes=True)
    assert main(["report", str(folder.file)]) == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "results.html").as_uri())

    assert (page.errors, page.outside, page.locator("script").count()) == ([], [], 0)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    section = page.locator("section", has=page.get_by_role("heading", name=HOSTILE))
    assert section.locator(".name").all_inner_texts() == [HOSTILE, "flat", "young", "steady"]
    worst = section.locator("details").first
    assert f"the relation of {HOSTILE} to x has moved by more than the tolerance" in worst.inner_text()
    assert worst.get_by_role("img").count() == 5
    assert worst.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)") == [24, 24]
    section.get_by_text("flat", exact=True).click()
    assert section.get_by_text("X is flat").is_visible()


def test_the_report_overwrites_no_other_kind_of_file(tmp_path):
    folder = Folder(tmp_path, pair(days=210))
    folder.run()
    before = folder.database.read_bytes()
    assert main(["report", str(folder.file), "-o", str(folder.database)]) == 1
    assert folder.database.read_bytes() == before
