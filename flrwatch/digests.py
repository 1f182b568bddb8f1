"""Short names for content. Stored files and rows go by them, so they must stay the same in every release."""

import hashlib

import numpy as np


def digest(*parts: object) -> str:
    """A short name for these settings and arrays."""
    state = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        state.update(len(data).to_bytes(8) + data)
    return state.hexdigest()[:32]
