"""In-place inverse of a positive definite matrix, by the block sweep operator.

Sweeping block k sets A_ij ← A_ij − A_ik A_kk⁻¹ A_kj, A_ik ← A_ik A_kk⁻¹ and A_kk ← −A_kk⁻¹. After
all blocks, the matrix is −A⁻¹. Only the lower triangle is updated, so the cost is the n³ operations
of a Cholesky inverse. LAPACK factorizes the pivot blocks; the rest is products of independent
tiles. Unlike a single LAPACK call, this is interruptible, and bit-identical for any thread count.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from cofipoints.kernels.float_math import flush_denormals
from cofipoints.models.base import ProgressCallback
from cofipoints.models.linear.linalg.blas import (
    multiply_by_triangular,
    subtract_gram,
    subtract_product,
)
from cofipoints.utils.parallel import limit_blas_threads, map_in_threads

TILE_SIZE = 384


def partition_into_tiles(row_count: int) -> list[slice]:
    """Partition `row_count` rows into slices of at most `TILE_SIZE` rows."""
    return [
        slice(first, min(first + TILE_SIZE, row_count)) for first in range(0, row_count, TILE_SIZE)
    ]


def invert_and_negate(
    matrix: np.ndarray, thread_count: int, report_progress: ProgressCallback
) -> None:
    """Replace the lower triangle of a symmetric positive definite A by that of −A⁻¹.

    Args:
        matrix: Square, C-contiguous, float32 or float64. Its upper triangle is ignored.
        thread_count: The number of threads, which does not affect the result.
        report_progress: Receives the completed fraction.
    """
    whitened = np.empty((len(matrix), min(TILE_SIZE, len(matrix))), matrix.dtype)
    with limit_blas_threads(1), flush_denormals():
        _factorize_pivot_block(matrix[:TILE_SIZE, :TILE_SIZE])
        for pivots in partition_into_tiles(len(matrix)):
            check_cancelled = partial(report_progress, pivots.start / len(matrix))
            _sweep_pivot_block(
                matrix,
                pivots,
                whitened[:, : pivots.stop - pivots.start],
                thread_count,
                check_cancelled,
            )


def _factorize_pivot_block(block: np.ndarray) -> None:
    """Replace `block` by the lower triangular R for which RᵀR is its inverse."""
    factorize, invert_triangle = lapack.get_lapack_funcs(["potrf", "trtri"], [block])
    upper, info = factorize(block.T)
    if info:
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    block[:] = invert_triangle(upper, overwrite_c=True)[0].T


def _sweep_pivot_block(
    matrix: np.ndarray,
    pivots: slice,
    whitened: np.ndarray,
    thread_count: int,
    check_cancelled: Callable[[], None],
) -> None:
    """Sweep a factorized pivot block, and factorize the next.

    With A_kk⁻¹ = RᵀR and W = A_·k Rᵀ, WWᵀ is subtracted from the other tiles.
    """
    inverse_factor = matrix[pivots, pivots].copy()
    row_blocks = [rows for rows in partition_into_tiles(len(matrix)) if rows != pivots]

    def get_panel_tile(rows: slice) -> np.ndarray:
        return matrix[rows, pivots] if rows.start > pivots.start else matrix[pivots, rows].T

    @flush_denormals()
    def whiten_rows(rows: slice) -> None:
        whitened[rows] = get_panel_tile(rows)
        multiply_by_triangular(whitened[rows], inverse_factor, transposed=True)

    @flush_denormals()
    def update_rows(rows: slice) -> None:
        for columns in slice(0, min(rows.start, pivots.start)), slice(pivots.stop, rows.start):
            if columns.start < columns.stop:
                subtract_product(matrix[rows, columns], whitened[rows], whitened[columns])
        subtract_gram(matrix[rows, rows], whitened[rows])
        solved = whitened[rows].copy()
        multiply_by_triangular(solved, inverse_factor)
        get_panel_tile(rows)[:] = solved
        if rows.start == pivots.stop:  # look-ahead, while other threads still have work
            _factorize_pivot_block(matrix[rows, rows])
        check_cancelled()

    map_in_threads(whiten_rows, row_blocks, thread_count)
    update_order = sorted(row_blocks, key=lambda rows: (rows.start != pivots.stop, -rows.start))
    map_in_threads(update_rows, update_order, thread_count)
    matrix[pivots, pivots] = 0
    subtract_gram(matrix[pivots, pivots], np.ascontiguousarray(inverse_factor.T))
