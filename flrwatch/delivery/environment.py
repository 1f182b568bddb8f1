"""The environment variables that Prefect must find when it is imported."""

import os

DEFAULTS = {
    # Prefect reports on its use unless told not to, and once as it is imported.
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Only Prefect's own profile allows a temporary server. One that a user creates does not.
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    # The first start builds a database, which on a busy machine outlasts the default of 20 seconds.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    # With Prefect's own values, a server that we start loses most task runs of a quick flow.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
LOOPBACK = ("127.0.0.1", "localhost")


def configure_prefect() -> None:
    """Set the defaults that the user has not set, and keep calls to this machine away from any proxy."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Libraries differ in which spelling they read, and take `*` for all hosts only if it stands alone.
    if (direct := os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")) != "*":
        hosts = ",".join(dict.fromkeys(filter(None, [*direct.split(","), *LOOPBACK])))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)
