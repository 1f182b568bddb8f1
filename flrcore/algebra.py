"""Small operations on stacks of vectors and matrices."""

import numpy as np

from flrcore.arrays import Floats

# Variation below this fraction of a sample's mean, or of its largest eigenvalue, is rounding error.
ROUNDING = 1e-12


def squared_norms(vectors: Floats) -> Floats:
    """Squared lengths along the last axis."""
    norms: Floats = np.einsum("...i,...i->...", vectors, vectors)
    return norms


def ratio(top: Floats | float, bottom: Floats | float) -> Floats:
    """top / bottom, and 0 where bottom is not positive."""
    quotient: Floats = top / np.where(bottom > 0, bottom, np.inf)
    return quotient


def leading_eigenpairs(covariance: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues in decreasing order, with the eigenvectors in columns."""
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[..., ::-1], 0), np.ascontiguousarray(vectors[..., ::-1])
