"""The blend's components against references, and its behavior beyond `check_method`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cofipoints
from cofipoints.data.pairs import Pairs
from cofipoints.models.blend.component import FitContext
from cofipoints.models.blend.components import COMPONENT_CLASSES
from cofipoints.models.blend.components.baskets import BasketStatistics
from cofipoints.models.blend.components.trends import TrendComponent
from cofipoints.models.blend.reranker import MlpReranker, RerankerDataset, fit_reranker
from cofipoints.models.blend.time_binning import TimeBinning
from cofipoints.models.linear import local_ridge
from cofipoints.models.linear.neighbors import subsample_rows

FAST_PARAMS = {"factors": 14, "iterations": 1000, "reg": 0.01}
EVENT_LISTS = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 30)), min_size=1, max_size=200
)


def make_timestamped_pairs(rows):
    users, items, times = np.transpose(rows)
    users, items = (np.unique(ids, return_inverse=True)[1] for ids in (users, items))
    return Pairs.from_indices(users, items, (users.max() + 1, items.max() + 1), times)


@cache
def fit_blend(threads=1):
    return cofipoints.fit(cofipoints.timed_log(), repeats=True, threads=threads, **FAST_PARAMS)


def test_fit_local_ridges_matches_weighted_ridge_regression(monkeypatch):
    monkeypatch.setattr(local_ridge, "_ITEMS_PER_BATCH", 7)
    rng = np.random.default_rng(0)
    X = (rng.random((200, 20)) < 0.3).astype(float)
    neighbors = np.array([rng.permutation(np.delete(np.arange(20), j))[:6] for j in range(20)])
    neighbors[3, 2:] = -1
    rankers = local_ridge.fit_local_ridges(
        Pairs.from_indices(*np.nonzero(X), X.shape), neighbors.astype(np.int32)
    )
    counts = np.maximum(X.sum(axis=1), 1) ** -0.3
    counts /= counts @ X.sum(axis=1) / X.sum()
    for ranker, penalty in zip(rankers, (36, 8), strict=True):
        actual = np.array([ranker.similarities(item) for item in range(20)])
        for item, regressors in enumerate(neighbors):
            regressors, expected = regressors[regressors >= 0], np.zeros(20)
            A = X[:, regressors].T * counts
            system = A @ X[:, regressors] + np.diag(penalty * X[:, regressors].sum(axis=0) ** 0.35)
            expected[regressors] = np.linalg.solve(system, A @ X[:, item])
            np.testing.assert_allclose(actual[:, item], expected, atol=1e-5)


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_reranker_gradients_match_finite_differences(is_multi_label):
    rng = np.random.default_rng(0)
    inputs, offsets = rng.normal(size=(5, 4, 9)), rng.normal(size=(5, 9))
    hits = (rng.random((5, 9)) < 0.3) | (np.arange(9) == 0)
    weights = [rng.normal(size=shape) for shape in [4, (3, 4), 3]]

    def compute_loss(weights):
        scores = MlpReranker(*weights)(inputs) + offsets
        totals = np.exp(scores).sum(axis=1, keepdims=True)
        if is_multi_label:
            totals = np.exp(scores) + np.where(hits, 0, np.exp(scores)).sum(axis=1, keepdims=True)
        log_probabilities = scores - np.log(totals)
        return np.mean(-(log_probabilities * hits).sum(axis=1) / np.sqrt(hits.sum(axis=1)))

    for index, gradient in enumerate(
        MlpReranker(*weights).compute_gradients(inputs, hits, offsets, is_multi_label)
    ):
        perturbation = 1e-6 * rng.normal(size=gradient.shape)
        perturbed = [
            array + perturbation if n == index else array for n, array in enumerate(weights)
        ]
        assert (gradient * perturbation).sum() == pytest.approx(
            compute_loss(perturbed) - compute_loss(weights), rel=1e-3
        )


def test_fit_reranker_learns_nonlinear_target_from_unscaled_features():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 3, 10)).astype(np.float32)
    best = np.abs(inputs[:, 1]).argmax(axis=1)
    inputs[:, 0], inputs[:, 1], inputs[:, 2] = 0, 50 * inputs[:, 1] + 300, 1
    dataset = RerankerDataset(list(inputs), np.eye(10, dtype=bool)[best], np.ones((2000, 10), bool))
    rerankers = [fit_reranker(dataset, np.arange(1500), rng, lambda _: None) for _ in range(2)]
    ensemble = MlpReranker.average_ensemble(rerankers)
    np.testing.assert_allclose(
        ensemble(inputs), np.mean([reranker(inputs) for reranker in rerankers], 0), atol=1e-3
    )
    assert np.mean(ensemble(inputs[1500:]).argmax(axis=1) == best[1500:]) > 0.9


@given(EVENT_LISTS)
def test_basket_statistics_match_pandas(rows):
    pairs = make_timestamped_pairs(rows)
    events = pd.DataFrame(
        {
            "user": pairs.event_users,
            "time": pairs.event_times,
            "item": np.repeat(pairs.items, pairs.counts),
        }
    )
    events["later"] = events.groupby("user")["time"].rank("dense", ascending=False) - 1
    expected = events.groupby(["user", "item"])["later"].agg(["nunique", "min", "max"])
    statistics = BasketStatistics(pairs)
    actual = statistics.purchase_counts, statistics.since_last, statistics.since_first
    np.testing.assert_array_equal(np.transpose(actual), expected)
    assert list(statistics.basket_counts) == list(events.groupby("user")["time"].nunique())


def test_trend_is_decayed_count_of_pairs_until_its_bin():
    pairs = make_timestamped_pairs(
        [(0, 0, 100), (0, 0, 99), (1, 0, 85), (0, 1, 75), (1, 1, 75), (2, 1, 55)]
    )
    context = FitContext(pairs, None, True, TimeBinning(10, 0.0), seed=0, thread_count=1)
    trends = TrendComponent.fit(context, lambda _: None).trends[0]
    for time_bin, counts in {0: [1 + 1 / 2, 2 / 4 + 1 / 16], 2: [0, 2 + 1 / 4]}.items():
        expected = np.log((np.array(counts) + 0.3) / (np.mean(counts) + 0.3))
        np.testing.assert_allclose(trends[time_bin], expected, atol=1e-6)


@pytest.mark.slow
def test_blend_predicts_next_item_only_with_timestamps():
    """Each user traverses a cycle of items; only the timestamps give the direction."""
    starts = np.random.default_rng(0).integers(60, size=400)
    rows = [(user, (start + n) % 60, n) for user, start in enumerate(starts) for n in range(6)]
    events = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    hit_rates = [
        np.mean(cofipoints.fit(data, **FAST_PARAMS).recommend(k=1)["item"] == (starts + 6) % 60)
        for data in (events, events[["user", "item"]])
    ]
    assert hit_rates[0] > 0.95 and hit_rates[1] < 0.7


@pytest.mark.slow
def test_blend_is_bit_identical_for_any_thread_count():
    serial, parallel = (fit_blend(threads).recommender.ranker.to_arrays() for threads in (1, 3))
    assert {name: array.tobytes() for name, array in serial.items()} == {
        name: array.tobytes() for name, array in parallel.items()
    }


def test_blend_holdout_ndcg_exceeds_every_baseline():
    model = fit_blend()
    ndcg, baselines = model.holdout_ndcg, ["poprank", "recent-popular", "own-frequent"]
    assert ndcg["cofi-blend"] > max(2 * ndcg["poprank"], *(ndcg[name] for name in baselines))
    assert "reg=0.01 " in model.notes[0] and {"local-ridge", "user-knn"} <= ndcg.keys()
    assert all(f"{ndcg[name]:.4f} for {name}" in model.notes[-1] for name in baselines)
    assert "after the end of the data" in model.notes[-1]


def test_components_declare_every_feature_key_once():
    declared = [key for component in COMPONENT_CLASSES for key in component.feature_keys]
    model = cofipoints.fit(
        cofipoints.timed_log(100, 60), repeats=True, horizon="next", **FAST_PARAMS
    )
    assert sorted(model.ranker.config.signals[1:]) == sorted(declared)


def test_explain_leaves_because_empty_for_unrelated_trending_item():
    """Users buy within one of two categories. Only the second buys the new item 99."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 10 * (user % 2) + item, rng.integers(900))
        for user in range(200)
        for item in rng.permutation(10)[:6]
    ]
    rows += [(user, 99, 1000) for user in range(1, 200, 2)]
    model = cofipoints.fit(pd.DataFrame(rows, columns=["user", "item", "timestamp"]), **FAST_PARAMS)
    because = model.recommend(0, k=21, explain=True).set_index("item")["because"]
    assert pd.isna(because[99]) and because[because.index < 10].between(0, 9).all()


def test_blend_item_filter_preserves_ranking_order():
    model, users = fit_blend(), [1, 2, 3]
    assert model.recommender.ranker.config.candidates < len(model.seen.items)
    unfiltered, allowed_items = model.recommend(users, k=1000), model.seen.items[::9]
    assert len(unfiltered) == 3 * len(model.seen.items)
    filtered = model.recommend(users, k=1000, only=allowed_items)
    assert list(filtered["item"]) == list(
        unfiltered["item"][unfiltered["item"].isin(allowed_items)]
    )


def test_blend_falls_back_to_retrieval_score_on_tiny_data():
    model = cofipoints.fit(pd.DataFrame({"user": [1, 1, 2, 3], "item": [7, 8, 7, 9]}))
    assert "retrieval score" in model.notes[-1]
    assert list(model.recommend(2)["item"]) == [8, 9]


def test_subsample_rows_shortens_only_long_rows():
    items = np.concatenate([np.arange(5000), np.arange(90)])
    sample, sampling_rates = subsample_rows(
        Pairs.from_sorted(np.array([5000, 90]), items, 5000), max_length=100
    )
    assert 70 < sample.user_degrees[0] < 130 and sample.user_degrees[1] == 90
    assert sampling_rates == pytest.approx([0.02, 1])
