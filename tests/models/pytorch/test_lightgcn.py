"""LightGCN against a dense float64 reference implementation."""

import numpy as np
import pytest
from support.dense_reference import compute_all_scores, create_model, make_random_pairs, to_dense

from cofipoints.data.pairs import Pairs

torch = pytest.importorskip("torch")


def build_adjacency(X):
    users, items = X.shape
    A = np.block([[np.zeros((users, users)), X], [X.T, np.zeros((items, items))]])
    return A / np.sqrt(np.outer(A.sum(0), A.sum(0)))


def build_propagation_matrix(X, layers):
    A = build_adjacency(X)
    return np.mean([np.linalg.matrix_power(A, n) for n in range(layers + 1)], axis=0)


@pytest.mark.parametrize(("layers", "weighted"), [(1, False), (3, False), (2, True)])
def test_lightgcn_loss_gradient_and_scores_match_reference(layers, weighted):
    pairs = make_random_pairs(12, 9, weighted=weighted)
    X, model = to_dense(pairs), create_model("lightgcn", pairs, factors=5, layers=layers, reg=0.1)
    model.advance(2, lambda _: None)
    trainer, batch = model.trainer, np.arange(0, len(pairs), 2)
    negatives = np.arange(len(batch)) % 9
    trainer._sample_negatives = lambda users: negatives
    loss = trainer.compute_loss(batch)
    loss.backward()

    E = trainer.weights["embeddings"].detach().double().requires_grad_()
    F, expected = torch.tensor(build_propagation_matrix(X, layers)) @ E, 0
    for u, i, j in zip(pairs.users[batch].tolist(), pairs.items[batch], negatives, strict=True):
        expected -= X[u, i] * torch.sigmoid(F[u] @ F[12 + i] - F[u] @ F[12 + j]).log() / len(batch)
        expected += 0.1 / 2 * (E[[u, 12 + int(i), 12 + int(j)]] ** 2).sum() / len(batch)
    expected.backward()

    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(trainer.weights["embeddings"].grad, E.grad, atol=1e-6)
    scores = (F[:12] @ F[12:].T).detach()
    np.testing.assert_allclose(compute_all_scores(model.ranker(), pairs), scores, atol=1e-6)


def test_lightgcn_fold_in_equals_trained_factors_minus_user_embedding():
    pairs = make_random_pairs(12, 9, weighted=True)
    model = create_model("lightgcn", pairs, factors=5, layers=3)
    ranker, embeddings = model.ranker(), model.trainer.weights["embeddings"].detach().numpy()
    folded = model.fold_in(model.params, ranker, pairs)
    np.testing.assert_allclose(folded.users, ranker.users - embeddings[:12] / 4, atol=1e-6)


def test_sample_negatives_is_uniform_over_unobserved_items():
    pairs = Pairs.from_indices(np.array([0, 0, 1]), np.array([1, 3, 0]), (2, 5))
    negatives = create_model("lightgcn", pairs).trainer._sample_negatives(np.zeros(6000, int))
    np.testing.assert_allclose(np.bincount(negatives), [2000, 0, 2000, 0, 2000], rtol=0.08)
