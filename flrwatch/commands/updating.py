"""What the commands that update results share: running through Prefect, or directly."""

import os
import sys
from datetime import datetime
from typing import Any

from flrwatch.flows.failures import Attempt
from flrwatch.flows.home import set_home_for_blocks, set_prefect_home
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import TransientError
from flrwatch.schemas.project import Project


def update(project: Project, names: list[str], as_of: datetime | None, direct: bool, **options: bool) -> bool:
    """Run the monitors with the `options` of `run_monitors`, say how it went, and return whether it succeeded."""
    if direct:
        set_home_for_blocks(project)
        run = Attempt(project, project.select(names)).run(as_of=as_of, **options)
        succeeded, message = run.succeeded, run.summary()
    else:
        succeeded, message = _through_prefect(project, names, {"as_of": as_of, **options})
    print(message if succeeded else f"error: {message}", file=sys.stdout if succeeded else sys.stderr)
    return succeeded


def _through_prefect(project: Project, names: list[str], options: dict[str, Any]) -> tuple[bool, str]:
    attempt = Attempt(project, project.select(names))
    # The Prefect UI still gets every line. On the terminal, failures are reported once, in our words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    try:
        workspace_of(project)
        set_prefect_home(project)
        from flrwatch.flows.forms import command

        state = command(str(project.file), str(project.results_path), names, options, return_state=True)
    except Exception as error:
        # The flow words its own failures. If the workspace is at fault, `fail` raises that instead.
        why = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        remedy = "Check PREFECT_API_URL and your profile, or use --direct"
        attempt.fail(failure := TransientError(f"cannot reach Prefect: {why}. {remedy}"))
        raise failure from None
    summary = state.result(raise_on_failure=False)  # It lacks the fleet's state, which `run` prints in full.
    return state.is_completed(), summary if isinstance(summary, str) else state.message or ""
