"""Sparse-dense matrix product, in column blocks whose sums stay in SIMD registers."""

import numpy as np
from numpy import float32

from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.jit import Int, inline_kernel, kernel
from cofipoints.kernels.simd import SimdRow, broadcast_row, load_row, store_row
from cofipoints.kernels.sparse import CsrMatrix, get_row_range

BLOCK_WIDTH = 64


@inline_kernel
def multiply_row(matrix: CsrMatrix, row: Int, block: AlignedMatrix) -> SimdRow:
    """Return one row of matrix·block."""
    total = broadcast_row(block, float32(0), float32(0), float32(0))
    for entry in get_row_range(matrix, row):
        total += matrix.values[entry] * load_row(block, matrix.indices[entry])
    return total


@kernel
def _multiply_block(matrix: CsrMatrix, block: AlignedMatrix, result: AlignedMatrix) -> None:
    for row in range(len(result)):
        store_row(result, row, multiply_row(matrix, row, block))


def multiply_sparse_dense(matrix: CsrMatrix, dense: np.ndarray) -> np.ndarray:
    """Return matrix·dense in float32. `matrix.values` must not be empty."""
    result = np.empty((len(matrix.indptr) - 1, dense.shape[1]), float32)
    block, sums = (
        create_aligned_matrix(len(dense), BLOCK_WIDTH),
        create_aligned_matrix(len(result), BLOCK_WIDTH),
    )
    for start in range(0, dense.shape[1], BLOCK_WIDTH):
        width = min(BLOCK_WIDTH, dense.shape[1] - start)
        get_array_view(block)[:, :width] = dense[:, start : start + width]
        _multiply_block(matrix, block, sums)
        result[:, start : start + width] = get_array_view(sums)[:, :width]
    return result
