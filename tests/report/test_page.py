"""The report, in a real browser."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support import Folder, day, pair, query, site

from flrwatch.cli import main
from flrwatch.commands.demo_fleet import CHANGE_DAY, DAYS

HOSTILE = "</script><script>console.error('ran')</script><img src=x onerror=console.error(1)>"
# The contrast of WCAG 2 between an element's text and the nearest background behind it.
CONTRAST = """(element, backgrounds) => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => (c / 255) ** 2.2)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  let behind = element;
  while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
  const style = getComputedStyle(element);
  const ink = light(element instanceof SVGElement ? style.fill : style.color);
  const paper = backgrounds ? light(getComputedStyle(behind).backgroundColor) : 1.05;
  return Math.max(ink / paper, paper / ink);
}"""


@pytest.fixture
def visit(page):
    def go(file, name="results.html", link=""):
        page.goto("about:blank")
        page.goto(file.with_name(name).as_uri() + link)

    yield go
    assert (page.errors, page.outside) == ([], [])


def cli(*arguments, status=0):
    assert main(list(map(str, arguments))) == status


def row(page, name):
    return page.locator(".row", has=page.locator(".name").get_by_text(name, exact=True))


def opened(page, name):
    if row(page, name).get_attribute("open") is None:
        row(page, name).locator(".name").click()
    expect(row(page, name).locator("[data-chart=timeline] svg")).to_be_visible()
    return row(page, name)


def names(page):
    return page.locator(".name:visible").all_inner_texts()


def ticks(figure):
    """The numbers on the first chart's upright axis."""
    labels = figure.locator("svg").first.locator("text[text-anchor=end]").all_text_contents()
    return [float(label.replace(",", "")) for label in labels]


def test_it_says_what_is_wrong_in_plain_words_and_names_series_and_units(page, visit, demo):
    visit(demo)
    expect(page.locator("h1")).to_have_text("3 incidents are open and 1 segment cannot be judged")
    assert page.locator(".badge").all_inner_texts() == ["incident"] * 3 + ["blind", "ok", "ok"]
    north = opened(page, "north")
    for figure in north.locator("figure:visible").all():
        assert re.search("load.*(kW|MWh)", figure.text_content(), re.S)
    assert north.locator("figure:visible").count() == 4
    total = query(
        demo.with_name("results.duckdb"),
        "SELECT sum(observed - expected) * 24 FROM periods WHERE segment = 'north'",
    )
    assert f"+{total.iloc[0, 0] / 1000:.0f} MWh" in north.locator("[data-chart=total] b").inner_text()
    assert re.search(
        "40 days left out from .*: no readings of temperature", opened(page, "mill").inner_text()
    )
    assert "had recovered" in opened(page, "harbour").locator("article").inner_text()
    page.locator("details:not(.test)").evaluate_all("all => all.forEach(one => one.open = true)")
    expect(row(page, "school").locator("[data-chart=timeline] svg")).to_be_visible()
    assert not re.search("distance|kernel|component", page.inner_text("body"), re.I)
    north.get_by_text("For statisticians").click()
    for words in ("The reference's kernel", "The paper's own test", "The paper's sequential estimate"):
        expect(north.get_by_text(words).first).to_be_visible()


def test_the_map_shows_the_gap_at_its_day_and_hour(page, visit, demo):
    visit(demo)
    strongest = """async (image) => {
      const picture = Object.assign(new Image(), { src: image.getAttribute("href") });
      await picture.decode();
      const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
      context.drawImage(picture, 0, 0);
      return [...context.getImageData(0, 0, picture.width, picture.height).data];
    }"""
    pixels = np.reshape(
        opened(page, "north").locator("[data-chart=gapMap] image").evaluate(strongest), (24, 365, 4)
    )
    above = (pixels[::-1, :, 3] > 120) & (pixels[::-1, :, 0] > pixels[::-1, :, 2])
    assert np.flatnonzero(above.mean(axis=1) > 0.4).tolist() == [17, 18, 19]
    assert np.flatnonzero(above[18])[0] == CHANGE_DAY - 365


def test_a_stale_segment_names_its_dead_sensor_and_its_missing_days(page, visit, demo):
    visit(demo)
    mill = opened(page, "mill")
    expect(mill.locator(".story")).to_contain_text("no readings of temperature. Until then, load kept to")
    assert "meter" not in mill.locator(".steps").inner_text()
    painted = mill.locator("[data-chart=gapMap] :is(.none, image)").evaluate_all(
        "all => all.map(part => part.getBoundingClientRect().right)"
    )
    frame = mill.locator("[data-chart=gapMap] .frame").bounding_box()
    assert max(painted) == pytest.approx(frame["x"] + frame["width"], abs=2)


def test_a_link_reopens_its_row_and_back_restores_the_list(page, visit, demo):
    visit(demo)
    for _ in range(2):
        page.locator(".worklist").get_by_role("link", name="north").click()
        expect(row(page, "north").locator("[data-chart=timeline] svg")).to_be_visible()
        row(page, "north").locator(".name").click()
    visit(demo)
    page.get_by_role("searchbox").fill("mill")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("mill")
    expect(page.locator(".name:visible")).to_have_text(["mill"])


def test_on_a_phone_nothing_overflows_and_charts_keep_their_text(page, visit, demo):
    page.set_viewport_size({"width": 390, "height": 844})
    visit(demo)
    opened(page, "harbour").get_by_text("For statisticians").click()
    expect(row(page, "harbour").locator("[data-chart=windows] svg")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    sizes = "all => all.map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a)"
    assert min(page.locator("figure:visible text").evaluate_all(sizes)) > 11.5


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_legible(page, visit, demo, scheme):
    page.emulate_media(color_scheme=scheme)
    visit(demo)
    opened(page, "north")
    red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 40) == (scheme == "dark")
    texts = page.locator(
        "h1, td a, .totals dt, small, .badge, .story, .command:visible, [data-chart=timeline] text"
    )
    assert min(text.evaluate(CONTRAST, True) for text in texts.all()) >= 4.5


def test_print_opens_closed_rows_and_needs_no_backgrounds(page, visit, demo):
    page.emulate_media(color_scheme="dark")
    visit(demo)
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) >= 6
    expect(page.locator(".row[open]")).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.locator("[data-chart=timeline] svg:visible")).to_have_count(6)
    expect(row(page, "harbour").get_by_text("Earlier incident, opened")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_hidden()
    scales = page.locator("figure:visible > svg").evaluate_all("all => all.map(svg => svg.getScreenCTM().a)")
    assert scales == pytest.approx([1] * len(scales), abs=0.01)
    assert page.locator("[data-chart=timeline] svg").first.bounding_box()["width"] < 720
    assert min(badge.evaluate(CONTRAST, False) for badge in page.locator(".badge").all()) >= 4.5


def test_the_keyboard_reaches_search_rows_and_charts(page, visit, demo):
    visit(demo)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.type") == "search":
            break
    page.keyboard.type("HARB")
    assert names(page) == ["harbour"]
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(row(page, "harbour").locator("[data-chart=timeline] svg")).to_be_visible()
    for key in ("Tab", "ArrowLeft"):
        page.keyboard.press(key)
    expect(row(page, "harbour").locator("output")).to_contain_text(
        re.compile(r"observed [\d.]+ kW, expected")
    )
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(row(page, "harbour").locator("[data-chart=timeline] b")).to_contain_text("by day")


def test_a_fleet_is_searched_filtered_sorted_and_linked(tmp_path, page, visit):
    sites = [site(f"site {n}/ü", 2.0 * (n == 33), points=4, seed=n, days=260) for n in range(60)]
    folder = Folder(tmp_path, pd.concat(sites), every=50)
    folder.run(day(260))
    cli("report", folder.file, "--most", 2)
    visit(folder.file)
    assert (len(names(page)), names(page)[0]) == (50, "site 33/ü")
    page.get_by_label("Sort").select_option("name")
    page.get_by_role("button", name="Show more").click()
    assert names(page) == [f"site {n}/ü" for n in range(60)]
    page.get_by_role("searchbox").fill("3/ site")
    assert names(page) == [f"site {n}/ü" for n in range(3, 60, 10)]
    page.get_by_role("button", name="incident 1").click()
    assert names(page) == ["site 33/ü"]
    page.get_by_role("searchbox").fill("nowhere")
    expect(page.get_by_text("No segment matches.")).to_be_visible()

    visit(folder.file)
    last = page.locator(".row").last
    visit(folder.file, link=last.locator(".link").get_attribute("href"))
    expect(last.locator("[data-chart=timeline] svg")).to_be_in_viewport()
    expect(last.get_by_text("For every chart")).to_contain_text(
        "flrwatch report monitors.yaml --monitor m --segment"
    )


@pytest.mark.parametrize(
    ("old", "new", "status"), [("table: readings", "table: gone", 1), ("window:", "windo:", 2)]
)
def test_a_failed_run_is_shown_as_one(page, visit, demo, old, new, status):
    checked = query(demo.with_name("results.duckdb"), "SELECT checked_at FROM monitors").iloc[0, 0]
    demo.write_text(demo.read_text("utf-8").replace(old, new), "utf-8")
    cli("run", demo, "--direct", status=status)
    visit(demo)
    expect(page.locator("h1")).to_contain_text("The last run failed")
    expect(page.get_by_role("alert")).to_contain_text(new.split()[-1].rstrip(":"))
    expect(page.get_by_text(f"Last checked {checked:%Y-%m-%d %H:%M}")).to_be_visible()
    assert set(page.locator(".badge").all_inner_texts()) == {"failed"}


def test_a_page_that_is_opened_weeks_later_says_so(page, visit, demo):
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(40.5))
    visit(demo)
    expect(page.get_by_text("These results are 40 days old")).to_be_visible()


def test_an_adopted_reference_keeps_the_incident_and_all_its_notes(page, visit, demo):
    for note in ("Vans, perhaps", "Six chargers"):
        cli("acknowledge", demo, "--segment", "north", "--note", note)
    visit(demo)
    expect(row(page, "north").locator(".badge")).to_have_text("acknowledged")
    told = row(page, "north").locator(".story").inner_text()
    change = datetime.now(UTC).date() - timedelta(DAYS - CHANGE_DAY)
    cli("adopt", demo, "--segment", "north", "--from", change, "--to", change + timedelta(170))
    cli("run", demo, "--direct")
    visit(demo)
    past = opened(page, "north").locator("article")
    expect(row(page, "north").locator(".badge")).to_have_text("ok")
    expect(row(page, "north").locator("[data-chart=total] .allowed")).to_be_visible()
    size = re.search(r"\d+% \([\d.]+ kW\) above", told)[0]
    for words in (
        size,
        "a new reference was adopted",
        "Vans, perhaps",
        "Six chargers",
        "During the incident",
    ):
        expect(past).to_contain_text(words)


def test_an_edit_that_has_not_run_changes_no_word_about_the_old_results(page, visit, demo):
    visit(demo)
    before = page.locator(".story, figure b").all_inner_texts()
    edited = (
        demo.read_text("utf-8")
        .replace("value: temperature", "value: wind")
        .replace("window: 90", "window: 45")
    )
    demo.write_text(edited + "    distance: prediction\n", "utf-8")
    cli("report", demo)
    visit(demo)
    assert page.locator(".story, figure b").all_inner_texts() == before
    expect(page.get_by_text("has been edited since")).to_be_visible()


def test_odd_segments_and_monitors_are_drawn_and_names_stay_text(tmp_path, page, visit):
    young = site("young", days=150).assign(ts=lambda frame: frame.ts + (day(210) - day(0)))
    holed = site("holed").query("not (ts >= @day(150) and ts < @day(270))", local_dict={"day": day})
    lifted = site("lifted").assign(y=lambda frame: frame.y + 3 * (frame.ts >= day(200)))
    odd = [site("flat").assign(x=1.0), young, holed, lifted, site(None)]
    readings = pd.concat([pair().replace({"moved": HOSTILE}), *odd]).rename(columns={"y": HOSTILE})
    scalar = {"name": "sum", "y": {"value": HOSTILE, "reduce": "sum"}, "x": ["x", "x * x"]}
    others = [
        scalar,
        scalar | {"name": "long", "window": 900},
        {"name": "lag", "y": HOSTILE, "reference": {"lag": 120}},
        {"name": "same", "y": HOSTILE, "reference": "identity", "tolerance": 1},
        {"name": "slope", "y": HOSTILE, "distance": "slope", "period": "week", "window": 30},
    ]
    folder = Folder(tmp_path, readings, name=HOSTILE, y={"value": HOSTILE, "unit": "<b>"}, others=others)
    folder.run(day(360), with_changes=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(folder.file)
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    expect(page.locator("[data-chart=timeline] svg")).to_have_count(6 * 7)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("img").count() == 0
    assert not re.search(
        r"NaN|undefined|None|null\b",
        "".join(
            page.locator("figure, .story").evaluate_all(
                "all => all.map(e => e.outerHTML.replace(/href=\"[^\"]*/g, ''))"
            )
        ),
    )

    def of(monitor, name):
        return page.locator("section", has=page.get_by_role("heading", name=monitor, exact=True)).locator(
            row(page, name)
        )

    expect(of(HOSTILE, HOSTILE).locator(".badge")).to_have_text("incident")
    expect(of(HOSTILE, "(no value)").locator(".badge")).to_have_text("ok")
    expect(of(HOSTILE, "flat").locator(".story")).to_contain_text("X is flat")
    expect(of(HOSTILE, "holed").locator("[data-chart=timeline] .on-hole")).to_contain_text("no readings")
    expect(of(HOSTILE, "holed").locator("li").first).to_contain_text("No decision for the")
    # A flat shift must not be drawn as a peak, nor one number a day as a curve.
    assert ticks(of(HOSTILE, "lifted").locator("[data-chart=shares]"))[0] == 0
    assert "most from" not in of(HOSTILE, "lifted").locator(".story").inner_text()
    expect(of("sum", "lifted").locator("[data-chart=typical] .bar-observed")).to_have_count(2)
    expect(of("sum", "lifted").locator("[data-chart=gapMap]")).to_be_hidden()
