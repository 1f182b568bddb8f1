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
    project = load(file := file.expanduser().absolute())
    folder = workspace_of(project).folder
    try:
        # A second one would take the first one's runs for those of a killed process.
        alone = FileLock(folder / "serving" / f"{deployment_name(file)}.lock", blocking=False).acquire()
    except Timeout:
        raise FlrwatchError(f"{file} is being served already; stop that first") from None
    set_prefect_home(project)
    os.environ[BOUND_FILE] = str(file)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with alone, suppress(KeyboardInterrupt):
        from flrwatch.flows import serving  # Prefect fixes its home as it is imported.

        serving.serve(file, project, port, folder / "server.log")
    return 0
