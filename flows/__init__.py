"""The Prefect flows. Importing this package sets Prefect's defaults, which must precede importing Prefect."""

from flrwatch.delivery.environment import configure_prefect

configure_prefect()
