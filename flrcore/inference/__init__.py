"""The window tests: distances from a reference, their bounds and their decisions."""
