"""What the commands that update results share: running through Prefect, or directly."""

import os
import sys
from datetime import datetime

from flrwatch.flows.failures import announcing_failure, record_failure
from flrwatch.flows.home import set_home_for_blocks, set_prefect_home
from flrwatch.flows.monitor import run_monitors
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import TransientError
from flrwatch.schemas.project import Project


def update(
    project: Project,
    names: list[str],
    as_of: datetime | None,
    direct: bool,
    with_changes: bool = False,
    full: bool = False,
    keep_history: bool = False,
) -> bool:
    """Run the monitors, and say how it went. True if none failed and every alert got through."""
    monitors = project.select(names)
    if direct:
        set_home_for_blocks(project)
        with announcing_failure(project, monitors) as run_id:
            run = run_monitors(
                project,
                monitors,
                as_of,
                run_id=run_id,
                with_changes=with_changes,
                full=full,
                keep_history=keep_history,
            )
        succeeded, message = run.succeeded, run.summary()
    else:
        succeeded, message = _through_prefect(project, names, as_of, with_changes, full, keep_history)
    print(message if succeeded else f"error: {message}", file=sys.stdout if succeeded else sys.stderr)
    return succeeded


def _through_prefect(
    project: Project, names: list[str], as_of: datetime | None, *options: bool
) -> tuple[bool, str]:
    with announcing_failure(project, project.select(names)):
        workspace_of(project)
        set_prefect_home(project)
    # The Prefect UI still gets every line. On the terminal, failures are reported once, in our words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    try:
        from flrwatch.flows.forms import command

        state = command(
            str(project.file), names, as_of, str(project.results_path), *options, return_state=True
        )
    except Exception as error:  # The flow words its own failures, so this one is Prefect's.
        why = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        failure = TransientError(
            f"cannot reach Prefect: {why}. Check PREFECT_API_URL and your profile, or use --direct"
        )
        record_failure(project, project.select(names), failure)
        raise failure from None
    summary = state.result(raise_on_failure=False)  # It lacks the fleet's state, which `run` prints in full.
    return state.is_completed(), summary if isinstance(summary, str) else state.message or ""
