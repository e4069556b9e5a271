"""Tests of the SGD models beyond `check_method`: threads, seeds, averaging and fold-in."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize

import cofipoints
from cofipoints.data.pairs import Pairs
from cofipoints.errors import DivergedError
from cofipoints.kernels.aligned_matrix import get_array_view
from cofipoints.models import base
from cofipoints.models.registry import find_method
from cofipoints.models.sgd.shared.fold_in import FoldInLoss, fit_user_factors
from cofipoints.ranking.factors import Factors


@pytest.fixture(scope="module")
def pairs(clustered_interactions):
    return cofipoints.read(clustered_interactions[0]).pairs


def train_model(name, pairs, seed=0, **options):
    method = find_method(name)
    model = method(method.Params(**options), pairs, seed)
    model.advance(method.get_iteration_count(model.params), lambda _: None)
    return model


@pytest.mark.parametrize("name", ["bpr", "svdpp", "cofi-points-ui"])
def test_multithreaded_fit_recovers_clusters(name, clustered_interactions, monkeypatch):
    monkeypatch.setattr("cofipoints.models.sgd.shared.base._MIN_ROWS_PER_THREAD", 1)
    recommendations = cofipoints.fit(
        clustered_interactions[0], name, threads=2, iterations=5000
    ).recommend(k=5)
    assert (recommendations["user"] % 4 == recommendations["item"] % 4).mean() > 0.95


@pytest.mark.parametrize("name", ["bpr", "svdpp", "cofi-points-ui", "neumf"])
def test_training_depends_on_seed_but_not_on_chunk_size(name, pairs, monkeypatch):
    iteration_params = {"epochs": 3} if name == "neumf" else {"iterations": 120}
    expected = train_model(name, pairs, **iteration_params).ranker().users
    monkeypatch.setattr(base, "_SECONDS_PER_CHUNK", 1e-5)
    assert np.array_equal(train_model(name, pairs, **iteration_params).ranker().users, expected)
    assert not np.array_equal(
        train_model(name, pairs, seed=1, **iteration_params).ranker().users, expected
    )


def test_fit_raises_diverged_error_for_excessive_learning_rate(clustered_interactions):
    with pytest.raises(DivergedError, match="learning_rate"):
        cofipoints.fit(clustered_interactions[0], "mf", learning_rate=5, iterations=100)


def test_training_flushes_denormals_under_strong_regularization(pairs):
    magnitudes = np.abs(train_model("logistic-mf", pairs, reg=1, iterations=20_000).ranker().users)
    assert np.median(magnitudes) < 1e-30
    assert not ((magnitudes > 0) & (magnitudes < np.finfo(np.float32).tiny)).any()
    assert np.float32(1e-38) / np.float32(10) > 0  # the thread's denormal mode is restored


def test_cofi_points_ui_ranker_is_weighted_mean_of_snapshots(pairs):
    model, snapshots = train_model("cofi-points-ui", pairs, iterations=50), []
    for until in (50, 100, 150):
        model.advance(until, lambda _: None)
        snapshots.append([get_array_view(matrix)[:, :62].copy() for matrix in model.matrices[:2]])
    U, V = (
        np.average(matrix_snapshots, 0, [2, 6, 12])
        for matrix_snapshots in zip(*snapshots, strict=True)
    )
    np.testing.assert_allclose(model.ranker().items, V, atol=1e-6)
    np.testing.assert_allclose(model.ranker().users, U + 0.3 * pairs.matrix @ V / 8, atol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        FoldInLoss(0.02, 0.05, set_size=3, pairwise=False, rho=0.8),
        FoldInLoss(0.02, 0.05, pairwise=False, rho=0.6, logistic=False),
        FoldInLoss(0.02, 0.0, set_size=2),
        FoldInLoss(0.02, 0.0, logistic=False),
    ],
)
def test_fit_user_factors_minimizes_total_loss(loss):
    rng = np.random.default_rng(0)
    V, biases = rng.normal(0, 0.3, (40, 20)), rng.normal(0, 0.3, 40)
    history_items, fixed_factors = np.arange(3, 40, 6), rng.normal(0, 0.1, 20)
    history = Pairs.from_indices(
        history_items * 0, history_items, (1, 40), weights=None if loss.pairwise else history_items
    )
    sets = np.array(list(combinations(range(len(history_items)), loss.set_size)))

    def compute_sample_loss(score, target):
        if loss.logistic:
            return np.logaddexp(0, -score if target else score)
        return (score - target) ** 2 / 2

    def compute_total_loss(row):
        scores = V @ (fixed_factors + row[:-1]) + biases + row[-1]
        positive_scores, negative_scores = (
            scores[history_items[sets]].mean(1),
            np.delete(scores, history_items),
        )
        if loss.pairwise:
            data_loss = compute_sample_loss(positive_scores[:, None] - negative_scores, 1).mean()
        else:
            data_loss = (1 - loss.rho) * np.mean(
                history.weights[sets].mean(1) * compute_sample_loss(positive_scores, 1)
            )
            data_loss += loss.rho * compute_sample_loss(negative_scores, 0).mean()
        return 1.5 * data_loss + (loss.alpha * row[:-1] @ row[:-1] + loss.beta * row[-1] ** 2) / 2

    optimum = minimize(compute_total_loss, np.zeros(21))
    model = Factors(np.zeros((1, 20)), V, np.zeros(1), biases)
    weights = {} if loss.pairwise else {"weights": history.weights}
    fitted = fit_user_factors(
        model, history, loss, fixed_factors=fixed_factors, user_weights=1.5, **weights
    )
    actual_loss = compute_total_loss(np.r_[fitted.users[0] - fixed_factors, fitted.user_biases])
    assert actual_loss - optimum.fun < 0.02 * (compute_total_loss(np.zeros(21)) - optimum.fun)


@pytest.mark.parametrize("name", ["bpr", "svdpp", "fism-auc", "cofi-points-ui", "ials"])
def test_fold_in_is_independent_of_batch_and_thread(name, pairs):
    model = train_model(name, pairs, iterations=60)
    ranker, users = model.ranker(), np.arange(40)

    def fold_in_users(users):
        fitted = model.fold_in(model.params, ranker, pairs.select_rows(users))
        assert fitted.items is ranker.items
        return fitted.users

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            np.vstack(list(pool.map(fold_in_users, users[:, None]))), fold_in_users(users)
        )


def test_fit_user_factors_converges_for_nearly_full_history():
    V = np.random.default_rng(0).normal(0, 0.3, (10_000, 20))
    model, history_items = (
        Factors(np.zeros((1, 20)), V, np.zeros(1), np.zeros(len(V))),
        np.arange(9990),
    )
    loss = FoldInLoss(0.01, 0.01, pairwise=False, rho=0.8, logistic=False)
    fitted = fit_user_factors(
        model, Pairs.from_indices(history_items * 0, history_items, (1, len(V))), loss
    )
    scores = V @ fitted.users[0] + fitted.user_biases
    assert -1 < scores[9990:].mean() < scores[history_items].mean() < 1


def test_fism_fold_in_reproduces_training_user_vectors(pairs):
    model = train_model("fism-auc", pairs, iterations=300)
    ranker = model.ranker()
    np.testing.assert_allclose(model.fold_in(model.params, ranker, pairs).users, ranker.users)


@pytest.mark.parametrize("name", ["svdpp", "fism-auc"])
def test_fold_in_supports_model_without_history_rows(name, pairs):
    model = train_model(name, pairs, iterations=5000)
    ranker = model.ranker()
    factors_only = Factors(ranker.users, ranker.items, ranker.user_biases, ranker.item_biases)
    rows = model.fold_in(model.params, factors_only, pairs.select_rows(np.arange(20))).users
    assert (
        np.corrcoef((rows @ ranker.items.T).ravel(), (ranker.users[:20] @ ranker.items.T).ravel())[
            0, 1
        ]
        > 0.8
    )


def test_fit_uses_one_thread_on_small_data(clustered_interactions):
    one_thread, two_threads = (
        cofipoints.fit(clustered_interactions[0], "bpr", threads=thread_count, iterations=500)
        for thread_count in (1, 2)
    )
    assert np.array_equal(one_thread.ranker.items, two_threads.ranker.items)
