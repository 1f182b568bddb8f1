"""Errors meant for users: each names its cause and the remedy, and is shown without a traceback."""

from pathlib import Path


class FlrwatchError(Exception):
    """Something that the user can put right."""


class MonitorFileError(FlrwatchError, ValueError):
    """The monitor file, or a monitor given from Python, is not valid."""


class SourceError(FlrwatchError, ValueError):
    """The readings cannot be read as the monitor describes them. Trying again will not help."""


class StoreError(FlrwatchError):
    """The results cannot be opened or written."""


class TransientError(FlrwatchError):
    """The same step may succeed a moment later, as when another process holds the source."""


class DeliveryError(FlrwatchError):
    """A message did not get through. The text never holds the destination, which may be a secret."""


class DamagedFileError(StoreError):
    """A file of the cache or the history is missing, or fails its checksum."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged or missing; `flrwatch run` repairs what it can"
