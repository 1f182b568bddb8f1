"""The steps of a run, as plain functions. `flrwatch.flows` makes Prefect tasks of them."""
