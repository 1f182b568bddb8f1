"""The flow runs that are orphaned or missed while `serve` or its server is down."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Crashed

CATCH_UP = "catch-up"
UNDER_WAY = {"type": {"any_": [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]}}
KILLED = "`flrwatch serve` was stopped during this run. The next run does its work."


def end_orphaned_runs(client: SyncPrefectClient, deployments: Sequence[UUID]) -> None:
    """Mark as crashed the runs and tasks that a killed `serve` left under way."""
    for run in list(_runs(client, {"deployment_id": {"any_": deployments}, "state": UNDER_WAY})):
        client.set_flow_run_state(run.id, Crashed(message=KILLED), force=True)
        tasks = TaskRunFilter.model_validate({"flow_run_id": {"any_": [run.id]}, "state": UNDER_WAY})
        for task in client.read_task_runs(task_run_filter=tasks):
            client.set_task_run_state(task.id, Crashed(message=KILLED), force=True)


def catch_up(client: SyncPrefectClient, deployment: UUID, schedules: Sequence[str]) -> None:
    """Replace the scheduled runs that were missed with one run of these schedules, which does the work of all."""
    missed = {
        "deployment_id": {"any_": [deployment]},
        "state": {"type": {"any_": [StateType.SCHEDULED]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    for run in list(_runs(client, missed)):
        if run.auto_scheduled or run.name == CATCH_UP:
            client.delete_flow_run(run.id)
    if schedules:
        parameters = {"schedule": "\n".join(schedules)}
        client.create_flow_run_from_deployment(deployment, parameters=parameters, name=CATCH_UP)


def _runs(client: SyncPrefectClient, wanted: object) -> Iterator[FlowRun]:
    offset, condition = 0, FlowRunFilter.model_validate(wanted)
    while page := client.read_flow_runs(flow_run_filter=condition, offset=offset):
        yield from page
        offset += len(page)
