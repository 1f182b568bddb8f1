"""How steps are carried out when Prefect is not in the way."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.cores import Cores, threads
from flrwatch.pipeline.rows import Value
from flrwatch.pipeline.steps import Kept, make_in_turn

P = ParamSpec("P")
T = TypeVar("T")
Steps = Sequence[Kept[Value]]
Start = Callable[[Steps, Batch], Callable[[], object]]
"""Starts cached steps on a batch, and gives a function that waits for them."""


class Runner:
    """Calls each step as a plain function. `flrwatch.flows` overrides this to make each a Prefect task."""

    def __init__(self) -> None:
        self.cores = Cores()

    def say(self, message: str) -> None:
        logging.getLogger("flrwatch").info(message)

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Without Prefect there is nowhere to send events."""

    def link(self) -> str | None:
        """Where someone who gets an alert can see this run."""
        return None

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return step(*args, **kwargs)

    def expect(self, cells: int) -> None:
        """Get ready to work on so many cells."""
        self.cores.expect(cells)

    def stages(self, steps: Steps) -> list[Steps]:
        """The steps that a batch takes at one go."""
        return [steps]

    @contextmanager
    def workers(self) -> Iterator[Start]:
        def start(steps: Steps, batch: Batch) -> Callable[[], object]:
            lacking = [kept for kept in steps if not kept.is_made(batch)]
            return (
                pool.submit(self.cores.call, make_in_turn, lacking, batch).result if lacking else lambda: None
            )

        pool = ThreadPoolExecutor(threads())
        try:
            yield start
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self.cores.close()
            pool.shutdown()
