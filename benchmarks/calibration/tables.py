"""Markdown tables of simulated rates."""

from collections.abc import Iterable, Sequence

import numpy as np

from flrcore.arrays import Bools

ALPHA = 0.05
REFERENCES = {"known": False, "estimated": True}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def percent(events: Bools) -> str:
    return f"{100 * events.mean():.1f}"


def with_error(events: Bools) -> str:
    """A percentage and its Monte Carlo standard error."""
    rate = events.mean()
    return f"{100 * rate:.1f} ± {100 * np.sqrt(rate * (1 - rate) / len(events)):.1f}"
