"""SLIM against scikit-learn's elastic net."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet
from support.dense_reference import (
    compute_all_scores,
    make_random_pairs,
    serialize_ranker,
    to_dense,
    train_ranker,
)

from cofipoints.data.pairs import Pairs


def solve_elastic_net(X, reg, l1):
    """Return the weights with a column for each target. scikit-learn takes the mean over users."""
    solver = ElasticNet(
        (reg + l1) / len(X), l1_ratio=l1 / (reg + l1), positive=True, fit_intercept=False, tol=1e-9
    )
    off_diagonal = 1 - np.eye(X.shape[1])
    coefficients = [
        solver.fit(X * off_diagonal[j], X[:, j]).coef_.copy() for j in range(X.shape[1])
    ]
    return np.column_stack(coefficients)


@pytest.mark.parametrize(("reg", "l1", "weighted"), [(10, 1, False), (3, 0.2, True), (0, 2, False)])
@pytest.mark.parametrize("low_density", [0, 1])
def test_slim_matches_non_negative_elastic_net(reg, l1, weighted, low_density, monkeypatch):
    monkeypatch.setattr("cofipoints.models.linear.slim._LOW_DENSITY", low_density)
    pairs = make_random_pairs(150, 70, weighted=weighted)  # one full block and one partial block
    X = to_dense(pairs)
    ranker = train_ranker("slim", pairs, reg=reg, l1=l1, tolerance=1e-6)
    np.testing.assert_allclose(
        compute_all_scores(ranker, pairs), X @ solve_elastic_net(X, reg, l1), atol=1e-4
    )


@pytest.mark.parametrize(("reg", "weighted"), [(10, False), (3, True), (0, False)])
def test_slim_matches_elastic_net_after_cholesky_reduction(reg, weighted):
    pairs = make_random_pairs(900, 12, density=0.3, weighted=weighted)
    X = to_dense(pairs)
    ranker = train_ranker("slim", pairs, reg=reg, l1=2, tolerance=1e-6)
    np.testing.assert_allclose(
        compute_all_scores(ranker, pairs), X @ solve_elastic_net(X, reg, 2), atol=1e-4
    )


def test_slim_fits_duplicate_items_without_penalty():
    pairs = Pairs.from_indices(np.arange(32) // 2, np.arange(32) % 2, (16, 2))
    np.testing.assert_allclose(
        compute_all_scores(train_ranker("slim", pairs, reg=0, l1=0), pairs), 1
    )


def test_slim_keeps_largest_weights_of_each_item():
    pairs = make_random_pairs(150, 30)
    expected = solve_elastic_net(to_dense(pairs), 10, 0.1)
    expected[expected < np.sort(expected, axis=0)[-3]] = 0
    ranker = train_ranker("slim", pairs, reg=10, l1=0.1, neighbours=3, tolerance=1e-6)
    actual = np.column_stack([ranker.similarities(item) for item in range(30)])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_slim_default_tolerance_is_near_optimum():
    pairs = make_random_pairs(150, 70, density=0.5)
    approximate, exact = (
        train_ranker("slim", pairs, reg=10, **params) for params in ({}, {"tolerance": 1e-6})
    )
    assert np.abs(approximate.weights - exact.weights).max() < 0.01 * exact.weights.max()


def test_slim_gives_zero_weights_to_item_without_users():
    pairs = Pairs.from_indices(np.array([0, 0, 1, 1]), np.array([0, 2, 0, 2]), (2, 3))
    scores = compute_all_scores(train_ranker("slim", pairs, reg=0, l1=0), pairs)
    np.testing.assert_allclose(scores, [[1, 0, 1]] * 2)


def test_slim_is_bit_identical_for_any_thread_count():
    pairs = make_random_pairs(100, 300, density=0.05)
    assert serialize_ranker(train_ranker("slim", pairs, threads=3)) == serialize_ranker(
        train_ranker("slim", pairs)
    )
