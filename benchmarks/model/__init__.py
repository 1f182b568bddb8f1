"""Measurements of the model of a reference: on ordinary faults, and beside OpenDSM."""
