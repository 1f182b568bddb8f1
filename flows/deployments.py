"""A monitor file's deployments, with its schedules."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow, serve
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from flrwatch.flows.forms import find_changes, monitor, replay, trial
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import printable
from flrwatch.store.cache import digest

RUNS_AT_ONCE = 2
SECONDS_BETWEEN_POLLS = 3


def serve_project(file: Path, project: Project, address: str) -> None:
    """Offer the flows until a signal stops it, which pauses the schedules."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in project.monitors:
        if one.schedule is not None:
            groups[one.schedule.cron, one.schedule.timezone or one.timezone].append(one.name)
    schedules = [
        Cron(
            cron,
            timezone=zone,
            parameters={"monitors": names},
            slug=f"at-{digest(cron, zone)[:8]}",
            active=True,
        )
        for (cron, zone), names in groups.items()
    ]
    # The digest keeps apart two files of one name on a shared server.
    name = re.sub(r"[^\w]+", "-", f"{file.parent.name}-{file.stem}-{digest(str(file))[:6]}").strip("-")

    def deployment(flow: Flow[..., Any], **settings: Any) -> RunnerDeployment:
        parameters = {"file": str(file)} | settings.pop("parameters", {})
        made = flow.to_deployment(
            name,
            parameters=parameters,
            tags=["flrwatch"],
            entrypoint_type=EntrypointType.MODULE_PATH,
            **settings,
        )
        return cast(RunnerDeployment, made)

    official = deployment(monitor, schedules=schedules)
    others = [deployment(replay), deployment(trial, parameters={"monitor": project.monitors[0].name})]
    scheduled = [name for names in groups.values() for name in names]
    identity = cast(UUID, official.apply())
    if scheduled:
        # Runs that fell due while nothing was serving are not made up for by Prefect.
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(
                identity, parameters={"monitors": scheduled}, name="catch-up"
            )
    for (cron, zone), names in groups.items():
        print(f"Scheduled at `{cron}` ({zone}): {printable(', '.join(names))}")
    if unscheduled := [one.name for one in project.monitors if one.schedule is None]:
        print(f"With no `schedule`, so run only when asked: {printable(', '.join(unscheduled))}")
    print(f"The Prefect UI is at {address}; the deployments are named {name}. Ctrl-C stops.", flush=True)
    serve(
        official,
        *others,
        deployment(find_changes),
        limit=RUNS_AT_ONCE,
        print_starting_message=False,
        query_seconds=SECONDS_BETWEEN_POLLS,
    )
