"""Tests of the sparse product, top-k and transpose kernels against dense references."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import make_csr_matrix
from cofipoints.models.linear.neighbors import find_nearest_neighbors, make_divisors
from cofipoints.ranking.sparse_item_weights import multiply_to_dense, transpose_matrix


def convert_to_csr(dense):
    matrix = sparse.csr_matrix(dense)
    return make_csr_matrix(CsrPattern(matrix.indptr, matrix.indices), matrix.data)


@given(st.integers(1, 400), st.integers(1, 90), st.floats(0.002, 0.6), st.integers(0, 99))
def test_top_k_of_product_matches_stable_sort(size, k, density, seed):
    rng = np.random.default_rng(seed)
    left, right = (
        rng.integers(-1, 4, shape) * (rng.random(shape) < density)  # exact in float32, with ties
        for shape in [(size, 20), (20, size)]
    )
    divisors = 2.0 ** rng.integers(3, size=size)
    actual = find_nearest_neighbors(
        convert_to_csr(left), convert_to_csr(right), make_divisors(divisors, divisors), k, threads=2
    )
    product = left @ right / np.outer(divisors, divisors) * (1 - np.eye(size))
    for row, items, scores in zip(product, *actual, strict=True):
        expected_items = [column for column in np.argsort(-row, kind="stable") if row[column] > 0][
            :k
        ]
        assert list(items) == expected_items + [-1] * (len(items) - len(expected_items))
        assert list(scores[: len(expected_items)]) == list(row[expected_items])


@given(st.integers(1, 300), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_multiply_to_dense_matches_numpy_for_any_row_length(
    column_count, density, has_values, seed
):
    rng = np.random.default_rng(seed)
    left = rng.integers(-1, 3, (4, 6))
    right = (rng.random((6, column_count)) < density * rng.random((6, 1))).astype(int)
    right_matrix = make_csr_matrix(CsrPattern(*convert_to_csr(right)[:2]))
    if has_values:
        right *= rng.integers(1, 5, right.shape)
        right_matrix = convert_to_csr(right)
    np.testing.assert_array_equal(
        multiply_to_dense(convert_to_csr(left), right_matrix, column_count), left @ right
    )


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 5), st.integers(0, 99))
def test_transpose_matrix_matches_scipy_for_any_thread_count(
    row_count, column_count, threads, seed
):
    rng = np.random.default_rng(seed)
    matrix = sparse.csr_matrix(rng.random((row_count, column_count)) < 0.3, dtype=np.float32)
    matrix.data = rng.integers(-1, 3, matrix.nnz).astype(np.float32)  # includes explicit zeros
    actual = transpose_matrix(
        make_csr_matrix(CsrPattern(matrix.indptr, matrix.indices), matrix.data),
        column_count,
        threads,
    )
    expected = convert_to_csr(matrix.toarray().T)
    assert [list(array) for array in actual] == [list(array) for array in expected]
