"""Mult-VAE against a dense float64 reference implementation."""

from copy import deepcopy

import numpy as np
import pytest
from support.dense_reference import compute_all_scores, create_model, make_random_pairs, to_dense

from cofipoints.ranking.query import Query

torch = pytest.importorskip("torch")
SMALL_PARAMS = {"factors": 3, "hidden": 6, "learning_rate": 0.05, "batch_size": 4}


def train_two_epochs(weighted, **params):
    """Return the pairs, the model, and its weights in float64."""
    pairs = make_random_pairs(12, 9, density=0.3, weighted=weighted)
    model = create_model("mult-vae", pairs, **SMALL_PARAMS, **params)
    model.advance(2, lambda _: None)
    weights = model.trainer.weights.items()
    return (
        pairs,
        model,
        {name: tensor.detach().double().requires_grad_() for name, tensor in weights},
    )


def normalize_rows(X):
    return torch.tensor(X / np.linalg.norm(X, axis=1, keepdims=True))


def encode_inputs(W, inputs):
    hidden = torch.tanh(inputs @ W["encoder"] + W["encoder_biases"])
    deviation = torch.exp(hidden @ W["log_variance"] + W["log_variance_biases"]).sqrt()
    return torch.distributions.Normal(hidden @ W["mean"] + W["mean_biases"], deviation)


def decode_factors(W, z):
    return torch.tanh(z @ W["decoder"] + W["decoder_biases"]) @ W["output"].T + W["output_biases"]


@pytest.mark.parametrize(("weighted", "warm_up", "beta"), [(False, 0, 0.6), (True, 8, 0.15)])
def test_mult_vae_loss_and_gradients_match_reference(weighted, warm_up, beta):
    pairs, model, W = train_two_epochs(weighted, beta=0.6, warm_up=warm_up, dropout=0.3)
    batch, cloned_rng = np.array([0, 3, 4, 10]), deepcopy(model.trainer.rng)
    loss = model.trainer.compute_loss(batch)
    loss.backward()

    X, dropout_mask = to_dense(pairs)[batch], np.zeros((4, 9))
    dropout_mask[X > 0] = cloned_rng.random(np.count_nonzero(X)) >= 0.3
    q = encode_inputs(W, normalize_rows(X) * torch.tensor(dropout_mask) / 0.7)
    z = q.mean + q.stddev * torch.tensor(cloned_rng.standard_normal((4, 3), np.float32))
    likelihood = (torch.tensor(X) * decode_factors(W, z).softmax(1).log()).sum(1)
    divergence = torch.distributions.kl_divergence(q, torch.distributions.Normal(0, 1)).sum(1)
    expected = (beta * divergence - likelihood).mean()
    expected.backward()

    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    for name, weights in model.trainer.weights.items():
        np.testing.assert_allclose(weights.grad, W[name].grad, atol=1e-5, err_msg=name)


def test_mult_vae_scores_and_vectors_decode_posterior_mean():
    pairs, model, W = train_two_epochs(weighted=True)
    expected = decode_factors(W, encode_inputs(W, normalize_rows(to_dense(pairs))).mean).detach()
    np.testing.assert_allclose(compute_all_scores(model.ranker(), pairs), expected, atol=1e-5)
    vectors = model.ranker().vectors(pairs)
    np.testing.assert_allclose(vectors.users @ vectors.items.T, expected, atol=1e-5)


def test_mult_vae_reasons_maximize_gradient_times_input():
    pairs, model, W = train_two_epochs(weighted=True)
    ranker, query = model.ranker(), Query.from_training(pairs)
    recommended_items = ranker.rank_top_k(query, 9).items
    for inputs, items, reasons in zip(
        normalize_rows(to_dense(pairs)),
        recommended_items,
        ranker.reasons(query, recommended_items),
        strict=True,
    ):
        gradients = torch.func.jacrev(lambda row: decode_factors(W, encode_inputs(W, row).mean))(
            inputs
        )
        contributions = (gradients * inputs).detach().numpy()[items]
        expected = np.where(
            (items >= 0) & (contributions.max(axis=1) > 0), contributions.argmax(axis=1), -1
        )
        np.testing.assert_array_equal(reasons, expected)
