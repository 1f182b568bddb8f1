"""`flrwatch serve`."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flrwatch.flows.home import BOUND_FILE, deployment_name, set_prefect_home
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import load


def serve(file: Path, port: int | None) -> int:
    project = load(file)
    workspace = workspace_of(project)
    set_prefect_home(project)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from prefect.client.orchestration import get_client

    from flrwatch.flows.server import server
    from flrwatch.flows.serving import Serving

    file = file.expanduser().absolute()
    locks = workspace.folder / "serving" / deployment_name(file)
    try:
        # A second one would take the first one's runs for those of a killed process.
        alone = FileLock(locks.with_suffix(".lock"), blocking=False).acquire()
    except Timeout:
        raise FlrwatchError(f"{file} is being served already; stop that first") from None
    os.environ[BOUND_FILE] = str(file)
    with (
        alone,
        suppress(KeyboardInterrupt),
        server(port, workspace.folder / "server.log", locks.with_suffix(".server")) as running,
        get_client(sync_client=True) as client,
    ):
        Serving(file, project, running, client).run()
    return 0
