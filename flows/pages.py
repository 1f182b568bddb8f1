"""The Prefect UI's page for a segment or an event, and the links to it and to the forms."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import NamedTuple
from urllib.parse import quote

import duckdb
import httpx
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import SyncPrefectClient, get_client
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
from flrwatch.store.overview import SegmentState, segment_states
from flrwatch.store.reading import reading
from flrwatch.words.fleet import about_event, open_incidents, worklist_rows
from flrwatch.words.phrases import segment_name
from flrwatch.words.sentences import about_note, about_segment
from flrwatch.words.steps import new_reference

ROWS = 200


def text(words: str) -> str:
    """Write character references, which Markdown takes as text, for everything that it might not."""
    return re.sub(r"[^\w ,.;%-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(words))


class Subject(NamedTuple):
    """What a page is about: an event if one is named, or else a segment. These are also fields of the forms."""

    monitor: str
    segment: str = ""
    event: str = ""


class Pages:
    """Writes and links the pages of one monitor file."""

    def __init__(self, project: Project, linked: bool = True) -> None:
        self._project, settings = project, get_current_settings()
        # A temporary server is gone by the time that anyone follows a link.
        self._base = (settings.ui_url or "").rstrip("/") if settings.api.url and linked else ""

    def run(self) -> str:
        """Give the address of the current flow run, or "" if there is no UI."""
        return self._base and f"{self._base}/runs/flow-run/{flow_run.id}"

    def form(self, name: str, subject: Subject, **more: str) -> str:
        """Give the address of a flow's form with these fields filled in, or "" if it is not deployed."""
        fields = {key: value for key, value in subject._asdict().items() if value} | more
        filled, found = quote(json.dumps(fields, separators=(",", ":")), safe=""), self._deployments.get(name)
        return f"{self._base}/deployments/deployment/{found}/run?parameters={filled}" if found else ""

    def leave(self, subjects: Sequence[Subject]) -> dict[Subject, str]:
        """Leave a page for each of these that exists, and return their addresses."""
        monitors, links = {monitor.name: monitor for monitor in self._project.monitors}, {}
        with reading(self._project.results_path) as con, get_client(sync_client=True) as client:
            fleets = segment_states(con)
            for subject in (subject for subject in subjects if subject.monitor in monitors):
                monitor, states = monitors[subject.monitor], fleets.get(subject.monitor, [])
                write = self._event if subject.event else partial(self._segment, con)
                if page := [*write(monitor, states, subject)]:
                    links[subject] = self._store(client, subject, *page)
        return links

    def worklist(self, monitor: Monitor, states: Sequence[SegmentState], most: int) -> str:
        """Write the first open incidents as a Markdown table, in which each links to its segment's charts."""
        if not (incidents := open_incidents(states)):
            return ""
        rows = worklist_rows(monitor, states, most)
        lines = [[*map(text, rows[0])], ["-"] * len(rows[0])]
        for row, incident in zip(rows, incidents, strict=False):
            charts = self.form("charts", Subject(monitor.name, incident.segment))
            lines.append([_link(cell, charts if header == "segment" else "") for header, cell in row.items()])
        rest = f"\n\nAnd {len(incidents) - most:,} more; the view `worklist` has them all."
        return "\n".join(f"| {' | '.join(line)} |" for line in lines) + rest * (len(incidents) > most)

    def _segment(
        self,
        con: duckdb.DuckDBPyConnection,
        monitor: Monitor,
        states: Sequence[SegmentState],
        subject: Subject,
    ) -> Iterator[str]:
        """Yield the title and the paragraphs of a segment's page."""
        for state in (state for state in states if state.segment == subject.segment):
            yield (title := f"{segment_name(monitor, state.segment)}: {state.state}")
            if state.state == "failed":
                yield f"**The last run failed:** {text(state.why)}"
            notes = [about_note(note) for incident in state.incidents for note in incident.notes]
            yield from map(text, [about_segment(monitor, state), state.blind_action or "", *notes])
            yield self._next_steps(monitor, state.open, subject)
            if image := picture(con, monitor, state):
                yield f"![{text(title)}]({image})"

    def _event(self, monitor: Monitor, states: Sequence[SegmentState], subject: Subject) -> Iterator[str]:
        """Yield the title and the paragraphs of an event's page."""
        members = [s._replace(incidents=[i for i in s.open if i.event_id == subject.event]) for s in states]
        if incidents := open_incidents(members):
            yield f"Event {subject.event}"
            notes = dict.fromkeys(about_note(note) for incident in incidents for note in incident.notes)
            yield from map(text, [about_event(monitor, incidents), *notes])
            yield self._next_steps(monitor, incidents, subject)
            yield self.worklist(monitor, members, ROWS)

    def _next_steps(self, monitor: Monitor, incidents: Sequence[StoredIncident], subject: Subject) -> str:
        links = {"Acknowledge": self.form("acknowledge", subject)} if incidents else {}
        if monitor.reference.is_period and (changes := [each for each in incidents if not each.on_readings]):
            first, last, ready = new_reference(monitor, changes)
            label = "Adopt as the new normal" + ("" if ready else f", after {last}")
            links[label] = self.form("adopt", subject, first=str(first), last=str(last))
        links["Bring this page up to date"] = self.form("charts", subject)
        return " · ".join(_link(label, address) for label, address in links.items() if address)

    def _store(self, client: SyncPrefectClient, subject: Subject, title: str, *parts: str) -> str:
        """Store a page, and rewrite its earlier versions, so that the link in an old alert shows what is so now."""
        words = re.findall(r"[a-z0-9]+", (subject.event or subject.segment).lower()[:40])
        key = "-".join(["flrwatch-page", *words, digest(str(self._project.file), *subject)[:12]])
        content = "\n\n".join(filter(None, [f"## {text(title)}", *parts]))
        about = text(f"{title}, in {subject.monitor}, as of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC")
        for old in client.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": [key]})):
            client.update_artifact(old.id, ArtifactUpdate(data=content, description=about))
        page = create_markdown_artifact(content, key, about)
        return self._base and f"{self._base}/artifacts/artifact/{page}"

    @cached_property
    def _deployments(self) -> dict[str, object]:
        """The ids of the file's deployments by flow. They reach only the results that the file itself names."""
        tagged = DeploymentFilter(tags={"all_": ["flrwatch"]})
        if self._base and (file := self._project.file) and not self._project.options:
            with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
                return {
                    (each.entrypoint or "").rpartition(".")[2]: each.id
                    for each in client.read_deployments(deployment_filter=tagged)
                    if each.name.endswith(deployment_name(file))
                    or (each.job_variables or {}).get("env", {}).get(BOUND_FILE) == str(file)
                }
        return {}


def _link(words: str, address: str) -> str:
    return f"[{text(words)}]({address})" if address else text(words)
