"""The neighborhood models against dense reference implementations."""

from dataclasses import replace

import numpy as np
import pytest

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear import user_knn
from cofipoints.models.registry import find_method
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker

X = (np.random.default_rng(0).random((150, 14)) < np.linspace(0.2, 0.7, 14)).astype(float)
TRAIN = Pairs.from_indices(*np.nonzero(X), X.shape)
USER_DEGREES, ITEM_DEGREES = X.sum(axis=1), X.sum(axis=0)
QUERY = Query.from_training(TRAIN)


def fit_ranker(name, **params):
    method = find_method(name)
    return method(method.Params(**params), TRAIN, seed=0).ranker()


def keep_top_k(weights, k):
    weights = weights * (1 - np.eye(len(weights)))
    ranks = np.argsort(np.argsort(-weights.round(9), kind="stable"))
    return weights * (ranks < k)


def test_item_knn_scores_match_top_shrunk_cosines():
    cosines = keep_top_k(X.T @ X / (np.sqrt(np.outer(ITEM_DEGREES, ITEM_DEGREES)) + 5), 3)
    actual = fit_ranker("item-knn", neighbours=3, shrink=5).scores(QUERY)
    np.testing.assert_allclose(actual, X @ cosines.T, atol=1e-5)


def test_rp3beta_scores_match_two_step_random_walk():
    transitions = (
        (X.T / ITEM_DEGREES[:, None]) ** 0.6
        @ (X / USER_DEGREES[:, None]) ** 0.6
        / ITEM_DEGREES**0.4
    )
    actual = fit_ranker("rp3beta", neighbours=4, alpha=0.6, beta=0.4).scores(QUERY)
    np.testing.assert_allclose(actual, X @ keep_top_k(transitions, 4), rtol=1e-5)


def test_user_knn_scores_match_weighted_sum_over_other_users():
    neighbor_weights = keep_top_k(X @ X.T / np.sqrt(np.outer(USER_DEGREES, USER_DEGREES)), 150) ** 3
    actual = fit_ranker("user-knn", neighbours=150, power=3).scores(QUERY)
    np.testing.assert_allclose(actual, neighbor_weights @ X, rtol=1e-5)


def test_user_knn_subsampling_preserves_total_score(monkeypatch):
    exact = fit_ranker("user-knn", neighbours=150, power=1).scores(QUERY)
    monkeypatch.setattr(user_knn, "_MAX_USERS_PER_ITEM", 60)
    sampled = fit_ranker("user-knn", neighbours=150, power=1).scores(QUERY)
    assert not np.allclose(sampled, exact)
    assert sampled.sum() == pytest.approx(exact.sum(), rel=0.1)


def test_rp3beta_reasons_have_largest_weight():
    ranker = fit_ranker("rp3beta")
    weights = np.array([ranker.similarities(item) for item in range(14)])
    items = ranker.rank_top_k(QUERY, 9).items
    expected = (X[:, :, None] * weights).argmax(axis=1)
    expected = np.where(items < 0, -1, np.take_along_axis(expected, items, axis=1))
    np.testing.assert_array_equal(ranker.reasons(QUERY, items), expected)


@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize("allowed", [None, np.arange(14) % 3 > 0])
def test_sparse_rank_top_k_matches_dense_ranking(k, allowed):
    ranker, query = fit_ranker("item-knn", neighbours=2), replace(QUERY, allowed=allowed)
    np.testing.assert_array_equal(ranker.rank_top_k(query, k), Ranker.rank_top_k(ranker, query, k))
