"""The former place of these names."""

from flrcore.inference.components import Description, describe
from flrcore.inference.samples import no_reasons, too_short

__all__ = ["Description", "describe", "no_reasons", "too_short"]
