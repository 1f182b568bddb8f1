"""Tables, queries and files as people have them, turned into one shape of readings."""

from flrwatch.sources.readings import ReadingsQuery
from flrwatch.sources.session import Sources

__all__ = ["ReadingsQuery", "Sources"]
