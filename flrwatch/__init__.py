"""Watches whether the relation between two series of curves has moved by more than a tolerance."""
