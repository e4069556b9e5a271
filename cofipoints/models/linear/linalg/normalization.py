"""Degree normalization of SciPy sparse matrices, and their conversion for kernels."""

import numpy as np
from scipy import sparse

from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import CsrMatrix, make_csr_matrix


def convert_from_scipy(matrix: sparse.sparray) -> CsrMatrix:
    """Convert a SciPy sparse matrix to the format that kernels take."""
    csr = matrix.tocsr()
    return make_csr_matrix(CsrPattern(csr.indptr, csr.indices), csr.data)


def compute_inverse_sqrt_sums(matrix: sparse.sparray, axis: int) -> np.ndarray:
    """Return 1 / √sum for each column (axis 0) or row (axis 1), and 0 where the sum is 0."""
    roots = np.sqrt(np.ravel(matrix.sum(axis)))
    return np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)


def normalize_by_degrees(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix with each entry divided by √(row sum · column sum)."""
    result = matrix.copy()
    result.data *= np.repeat(compute_inverse_sqrt_sums(matrix, axis=1), np.diff(matrix.indptr))
    result.data *= compute_inverse_sqrt_sums(matrix, axis=0)[matrix.indices]
    return result
