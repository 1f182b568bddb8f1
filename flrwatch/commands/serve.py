"""`flrwatch serve`."""

import signal
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from flrwatch.flows.home import house_prefect
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import load


def serve(file: Path, port: int | None) -> int:
    project = load(file)
    workspace = workspace_of(project)
    house_prefect(project)
    # Until Prefect's runner takes this signal over, it must still stop the server that is being started.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from flrwatch.flows.deployments import deployment_name, serve_project
    from flrwatch.flows.server import server

    file = file.expanduser().absolute()
    locks = workspace.folder / "serving" / deployment_name(file)
    try:
        # A second one would take the first one's runs for those of a killed process.
        alone = FileLock(locks.with_suffix(".lock"), blocking=False).acquire()
    except Timeout:
        raise FlrwatchError(f"{file} is being served already; stop that first") from None
    with alone, server(port, workspace.folder / "server.log", locks.with_suffix(".server")) as address:
        serve_project(file, project, address)
    return 0
