"""The rankers' top-k results, explanations and embeddings against NumPy references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.dense_reference import to_dense

from cofipoints import Factors, Pairs, Query
from cofipoints.ranking.dense_item_weights import DenseItemWeights
from cofipoints.ranking.recommender import Recommender


def draw_pairs(rng, users, items, weighted=False):
    rows, columns = np.nonzero(rng.random((users, items)) < 0.2)
    weights = rng.integers(1, 9, len(rows)) if weighted else None
    return Pairs.from_indices(rows, columns, (users, items), weights=weights)


@given(
    st.integers(0, 99),
    st.integers(1, 300),
    st.integers(1, 12) | st.integers(1, 400),
    st.sampled_from([0, 0.05, 0.5, 1]),
    st.booleans(),
)
def test_rank_top_k_returns_best_eligible_items_in_order(
    seed, items, k, allowed_fraction, is_factors
):
    rng = np.random.default_rng(seed)
    pairs, allowed = draw_pairs(rng, 5, items), rng.random(items) < allowed_fraction
    U, V, b = (rng.integers(-2, 3, shape) for shape in [(5, 3), (items, 3), items])
    W = rng.integers(-2, 3, (items, items))
    ranker = Factors(U, V, np.zeros(5), b) if is_factors else DenseItemWeights(W)
    scores = U @ V.T + b if is_factors else to_dense(pairs) @ W
    top_k = ranker.rank_top_k(Query(np.arange(5), pairs, pairs, allowed), k)
    for user, actual in enumerate(top_k.items):
        candidates = [i for i in np.flatnonzero(allowed) if i not in pairs.get_row(user)]
        expected = sorted(candidates, key=lambda item: -scores[user, item])[:k]
        assert actual.tolist() == expected + [-1] * (k - len(expected))
        assert top_k.scores[user, : len(expected)].tolist() == scores[user, expected].tolist()


@pytest.mark.parametrize("allowed_fraction", [1, 0.5, 0.1])
def test_factors_tile_pruning_preserves_top_k(allowed_fraction):
    rng = np.random.default_rng(0)
    U, V = rng.normal(size=(200, 20)), rng.normal(size=(5000, 20))
    V *= rng.lognormal(size=(5000, 1))
    user_biases, item_biases = rng.normal(size=200), rng.normal(size=5000)
    no_pairs, allowed = Pairs.create_empty((200, 5000)), rng.random(5000) < allowed_fraction
    scores = (U @ V.T + user_biases[:, None] + item_biases)[:, allowed]
    query = Query(np.arange(200), no_pairs, no_pairs, allowed)
    top_k = Factors(U, V, user_biases, item_biases).rank_top_k(query, 10)
    np.testing.assert_allclose(top_k.scores, -np.sort(-scores)[:, :10], rtol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_dense_item_weights_scores_and_reasons_match_numpy(weighted):
    rng = np.random.default_rng(0)
    pairs, W = draw_pairs(rng, 9, 1100, weighted), rng.normal(size=(1100, 1100))
    ranker, query, X = DenseItemWeights(W), Query.from_training(pairs), to_dense(pairs)
    assert ranker.scores(query) == pytest.approx(X @ W, abs=1e-3)
    items = ranker.rank_top_k(query, 4).items
    terms = X[:, :, None] * W[:, items].transpose(1, 0, 2)
    assert (ranker.reasons(query, items) == terms.argmax(axis=1)).all()


@pytest.mark.parametrize("items", [50, 200])
def test_dense_item_weights_vectors_approach_truncated_svd(items):
    rng = np.random.default_rng(0)
    pairs, W = draw_pairs(rng, 300, items, True), rng.normal(size=(items, items))
    vectors, scores = DenseItemWeights(W).vectors(pairs), to_dense(pairs) @ W
    min_error = np.linalg.norm(np.linalg.svd(scores).S[128:])
    assert np.linalg.norm(vectors.users @ vectors.items.T - scores) < 1.1 * min_error + 0.01
    assert vectors.is_exact == (items == 50)


def test_factors_item_ranker_orders_by_cosine():
    V = np.random.default_rng(0).normal(size=(150, 8))
    ranker = Factors(np.ones((1, 8)), V, np.zeros(1), np.arange(150))
    cosines = V @ V.T / np.outer(*[np.linalg.norm(V, axis=1)] * 2)
    top_k = ranker.make_item_ranker().rank_top_k(Query.from_items(np.arange(150), 150, None), 3)
    assert (top_k.items == np.argsort(-cosines)[:, 1:4]).all()


def test_rank_and_explain_is_independent_of_thread_count():
    rng = np.random.default_rng(0)
    pairs, ranker = draw_pairs(rng, 1500, 70), DenseItemWeights(rng.normal(size=(70, 70)))
    users = np.where(rng.random(1500) < 0.5, np.arange(1500), -1)
    model = Recommender(ranker, lambda _: ranker, pairs.item_degrees)
    (serial, serial_reasons), (parallel, parallel_reasons) = (
        model.rank_and_explain(Query(users, pairs, pairs), 5, threads) for threads in (1, 4)
    )
    assert (serial.items == parallel.items).all() and (serial.scores == parallel.scores).all()
    assert (serial_reasons == parallel_reasons).all()
    assert (serial.items == ranker.rank_top_k(Query.from_training(pairs), 5).items).all()
