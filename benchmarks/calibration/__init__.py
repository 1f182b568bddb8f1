"""Simulations that measure how often the decisions are right. Run `python -m benchmarks.calibration`."""
