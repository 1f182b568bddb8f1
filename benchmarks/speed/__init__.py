"""Timings of every interface: `python -m benchmarks.speed --help`."""
