"""The flows against a real server: schedules, triggers, the cache, events and the UI."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from unittest import mock

import pandas as pd
import pytest
from support import SHARED, Folder, day, needs_shared, pair, query, site, wait_for

from flrwatch.flows import monitor
from flrwatch.schemas.errors import StoreError

pytestmark = pytest.mark.xdist_group("served")


def last_run(results):
    return query(results, "SELECT arg_max(run_id, started_at) AS id FROM runs").id[0]


def test_a_second_run_is_cached_and_a_new_tolerance_reuses_curves_and_estimates(served, tmp_path):
    folder = Folder(tmp_path, pair())

    def states():
        assert served.flrwatch("run", folder.file) == 0
        wanted = {"id": {"any_": [last_run(folder.results)]}}

        def recorded():
            runs = served.post("/task_runs/filter", flow_runs=wanted)
            done = {
                run["name"].rpartition("-")[0]: run["state_name"]
                for run in runs
                if run["state_type"] == "COMPLETED"
            }
            return {"ingest", "validate", "smooth", "estimate", "test", "write"} <= set(done) and done

        return [wait_for(recorded)[step] for step in ("smooth", "estimate", "test")]

    assert states() == ["Completed"] * 3
    assert states() == ["Cached"] * 3
    folder.define(tolerance="30%")
    assert states() == ["Cached", "Cached", "Completed"]


def test_a_failed_monitor_fails_the_run_once_and_alerts_reach_events_and_a_secret_block(
    served, tmp_path, hook, capfd
):
    others = [{"name": "broken", "y": "nothing"}]
    folder = Folder(tmp_path, pair(), name="watched", others=others, top={"notify": "${block:hook}"})
    with served.connected():
        from prefect.blocks.system import Secret

        Secret(value=f"{hook.address}/hook").save("hook")
    assert served.flrwatch("run", folder.file, "--as-of", day(360).date()) == 1
    assert "Traceback" not in capfd.readouterr().err
    run = last_run(folder.results)
    state = served.finished(run)
    assert state["type"] == "FAILED"
    assert "has no column `nothing`" in state["message"]
    assert "1 incident opened in watched: moved." in state["message"]
    failed = {"state": {"type": {"any_": ["FAILED"]}}}
    (task,) = wait_for(
        lambda: served.post("/task_runs/filter", flow_runs={"id": {"any_": [run]}}, task_runs=failed)
    )
    assert task["run_count"] == 1
    links = {alert["kind"]: alert["link"] for message in hook.messages for alert in message["alerts"]}
    assert links["opened"].startswith(f"{served.address}/artifacts/artifact/")
    assert f"{hook.server_port}/hook" not in json.dumps(served.post("/logs/filter", sort="TIMESTAMP_DESC"))
    assert links["failed"] == f"{served.address}/runs/flow-run/{run}"
    assert [row["state"] for row in json.loads(served.artifacts(run)["decisions"]["data"])] == [
        "failed",
        "incident",
        "ok",
    ]
    wanted = {
        "event": {"prefix": ["flrwatch.incident."]},
        "resource": {"labels": {"prefect.resource.name": "watched"}},
    }
    (event,) = wait_for(lambda: served.post("/events/filter", filter=wanted)["events"])
    assert (event["event"], event["payload"]["segments"]) == ("flrwatch.incident.opened", ["moved"])


def test_a_locked_source_is_retried(served, tmp_path, monkeypatch):
    monkeypatch.setattr("flrwatch.sources.database.PAUSES_FOR_A_LOCK", (0.1,))
    folder = Folder(tmp_path, pair(days=130))
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, folder.database], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()

        def release():
            logs = partial(served.post, "/logs/filter", sort="TIMESTAMP_DESC")
            wait_for(lambda: any("Retry 1/2" in line["message"] for line in logs()))
            writer.communicate(b"\n")

        with ThreadPoolExecutor() as pool:
            released = pool.submit(release)
            assert (served.flrwatch("run", folder.file), released.result()) == (0, None)


def test_a_store_that_cannot_be_written_fails_the_flow_in_words(served, tmp_path, hook, monkeypatch, capsys):
    folder = Folder(tmp_path, pair(days=130), notify=f"{hook.address}/hook")
    monkeypatch.setattr(monitor, "write", mock.Mock(side_effect=StoreError("no room"), __name__="write"))
    assert (served.flrwatch("run", folder.file), "error: no room" in capsys.readouterr().err) == (1, True)
    assert f"no room.\n{served.address}/runs/flow-run/" in hook.messages[0]["message"]


def test_an_events_link_leads_to_its_members_and_its_note_and_a_cut_table_says_so(
    served, tmp_path, hook, monkeypatch
):
    from flrwatch.flows import artifacts

    sites = pd.concat([site(f"s{n}", seed=n, days=260) for n in range(7)])
    sites["y"] += 2 * sites.y.std() * (sites.ts >= day(200))
    folder = Folder(tmp_path, sites, notify=f"{hook.address}/hook")
    monkeypatch.setattr(artifacts, "ROWS", 5)
    assert served.flrwatch("run", folder.file, "--as-of", day(260).date()) == 0
    assert "5 of 7 rows" in served.artifacts(last_run(folder.results))["decisions"]["description"]
    (event,) = set(folder.sql("FROM incidents").event_id)
    assert served.flow("acknowledge", folder.file, monitor="m", event=event, note="A closure").is_completed()
    ((alert,),) = (message["alerts"] for message in hook.messages)
    page = served.client.get(f"/artifacts/{alert['link'].rpartition('/')[2]}").json()["data"]
    ranked = folder.sql("FROM worklist ORDER BY rank").segment.tolist()
    assert (re.findall(r"\| \d \| (s\d)", page), "A closure" in page) == (ranked, True)


def test_a_replay_leaves_the_official_results_alone(served):
    until = date.today() - timedelta(200)
    state = served.flow("replay", until=until)
    assert state.is_completed()
    assert state.message.startswith(f"A replay with the readings until {until}. It raises no alert")
    latest = "SELECT max(window_end)::DATE AS day, (SELECT count(*) FROM alerts) AS alerts FROM decisions"
    (replayed,), (official,) = (
        query(served.folder / name, latest).itertuples()
        for name in ("results.replay.duckdb", "results.duckdb")
    )
    assert until - timedelta(7) < replayed.day.date() <= until < official.day.date()
    assert (replayed.alerts, official.alerts > 0) == (0, True)


@needs_shared
def test_a_public_case_through_the_flow(served, tmp_path):
    assert served.flrwatch("run", SHARED / "cases/bike.yaml", "--results", tmp_path / "r.duckdb") == 0
    found = query(tmp_path / "r.duckdb", "FROM decisions").groupby("monitor").decision.agg(set)
    assert (found["ridership"], "deviation" in found["temperature_effect"]) == ({"deviation"}, False)


def test_a_broken_file_has_a_link_and_replaces_the_latest_artifacts(served, tmp_path, hook):
    folder = Folder(tmp_path, pair(days=130), notify=hook.url)
    folder.run()
    folder.file.write_text("monitors: [oops")
    state = served.flow("monitor", folder.file)
    run = str(state.state_details.flow_run_id)
    assert state.is_failed()
    assert hook.messages[-1]["message"].endswith(f"{served.address}/runs/flow-run/{run}")
    (row,) = json.loads(served.artifacts(run)["decisions"]["data"])
    assert (row["state"], "not valid YAML" in row["note"]) == ("failed", True)


def test_a_scheduled_run_is_found_in_sql(served):
    run = served.scheduled_run(served.deployment("monitor"))
    assert run in set(query(served.folder / "results.duckdb", "FROM runs").run_id)
