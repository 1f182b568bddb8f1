"""A monitor file's deployments: their forms, their schedules, and the runs that `serve` missed or left."""

import re
from datetime import UTC, datetime
from typing import cast
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from flrwatch.digests import digest
from flrwatch.flows.forms import FORMS, monitor
from flrwatch.schemas.operations import Schedule
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count, printable

NOT_IN_FORMS = ("file", "schedule")
OUR_SLUG = re.compile(r"at-[0-9a-f]{8}")
# Prefect's tag for the runs that a schedule makes. The run that catches up gets it too.
SCHEDULED = "auto-scheduled"
UNDER_WAY = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
KILLED = "`flrwatch serve` was stopped during this run. The next run does its work."


class Deployments:
    """Registers each flow with the server and the runner, under a name that ends in `name`."""

    def __init__(self, client: SyncPrefectClient, runner: Runner, name: str, project: Project) -> None:
        self._client, self._ids = client, dict[str, UUID]()
        for flow in FORMS:
            own = name if flow is monitor else f"{flow.name}-{name}"
            made = flow.to_deployment(own, tags=["flrwatch"], entrypoint_type=EntrypointType.MODULE_PATH)
            assert isinstance(made, RunnerDeployment)
            made.model_fields_set.discard("schedules")  # Its empty list would delete those added in the UI.
            self._ids[flow.name] = cast(UUID, runner.add_deployment(made))
        self._monitor = self._ids[monitor.name]
        self.follow(project)

    def follow(self, project: Project) -> None:
        """Offer the file's monitors in the forms, and give the deployment `monitor` the file's schedules."""
        names = [one.name for one in project.monitors]
        for flow in FORMS:
            form = flow.parameters.model_dump_for_openapi()
            fields = {key: field for key, field in form["properties"].items() if key not in NOT_IN_FORMS}
            if chosen := {"monitor": names[0]} if "monitor" in fields else {}:
                fields["monitor"] = fields["monitor"] | {"enum": names, "default": names[0]}
            update = DeploymentUpdate(
                parameter_openapi_schema=form | {"properties": fields}, parameters=chosen
            )
            self._client.update_deployment(self._ids[flow.name], update)
        # Prefect would keep the schedules that have left the file. Those that were added in the UI stay.
        wanted = {_slug(one): one for one in project.schedules()}
        for old in self._client.read_deployment_schedules(self._monitor):
            if OUR_SLUG.fullmatch(slug := old.slug or "") and not wanted.pop(slug, None):
                self._client.delete_deployment_schedule(self._monitor, old.id)
        for slug, new in wanted.items():
            # A run names its schedule, and finds its monitors in the file as that then is.
            cron = CronSchedule(cron=new.cron, timezone=new.timezone)
            made = DeploymentScheduleCreate(schedule=cron, parameters={"schedule": new.label}, slug=slug)
            self._client.create_deployment_schedules(self._monitor, [made])

    def about_schedules(self, project: Project) -> str:
        """Say which of the file's schedules are switched on, and what else runs the monitors."""
        slugs, lines = self._active_slugs(), []
        for schedule, names in project.schedules().items():
            state = "Scheduled" if _slug(schedule) in slugs else "Switched off in the UI, so NOT run"
            lines.append(f"{state} at {schedule.label}: {printable(', '.join(names))}")
        if added := sum(not OUR_SLUG.fullmatch(slug) for slug in slugs):
            lines.append(f"Also run by {count(added, 'schedule')} added in the UI.")
        elif unscheduled := [one.name for one in project.monitors if one.schedule is None]:
            lines.append(f"With no `schedule`, so run only when asked: {printable(', '.join(unscheduled))}")
        return "\n".join(lines)

    def end_orphaned_runs(self) -> None:
        """Mark as crashed the runs and tasks that a killed `serve` left under way."""
        ours = FlowRunFilter(deployment_id={"any_": [*self._ids.values()]}, state=UNDER_WAY)
        for run in self._client.read_flow_runs(flow_run_filter=ours):
            self._client.set_flow_run_state(run.id, Crashed(message=KILLED), force=True)
            tasks = TaskRunFilter(flow_run_id={"any_": [run.id]}, state=UNDER_WAY)
            for task in self._client.read_task_runs(task_run_filter=tasks):
                self._client.set_task_run_state(task.id, Crashed(message=KILLED), force=True)

    def catch_up(self, project: Project) -> None:
        """Replace the scheduled runs that were missed with one run, which does the work of all."""
        missed = FlowRunFilter(
            deployment_id={"any_": [self._monitor]},
            tags={"all_": [SCHEDULED]},
            state={"type": {"any_": ["SCHEDULED"]}},
            expected_start_time={"before_": datetime.now(UTC)},
        )
        while page := self._client.read_flow_runs(flow_run_filter=missed):
            for run in page:
                self._client.delete_flow_run(run.id)
        slugs = self._active_slugs()
        if due := "\n".join(schedule.label for schedule in project.schedules() if _slug(schedule) in slugs):
            self._client.create_flow_run_from_deployment(
                self._monitor, parameters={"schedule": due}, name="catch-up", tags=[SCHEDULED]
            )

    def _active_slugs(self) -> list[str]:
        deployment = self._client.read_deployment(self._monitor)
        return [one.slug or "" for one in deployment.schedules if one.active and not deployment.paused]


def _slug(schedule: Schedule) -> str:
    return f"at-{digest(schedule.label)[:8]}"
