"""`flrwatch serve`."""

import signal
import sys
from pathlib import Path

from flrwatch.commands.updating import house_prefect
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.project import load


def serve(file: Path, port: int | None) -> int:
    project = load(file)
    workspace = workspace_of(project)
    house_prefect(workspace)
    # Until Prefect's runner takes this signal over, it must still stop the server that is being started.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from flrwatch.flows.deployments import serve_project
    from flrwatch.flows.server import server

    with server(port, workspace.folder / "server.log") as address:
        serve_project(file.absolute(), project, address)
    return 0
