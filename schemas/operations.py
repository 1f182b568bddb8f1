"""The part of a monitor that says how it is run. Changing it never changes a decision."""

from pydantic import Field

from flrwatch.schemas.strict import Strict


class Operations(Strict):
    """When a monitor runs and who hears of it."""

    stale_after: int = Field(default=3, ge=1, le=100_000)
    """Periods that may pass without a usable curve before a segment shows as stale."""
