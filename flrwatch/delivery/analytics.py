"""Prefect reports on its use unless told not to, and once as it is imported."""

import os

SILENT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


def silence_prefect() -> None:
    """Call this before importing Prefect. What the user has set stays."""
    for name, value in SILENT.items():
        os.environ.setdefault(name, value)
