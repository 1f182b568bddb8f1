"""Watches whether the relation between two series of curves has moved by more than a tolerance."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flrwatch.api import evaluate, predict

__all__ = ["evaluate", "predict"]


def __getattr__(name: str) -> Any:
    # On demand, so that `flrwatch --help` loads no numerical library.
    if name in __all__:
        from flrwatch import api

        return getattr(api, name)
    raise AttributeError(f"module 'flrwatch' has no attribute '{name}'")
