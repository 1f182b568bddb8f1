"""The Prefect flows. Importing this package sets Prefect's defaults, which must precede importing Prefect."""

import os

from flrwatch.delivery.analytics import silence_prefect

DEFAULTS = {
    # The first start builds a database, which on a busy machine outlasts the default of 20 seconds.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    # With Prefect's own values, a server that we start loses most task runs of a quick flow.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}

silence_prefect()
for name, value in DEFAULTS.items():
    os.environ.setdefault(name, value)
