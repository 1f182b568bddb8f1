"""Watching over time: alarms, incidents and the dates of changes."""
