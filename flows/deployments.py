"""A monitor file's deployments, with schedules that follow the file."""

import asyncio
import logging
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from flrwatch.digests import digest
from flrwatch.flows.forms import ANY_SCHEDULE, BOUND_FILE, find_changes, monitor, replay, trial
from flrwatch.flows.leftovers import CATCH_UP, clear_leftovers
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import printable

RUNS_AT_ONCE = 2
SECONDS_BETWEEN_POLLS = 3
NOT_IN_FORMS = ("file", "schedule")
log = logging.getLogger(__name__)


def deployment_name(file: Path) -> str:
    """The digest keeps apart two files of one name on a shared server."""
    return re.sub(r"[^\w]+", "-", f"{file.parent.name}-{file.stem}-{digest(str(file))[:6]}").strip("-")


def serve_project(file: Path, project: Project, address: str) -> None:
    """Offer the flows until a signal stops it, which pauses the schedules."""
    os.environ[BOUND_FILE] = str(file)
    name, runner = deployment_name(file), Runner(limit=RUNS_AT_ONCE, query_seconds=SECONDS_BETWEEN_POLLS)
    with get_client(sync_client=True) as client:
        official = _offer(client, runner, monitor, name)
        others = [
            _offer(client, runner, other, f"{other.name}-{name}", **parameters)
            for other, parameters in (
                (replay, {}),
                (find_changes, {}),
                (trial, {"monitor": project.monitors[0].name}),
            )
        ]
        _set_schedules(client, official, project)
        clear_leftovers(client, [official, *others])
        if project.schedules():
            client.create_flow_run_from_deployment(
                official, parameters={"schedule": ANY_SCHEDULE}, name=CATCH_UP
            )
        print(
            f"The Prefect UI is at {address}; the deployments' names end in {name}. Ctrl-C stops.", flush=True
        )
        stopped = threading.Event()
        follower = threading.Thread(
            target=_follow, args=(client, official, file, project, stopped), daemon=True
        )
        follower.start()
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(runner.start())
        stopped.set()
        follower.join()


def _offer(
    client: SyncPrefectClient, runner: Runner, flow: Flow[..., Any], name: str, **parameters: str
) -> UUID:
    made = flow.to_deployment(
        name, parameters=parameters, tags=["flrwatch"], entrypoint_type=EntrypointType.MODULE_PATH
    )
    deployment = cast(UUID, runner.add_deployment(cast(RunnerDeployment, made)))
    form = flow.parameters.model_dump_for_openapi()
    form["properties"] = {key: field for key, field in form["properties"].items() if key not in NOT_IN_FORMS}
    client.update_deployment(deployment, DeploymentUpdate(parameter_openapi_schema=form))
    return deployment


def _set_schedules(client: SyncPrefectClient, deployment: UUID, project: Project) -> None:
    """Prefect would keep the schedules that a deployment no longer lists.

    A scheduled run names its schedule, and finds its monitors in the file as that then is.
    """
    schedules = project.schedules()
    wanted = {
        f"at-{digest(schedule.label)[:8]}": DeploymentScheduleCreate(
            schedule=CronSchedule(cron=schedule.cron, timezone=schedule.timezone),
            parameters={"schedule": schedule.label},
        )
        for schedule in schedules
    }
    for old in client.read_deployment_schedules(deployment):
        if old.slug in wanted:
            del wanted[old.slug]
        else:
            client.delete_deployment_schedule(deployment, old.id)
    if wanted:
        client.create_deployment_schedules(
            deployment, [new.model_copy(update={"slug": slug}) for slug, new in wanted.items()]
        )
    for schedule, names in schedules.items():
        print(f"Scheduled at {schedule.label}: {printable(', '.join(names))}", flush=True)
    if unscheduled := [one.name for one in project.monitors if one.schedule is None]:
        print(f"With no `schedule`, so run only when asked: {printable(', '.join(unscheduled))}", flush=True)


def _follow(
    client: SyncPrefectClient, deployment: UUID, file: Path, project: Project, stopped: threading.Event
) -> None:
    """While the file is broken the schedules stay, so that their runs announce it."""
    seen = project.text
    while not stopped.wait(SECONDS_BETWEEN_POLLS):
        with suppress(OSError, httpx.HTTPError):
            if (text := file.read_bytes()) == seen:
                continue
            try:
                _set_schedules(client, deployment, load(file))
            except MonitorFileError as error:
                log.error("error: %s", error)
            seen = text
