"""A matrix-free solver for the leading eigenvectors.

This is subspace iteration under a Chebyshev filter. Unlike Lanczos's method it multiplies whole
blocks, which is faster, and it finds the whole eigenspace of a repeated eigenvalue: a graph has the
eigenvalue 1 once for each connected component.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from cofipoints.models.base import ProgressCallback

LinearOperator = Callable[[np.ndarray], np.ndarray]

_TOLERANCE = 1e-3  # of a vector's residual, relative to its eigenvalue
_MIN_EIGENVALUE = 1e-6  # float32 cannot distinguish a smaller eigenvalue from 0
_MAX_GAIN = 1e4  # with more, the rounding error of the first vectors dominates the last
_MAX_DEGREE = 16
_MAX_ITERATIONS = 100


def get_subspace_size(size: int, vector_count: int) -> int:
    """Return the subspace dimension. Oversampling lets the last requested vectors converge."""
    return min(size, vector_count + max(vector_count // 4, 16))


def compute_leading_eigenvectors(
    apply_matrix: LinearOperator, size: int, vector_count: int, report_progress: ProgressCallback
) -> np.ndarray:
    """Return the leading eigenvectors as columns, by descending eigenvalue.

    Args:
        apply_matrix: Multiplies columns by a symmetric matrix whose eigenvalues lie in [0, 1].
        size: The number of rows of that matrix.
        vector_count: The number of eigenvectors. Fewer are returned if the rank is lower.
        report_progress: Receives the converged fraction of them.
    """
    basis = np.random.default_rng(0).standard_normal(
        (size, get_subspace_size(size, vector_count)), np.float32
    )
    for _ in range(_MAX_ITERATIONS):
        values, vectors, images = _compute_ritz_pairs(basis, apply_matrix(basis))
        residuals = np.linalg.norm(images - vectors * values, axis=0)
        converged = (residuals < _TOLERANCE * values + _MIN_EIGENVALUE)[:vector_count]
        report_progress(converged.mean())
        if converged.all():
            break
        basis = _apply_chebyshev_filter(
            apply_matrix, vectors, images, cutoff=max(float(values[-1]), 1e-3)
        )
    return np.ascontiguousarray(
        vectors[:, : np.count_nonzero(values[:vector_count] > _MIN_EIGENVALUE)]
    )


def _compute_ritz_pairs(
    basis: np.ndarray, images: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the Ritz values in descending order, the Ritz vectors, and their images."""
    basis_float64 = basis.astype(float)
    values, rotation = eigh(basis_float64.T @ images, basis_float64.T @ basis_float64)
    rotation = rotation[:, ::-1].astype(np.float32)
    return values[::-1].astype(np.float32), basis @ rotation, images @ rotation


def _apply_chebyshev_filter(
    apply_matrix: LinearOperator, vectors: np.ndarray, images: np.ndarray, cutoff: float
) -> np.ndarray:
    """Apply the Chebyshev polynomial that is bounded by ±1 on [0, cutoff] and grows above it."""
    growth = math.acosh(max(2 / cutoff - 1, 1.01))  # for each degree, at the eigenvalue 1
    degree = min(_MAX_DEGREE, int(math.acosh(_MAX_GAIN) / growth))
    previous, current = vectors, 2 / cutoff * images - vectors
    for _ in range(degree - 1):
        previous, current = current, 4 / cutoff * apply_matrix(current) - 2 * current - previous
    return current
