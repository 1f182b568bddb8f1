"""The Prefect UI's page for a segment or an event, and the links to it and to the forms."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import quote

import duckdb
import httpx
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, DeploymentFilter
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from flrwatch.digests import digest
from flrwatch.flows.home import BOUND_FILE, deployment_name
from flrwatch.report.picture import picture
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import printable
from flrwatch.store.incidents import StoredIncident
from flrwatch.store.overview import SegmentState
from flrwatch.words.fleet import about_event, open_incidents, worklist_rows
from flrwatch.words.phrases import segment_name
from flrwatch.words.sentences import about_note, about_segment
from flrwatch.words.steps import new_reference

ROWS = 200


def text(words: str) -> str:
    """Write character references, which Markdown takes as text, for everything that it might not."""
    return re.sub(r"[^\w ,.;%-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(words))


class Pages:
    """Writes and links the pages of one monitor file."""

    def __init__(self, project: Project, linked: bool = True) -> None:
        self.project, settings = project, get_current_settings()
        # A temporary server is gone by the time that anyone follows a link.
        self._base = (settings.ui_url or "").rstrip("/") if settings.api.url and linked else ""

    def run(self) -> str:
        """Give the address of the current flow run, or "" if there is no UI."""
        return self._base and f"{self._base}/runs/flow-run/{flow_run.id}"

    def form(self, name: str, **fields: object) -> str:
        """Give the address of a flow's form with these fields filled in, or "" if it is not deployed."""
        filled = quote(json.dumps(fields, default=str, separators=(",", ":")), safe="")
        found = self._deployments.get(name)
        return f"{self._base}/deployments/deployment/{found}/run?parameters={filled}" if found else ""

    def leave(
        self,
        con: duckdb.DuckDBPyConnection,
        monitor: Monitor,
        states: Sequence[SegmentState],
        segment: str,
        event: str = "",
    ) -> str:
        """Leave the page of an event, or else of a segment. Return its address, or "" if there is no such thing."""
        if event:
            return self._event(monitor, states, event)
        return next((self._segment(con, monitor, state) for state in states if state.segment == segment), "")

    def _segment(self, con: duckdb.DuckDBPyConnection, monitor: Monitor, state: SegmentState) -> str:
        name = f"{segment_name(monitor, state.segment)}: {state.state}"
        failure = [f"**The last run failed:** {text(state.why)}"] * (state.state == "failed")
        chart = [f"![{text(name)}]({image})"] if (image := picture(con, monitor, state)) else []
        notes = [text(about_note(note)) for incident in state.incidents for note in incident.notes]
        told = [*failure, text(about_segment(monitor, state)), text(state.blind_action or ""), *notes]
        return self._store(
            monitor,
            name,
            [*told, self._steps(monitor, state.open, segment=state.segment), *chart],
            state.segment,
        )

    def _event(self, monitor: Monitor, states: Sequence[SegmentState], event: str) -> str:
        if not (incidents := [each for each in open_incidents(states) if each.event_id == event]):
            return ""
        members = [
            state._replace(incidents=[i for i in state.open if i.event_id == event]) for state in states
        ]
        notes = dict.fromkeys(text(about_note(note)) for incident in incidents for note in incident.notes)
        parts = [text(about_event(monitor, incidents)), *notes, self._steps(monitor, incidents, event=event)]
        return self._store(
            monitor, f"Event {event}", [*parts, self.worklist(monitor, members, ROWS)], "", event
        )

    def worklist(self, monitor: Monitor, states: Sequence[SegmentState], most: int) -> str:
        """Write the first open incidents as a Markdown table, in which each links to its segment's charts."""
        if not (incidents := open_incidents(states)):
            return ""
        rows = worklist_rows(monitor, states, most)
        lines = [[*map(text, rows[0])], ["-"] * len(rows[0])]
        for row, incident in zip(rows, incidents, strict=False):
            charts = self.form("charts", monitor=monitor.name, segment=incident.segment)
            lines.append([_link(cell, charts if header == "segment" else "") for header, cell in row.items()])
        rest = f"\n\nAnd {len(incidents) - most:,} more; the view `worklist` has them all." * (
            len(incidents) > most
        )
        return "\n".join(f"| {' | '.join(line)} |" for line in lines) + rest

    def _steps(self, monitor: Monitor, incidents: Sequence[StoredIncident], **place: str) -> str:
        place, links = {"monitor": monitor.name} | place, {}
        if incidents:
            links["Acknowledge"] = self.form("acknowledge", **place)
        if monitor.reference.is_period and (changes := [each for each in incidents if not each.on_readings]):
            first, last, ready = new_reference(monitor, changes)
            label = "Adopt as the new normal" + ("" if ready else f", after {last}")
            links[label] = self.form("adopt", **place, first=str(first), last=str(last))
        links["Bring this page up to date"] = self.form("charts", **place)
        return " · ".join(_link(label, address) for label, address in links.items() if address)

    def _store(self, monitor: Monitor, title: str, parts: Sequence[str], *place: str) -> str:
        """Store a page, and rewrite its earlier versions, so that the link in an old alert shows what is so now."""
        words = re.findall(r"[a-z0-9]+", "".join(place).lower()[:40])
        key = f"flrwatch-page-{'-'.join([*words, digest(str(self.project.file), monitor.name, *place)[:12]])}"
        content = "\n\n".join(filter(None, [f"## {text(title)}", *parts]))
        about = text(f"{title}, in {monitor.name}, as of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC")
        with get_client(sync_client=True) as client:
            for old in client.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": [key]})):
                client.update_artifact(old.id, ArtifactUpdate(data=content, description=about))
        page = create_markdown_artifact(content, key, about)
        return self._base and f"{self._base}/artifacts/artifact/{page}"

    @cached_property
    def _deployments(self) -> dict[str, object]:
        """The ids of the file's deployments by flow, whether `serve` or `prefect deploy` made them."""
        if not (self._base and (file := self.project.file)) or self.project.options:
            return {}
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            tagged = DeploymentFilter(tags={"all_": ["flrwatch"]})
            return {
                (each.entrypoint or "").rpartition(".")[2]: each.id
                for each in client.read_deployments(deployment_filter=tagged)
                if each.name.endswith(deployment_name(file))
                or (each.job_variables or {}).get("env", {}).get(BOUND_FILE) == str(file)
            }
        return {}


def _link(words: str, address: str) -> str:
    return f"[{text(words)}]({address})" if address else text(words)
