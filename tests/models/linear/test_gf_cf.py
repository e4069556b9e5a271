"""GF-CF against a dense reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.dense_reference import compute_all_scores, make_random_pairs, to_dense, train_ranker

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear.linalg.eigensolver import compute_leading_eigenvectors
from cofipoints.models.linear.linalg.normalization import convert_from_scipy
from cofipoints.models.linear.linalg.sparse_dense_product import multiply_sparse_dense
from cofipoints.ranking.query import Query


def build_dense_filter(X, factors, alpha):
    roots = np.sqrt(X.sum(axis=0))
    R = X / np.sqrt(X.sum(axis=1, keepdims=True)) / roots
    V = np.linalg.svd(R).Vh[: min(factors, np.linalg.matrix_rank(R))].T
    return R.T @ R + alpha * np.diag(1 / roots) @ V @ V.T @ np.diag(roots)


@pytest.mark.parametrize(
    ("users", "items", "factors", "weighted"),
    [(120, 90, 5, False), (120, 90, 5, True), (120, 40, 256, False), (12, 90, 30, False)],
)
def test_gf_cf_scores_match_dense_filter(users, items, factors, weighted):
    pairs = make_random_pairs(users, items, weighted=weighted)
    X, ranker = to_dense(pairs), train_ranker("gf-cf", pairs, factors=factors, alpha=0.4)
    expected = build_dense_filter(X, factors, 0.4)
    np.testing.assert_allclose(compute_all_scores(ranker, pairs), X @ expected, atol=3e-3)
    np.testing.assert_allclose(
        ranker.make_item_ranker().scores(Query.from_items(np.array([7]), len(expected), None))[0],
        expected[7],
        atol=1e-3,
    )


def test_gf_cf_reasons_maximize_score_contribution():
    pairs = make_random_pairs(40, 18, weighted=True)
    X, ranker = to_dense(pairs), train_ranker("gf-cf", pairs, factors=4, alpha=0.3)
    query = Query.from_training(pairs)
    recommended_items = ranker.rank_top_k(query, 18).items
    contributions = X[:, :, None] * build_dense_filter(X, 4, 0.3)
    top_contributors = np.where(contributions.max(axis=1) > 0, contributions.argmax(axis=1), -1)
    expected = np.where(
        recommended_items < 0, -1, np.take_along_axis(top_contributors, recommended_items, axis=1)
    )
    np.testing.assert_array_equal(ranker.reasons(query, recommended_items), expected)


def test_gf_cf_scores_are_zero_for_users_and_items_without_pairs():
    pairs = Pairs.from_indices(np.array([0, 0, 1]), np.array([0, 2, 2]), (3, 4))
    scores = compute_all_scores(train_ranker("gf-cf", pairs), pairs)
    assert (scores[:2, [0, 2]] > 0).all()
    assert not scores[2].any()
    assert not scores[:, [1, 3]].any()


@pytest.mark.parametrize("other_eigenvalues", [np.linspace(0.9, 0, 290), 0.02 / np.arange(1, 291)])
def test_leading_eigenvectors_span_eigenspace_of_repeated_eigenvalue(other_eigenvalues):
    values = np.append(np.ones(10), other_eigenvalues).astype(np.float32)
    vectors = compute_leading_eigenvectors(
        lambda block: values[:, None] * block, 300, 14, lambda _: None
    )
    np.testing.assert_allclose((vectors**2).sum(axis=1), np.arange(300) < 14, atol=1e-3)


@given(row_count=st.integers(1, 9), inner_size=st.integers(1, 9), column_count=st.integers(0, 200))
def test_multiply_sparse_dense_matches_scipy_product(row_count, inner_size, column_count):
    rng = np.random.default_rng(column_count)
    left = sparse.random_array((row_count, inner_size), density=0.4, rng=rng)
    right = rng.standard_normal((inner_size, column_count))
    np.testing.assert_allclose(
        multiply_sparse_dense(convert_from_scipy(left), right), left @ right, atol=1e-5
    )


@given(
    users=st.integers(1, 60),
    items=st.integers(1, 60),
    pairs=st.integers(1, 150),
    count=st.integers(1, 30),
)
def test_leading_eigenvectors_match_largest_singular_values(users, items, pairs, count):
    rng, X = np.random.default_rng(pairs), np.zeros((users, items), np.float32)
    X[rng.integers(users, size=pairs), rng.integers(items, size=pairs)] = 1
    R = X / np.sqrt(np.maximum(np.outer(X.sum(1), X.sum(0)), 1))
    V = compute_leading_eigenvectors(lambda block: R.T @ (R @ block), items, count, lambda _: None)
    values = np.linalg.svd(R.astype(float), compute_uv=False)[:count] ** 2
    np.testing.assert_allclose(V.T @ V, np.eye(V.shape[1]), atol=1e-3)
    np.testing.assert_allclose(((R @ V) ** 2).sum(axis=0), values[values > 1e-6], atol=2e-3)
