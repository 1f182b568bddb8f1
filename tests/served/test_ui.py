"""The Prefect UI in a browser, as someone on call who has no shell."""

import re

import pytest
from playwright.sync_api import expect
from support import Folder, pair, query

pytestmark = pytest.mark.xdist_group("served")
expect.set_options(timeout=60_000)
MONITOR, SITE = "load_vs_temperature", "north"
HAS_CHART = "[...document.images].some(i => i.src.startsWith('data:image/svg') && i.naturalWidth > 700)"


def submit(served, page):
    """Send the form that is open, and wait for its run to complete."""
    with page.expect_response("**/create_flow_run", timeout=60_000) as created:
        page.get_by_role("button", name="Submit").click(timeout=60_000)
    run = created.value.json()["id"]
    state = served.finished(run)
    assert state["type"] == "COMPLETED", state["message"]
    return state["message"], served.artifacts(run)


def follow(page, words):
    page.goto(page.get_by_role("link", name=words).first.get_attribute("href", timeout=60_000))


def test_from_an_alerts_link_one_sees_the_site_acknowledges_and_adopts(served, page):
    results = served.folder / "results.duckdb"
    first = served.runs(served.deployment("monitor"), "COMPLETED")[0]
    assert re.match(r"load_vs_temperature: \d open incident", first["state"]["message"])
    links = {a["segment"]: a["link"] for message in served.hook.messages for a in message["alerts"]}
    assert links[SITE] in "".join(message["message"] for message in served.hook.messages)

    page.goto(links["mill"])
    expect(page.get_by_role("heading", name="mill: blind")).to_be_visible()
    page.goto(links[SITE])
    expect(page.get_by_role("heading", name=f"{SITE}: incident")).to_be_visible()
    page.wait_for_function(HAS_CHART)
    follow(page, "Acknowledge")
    expect(page.get_by_role("textbox", name="segment")).to_have_value(SITE)
    page.get_by_role("textbox", name="note").fill("A <b>new</b> heat pump")
    assert submit(served, page)[0] == "Acknowledged 1 incident."

    page.goto(links[SITE])
    expect(page.get_by_text("A <b>new</b> heat pump")).to_be_visible()
    follow(page, "Adopt as the new normal")
    message, _ = submit(served, page)
    assert f"ended without recovery in load_vs_temperature: {SITE}" in message
    story = "SELECT segment, ended_by, note FROM incidents JOIN acknowledgements USING (segment, opened)"
    assert query(results, story).to_numpy().tolist() == [[SITE, "adopt", "A <b>new</b> heat pump"]]
    page.goto(links[SITE])
    expect(page.get_by_role("heading", name=f"{SITE}: ok")).to_be_visible()


def test_the_form_charts_shows_any_segment_and_names_the_nearest_to_a_typo(served):
    typo, healthy = (served.flow("charts", monitor=MONITOR, segment=name) for name in ("suth", "south"))
    assert "no segment `suth`; the nearest are south" in typo.message
    assert healthy.is_completed()
    (artifact,) = served.artifacts(str(healthy.state_details.flow_run_id)).values()
    assert re.match(r"(?s)## south&#58; ok.*\(data:image/svg", artifact["data"])


def test_a_trial_spells_its_tolerance_out_and_leaves_its_artifacts(served, page):
    deployment = served.deployment("trial")
    assert "Args" not in deployment["description"]
    page.goto(f"{served.address}/deployments/deployment/{deployment['id']}/run")
    page.get_by_role("textbox", name="tolerance").fill("500%", timeout=60_000)
    message, artifacts = submit(served, page)
    assert re.match(
        r"A trial of \w+ with tolerance 500% of spread \(in place of 5% of mean\) and window", message
    )
    shown = {name: f"{served.address}/artifacts/artifact/{one['id']}" for name, one in artifacts.items()}
    page.goto(shown["summary"])
    expect(page.get_by_text("within your tolerance").first).to_be_visible()
    page.goto(shown["decisions"])
    expect(page.get_by_role("cell", name="south")).to_be_visible()
    expect(page.get_by_text("estimate (kW)").first).to_be_visible()
    page.goto(shown["chart"])
    page.wait_for_function(HAS_CHART)
    tolerances = "SELECT tolerance FROM latest_decisions WHERE segment = 'south'"
    tried, official = (
        query(served.folder / f"results{n}.duckdb", tolerances).tolerance[0] for n in (".trial", "")
    )
    assert tried > 5 * official


def test_a_replay_or_a_trial_that_judges_nothing_fails_with_the_reason(served, tmp_path):
    file = Folder(tmp_path, pair(days=130), stale_after=100_000).file
    replay = served.flow("replay", file, until="2001-01-01")
    trial = served.flow("trial", file, monitor="m", window=2)
    for state, reason in ((replay, "no readings"), (trial, "too few")):
        assert (state.is_failed(), "Nothing could be judged" in state.message) == (True, True)
        assert reason in state.message, state.message
