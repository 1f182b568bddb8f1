"""A monitor file's deployments, with forms and schedules that follow the file."""

import re
from typing import cast
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from flrwatch.digests import digest
from flrwatch.flows.forms import FORMS, monitor
from flrwatch.flows.home import deployment_name
from flrwatch.schemas.operations import Schedule
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count, printable

NOT_IN_FORMS = ("file", "schedule")
OUR_SLUG = re.compile(r"at-[0-9a-f]{8}")


class Deployments:
    """Registers each flow with the server and the runner."""

    def __init__(self, client: SyncPrefectClient, runner: Runner, project: Project) -> None:
        assert project.file is not None
        self._client, self.name = client, deployment_name(project.file)
        self.ids: dict[str, UUID] = {}
        for flow in FORMS:
            name = self.name if flow is monitor else f"{flow.name}-{self.name}"
            made = flow.to_deployment(name, tags=["flrwatch"], entrypoint_type=EntrypointType.MODULE_PATH)
            assert isinstance(made, RunnerDeployment)
            made.model_fields_set.discard("schedules")  # Its empty list would delete those added in the UI.
            self.ids[flow.name] = cast(UUID, runner.add_deployment(made))
        self.follow(project)

    def follow(self, project: Project) -> None:
        """Offer the file's monitors in the forms, and give the deployment `monitor` the file's schedules."""
        names = [one.name for one in project.monitors]
        for flow in FORMS:
            form = flow.parameters.model_dump_for_openapi()
            fields = {key: field for key, field in form["properties"].items() if key not in NOT_IN_FORMS}
            chosen = {"monitor": names[0]} if "monitor" in fields else {}
            if chosen:
                fields["monitor"] = fields["monitor"] | {"enum": names, "default": names[0]}
            update = DeploymentUpdate(
                parameter_openapi_schema=form | {"properties": fields}, parameters=chosen
            )
            self._client.update_deployment(self.ids[flow.name], update)
        self._set_schedules(project)

    def schedules(self, project: Project) -> tuple[list[Schedule], list[str]]:
        """Read which of the file's schedules are switched on, and word the state of every schedule."""
        deployment = self._client.read_deployment(self.ids[monitor.name])
        slugs = [one.slug or "" for one in deployment.schedules if one.active and not deployment.paused]
        active = [schedule for schedule in project.schedules() if _slug(schedule) in slugs]
        lines = [
            f"{'Scheduled' if schedule in active else 'Switched off in the UI, so NOT run'} at {schedule.label}: "
            + printable(", ".join(names))
            for schedule, names in project.schedules().items()
        ]
        if added := sum(not OUR_SLUG.fullmatch(slug) for slug in slugs):
            lines.append(f"Also run by {count(added, 'schedule')} added in the UI.")
        elif unscheduled := [one.name for one in project.monitors if one.schedule is None]:
            lines.append(f"With no `schedule`, so run only when asked: {printable(', '.join(unscheduled))}")
        return active, lines

    def _set_schedules(self, project: Project) -> None:
        """Remove the schedules that have left the file, which Prefect would keep. Those added in the UI stay.

        A scheduled run names its schedule, and finds its monitors in the file as that then is.
        """
        deployment, wanted = self.ids[monitor.name], {_slug(one): one for one in project.schedules()}
        for old in self._client.read_deployment_schedules(deployment):
            if OUR_SLUG.fullmatch(slug := old.slug or "") and not wanted.pop(slug, None):
                self._client.delete_deployment_schedule(deployment, old.id)
        for slug, new in wanted.items():
            cron = CronSchedule(cron=new.cron, timezone=new.timezone)
            made = DeploymentScheduleCreate(schedule=cron, parameters={"schedule": new.label}, slug=slug)
            self._client.create_deployment_schedules(deployment, [made])


def _slug(schedule: Schedule) -> str:
    return f"at-{digest(schedule.label)[:8]}"
