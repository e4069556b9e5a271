"""Tests of SIMD rows, column blocks and the vectorizable sigmoid."""

import numpy as np
import pytest
from numba import config, njit
from scipy import special

from cofipoints.kernels.aligned_matrix import create_aligned_matrix, get_array_view
from cofipoints.kernels.column_blocks import count_column_blocks, get_column_block
from cofipoints.kernels.float_math import compute_sigmoid
from cofipoints.kernels.simd import broadcast_row, compute_dot, load_row, store_row


def test_compute_sigmoid_matches_scipy():
    points = np.linspace(-50, 50, 2001, dtype=np.float32)
    compiled = njit(lambda x: compute_sigmoid(x))
    np.testing.assert_allclose([compiled(x) for x in points], special.expit(points), atol=5e-6)


@pytest.mark.parametrize("column_count", [3, 22, 32, 66, 258])
def test_simd_rows_and_column_blocks_match_numpy(column_count):
    @njit
    def apply_row_operations(matrix):
        store_row(
            matrix, 2, load_row(matrix, 0) * broadcast_row(matrix, 1, 2, 3) - load_row(matrix, 1)
        )
        for column_block in range(count_column_blocks(matrix)):
            block = get_column_block(matrix, column_block)
            store_row(block, 3, load_row(block, 3) + 2 * load_row(block, 0))
        return compute_dot(load_row(matrix, 0), load_row(matrix, 1))

    matrix = create_aligned_matrix(4, column_count)
    rows = get_array_view(matrix)
    rows[:2] = np.random.default_rng(0).integers(-9, 9, rows[:2].shape)
    assert apply_row_operations(matrix) == rows[0] @ rows[1]
    assert list(rows[2]) == list(rows[0] * [*[1] * (len(rows[0]) - 2), 2, 3] - rows[1])
    assert list(rows[3]) == list(2 * rows[0])


@pytest.mark.parametrize("rows", [(0, 3), (3, 0)])
def test_load_row_and_store_row_check_bounds(rows):
    @njit(boundscheck=None if config.BOUNDSCHECK else True)
    def copy_doubled_row(matrix, source, target):
        store_row(matrix, target, 2 * load_row(matrix, source))

    matrix = create_aligned_matrix(3, 22)
    get_array_view(matrix)[1] = np.arange(24)
    copy_doubled_row(matrix, 1, 2)
    assert list(get_array_view(matrix)[2]) == list(range(0, 48, 2))
    with pytest.raises(IndexError):
        copy_doubled_row(matrix, *rows)
