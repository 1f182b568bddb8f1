"""A run's record, how incidents end, and the alerts that follow."""
