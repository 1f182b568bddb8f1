"""Results in plain words, the same in the terminal, alerts, artifacts and the report."""
