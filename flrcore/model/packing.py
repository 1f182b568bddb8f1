"""A model as one row of numbers, until the store takes dataclasses as they are."""

import pickle

import numpy as np

from flrcore.arrays import Floats
from flrcore.model.model import Model


def pack(model: Model) -> Floats:
    return np.frombuffer(pickle.dumps(model), np.uint8).astype(float)


def unpack(row: Floats) -> Model:
    model: Model = pickle.loads(row.astype(np.uint8).tobytes())
    return model
