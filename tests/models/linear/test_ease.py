"""EASE against ridge regressions, and its inverse against LAPACK's."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.dense_reference import (
    create_model,
    make_random_pairs,
    serialize_ranker,
    to_dense,
    train_ranker,
)

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear.linalg import block_inverse as inverse
from cofipoints.models.linear.linalg import gram_matrix as gram


def solve_ridge(X, item, reg):
    regressors = np.delete(X, item, axis=1)
    normal_matrix = regressors.T @ regressors + reg * np.eye(regressors.shape[1])
    return np.insert(np.linalg.solve(normal_matrix, regressors.T @ X[:, item]), item, 0)


# The last λ would be lost in a float32 diagonal.
@pytest.mark.parametrize(("reg", "weighted"), [(20, False), (20, True), (1e-5, False)])
def test_ease_columns_match_ridge_regressions(reg, weighted, monkeypatch):
    monkeypatch.setattr(inverse, "TILE_SIZE", 16)
    pairs = make_random_pairs(30, 50, weighted=weighted)
    expected = np.column_stack([solve_ridge(to_dense(pairs), item, reg) for item in range(50)])
    np.testing.assert_allclose(train_ranker("ease", pairs, reg=reg).weights, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("users", "items", "reg"), [(400, 20, 800), (400, 80, 200), (1600, 80, 400)]
)
def test_ease_default_reg_scales_with_item_degree_and_pair_count(users, items, reg):
    pairs = Pairs.from_indices(np.arange(users), np.arange(users) % items, (users, items))
    assert create_model("ease", pairs).params.reg == reg
    assert create_model("ease", pairs, reg=7).params.reg == 7


@pytest.mark.parametrize("uses_bitsets", [False, True])
@given(users=st.integers(1, 1200), items=st.integers(2, 30), rows=st.integers(1, 9))
def test_compute_lower_gram_matches_numpy_with_both_algorithms(uses_bitsets, users, items, rows):
    X = np.random.default_rng(users).random((users, items)) < 0.3
    pairs = Pairs.from_indices(*np.nonzero(X), X.shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gram, "_estimate_bitset_seconds", lambda _: -1 if uses_bitsets else np.inf)
        patch.setattr(gram, "_ROWS_PER_BLOCK", rows)
        actual = gram.compute_lower_gram(pairs, np.dtype(np.float32), 2, lambda: None)
    np.testing.assert_array_equal(actual, np.tril(X.T.astype(int) @ X))


@pytest.mark.parametrize("weighted", [False, True])
def test_compute_lower_gram_uses_bitsets_only_without_weights(weighted):
    pairs = make_random_pairs(70_000, 6, weighted=weighted)
    X = to_dense(pairs)
    assert (gram._estimate_bitset_seconds(pairs) < gram._estimate_sparse_seconds(pairs)) != weighted
    actual = gram.compute_lower_gram(pairs, np.dtype(float), 1, lambda: None)
    np.testing.assert_allclose(actual, np.tril(X.T @ X), rtol=1e-6)


@given(size=st.integers(1, 40), tile=st.integers(1, 12))
def test_invert_and_negate_matches_numpy_for_any_tile_size(size, tile):
    rows = np.random.default_rng(size).standard_normal((size, size))
    matrix = rows @ rows.T + np.eye(size)
    expected, matrix = np.linalg.inv(matrix), np.tril(matrix)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inverse, "TILE_SIZE", tile)
        inverse.invert_and_negate(matrix, 1, lambda _: None)
    np.testing.assert_allclose(np.tril(matrix), -np.tril(expected), atol=1e-10)


def test_ease_is_bit_identical_for_any_thread_count():
    pairs = make_random_pairs(200, 1300, density=0.03)
    assert serialize_ranker(train_ranker("ease", pairs, threads=3)) == serialize_ranker(
        train_ranker("ease", pairs)
    )


def test_ease_peak_memory_is_one_float32_matrix(monkeypatch):
    monkeypatch.setattr(inverse, "TILE_SIZE", 64)
    pairs = make_random_pairs(100, 1500, density=0.03)
    train_ranker("ease", pairs.select_rows(np.arange(3)))  # compile before tracing
    tracemalloc.start()
    train_ranker("ease", pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * 4 * 1500**2


def test_ease_progress_callback_cancels_inversion(monkeypatch):
    monkeypatch.setattr(inverse, "TILE_SIZE", 16)
    reported_fractions = []

    def report_progress(fraction):
        reported_fractions.append(fraction)
        if fraction > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_model("ease", make_random_pairs(30, 160)).advance(1, report_progress)
    assert max(reported_fractions) == 0.4
