"""Tests of each training kernel against the finite-difference gradient of its objective."""

import numpy as np
import pytest
from support.sgd_reference import (
    UPDATE_GENERATORS,
    apply_reference_block,
    get_matrices,
    iterate_history_updates,
)

from cofipoints.data.pairs import Pairs
from cofipoints.models.ncf.lazy_adam import apply_all_pending_steps
from cofipoints.models.ncf.network import EMBEDDING_SIZE, build_layers
from cofipoints.models.registry import find_method
from cofipoints.ranking.query import Query

pytestmark = pytest.mark.slow

CASES = [(name, {}) for name in UPDATE_GENERATORS] + [
    ("cofi-points-i", {"separately": False}),
    ("cofi-points-u", {"separately": False, "fusion": 0.3}),
    ("cofi-points-i", {"factors": 33, "set_size": 2, "unobserved_size": 4}),
    ("cofi-points-u", {"factors": 70}),  # short stages
    ("gbpr", {"factors": 150}),  # short stages and column blocks, on any CPU
    ("fism-auc", {"exponent": 0.75}),
]


@pytest.fixture(scope="module")
def pairs():
    """Return pairs that include users with one, two and all items, and items with one user."""
    rng = np.random.default_rng(1)
    mask = rng.random((300, 40)) < np.linspace(0.2, 0, 40)
    mask[:, 0], mask[0], mask[1, :-2] = True, True, True
    return Pairs.from_indices(*np.nonzero(mask), mask.shape)


def compute_max_relative_error(name, options, pairs, learning_rate):
    """Return the largest error of the kernel's updates, relative to the reference updates."""
    method, rng = find_method(name), np.random.default_rng(2)
    regularization = {"alpha_u": 0.1, "alpha_v": 0.2, "beta_u": 0.3, "beta_v": 0.4}
    fractions = {key: 0.5 for key in ("rho", "mix") if key in method.Params.model_fields}
    params = method.Params(
        **{"factors": 6, "learning_rate": learning_rate} | regularization | fractions | options
    )
    model = method(params, pairs, seed=3)
    matrices = get_matrices(model)
    for key, matrix in matrices.items():
        if (name, key) != ("fism-auc", "U"):
            matrix[:, : params.factors] = rng.normal(0, 0.4, (len(matrix), params.factors))
    before = {key: matrix.astype(float) for key, matrix in matrices.items()}
    expected = {key: matrix.copy() for key, matrix in before.items()}
    for block in range(1 if UPDATE_GENERATORS[name] is iterate_history_updates else 4):
        model.run_blocks(block, block + 1, 0)
        apply_reference_block(name, model, block, expected)
    relative_errors = [
        np.linalg.norm((matrices[key] - expected[key])[:, columns])
        / (np.linalg.norm((expected[key] - before[key])[:, columns]) + 1e-12)
        for key in matrices
        for columns in (slice(0, -2), slice(-2, None))
    ]
    return max(relative_errors)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_sgd_updates_match_reference_at_small_learning_rate(name, options, pairs):
    assert compute_max_relative_error(name, options, pairs, learning_rate=1e-4) < 0.005


def test_cofi_points_ui_multiplies_positive_steps_by_pair_weights(pairs):
    raw_weights = np.random.default_rng(0).lognormal(size=len(pairs))
    weighted = Pairs.from_indices(pairs.users, pairs.items, pairs.shape, weights=raw_weights)
    assert compute_max_relative_error("cofi-points-ui", {}, weighted, learning_rate=1e-4) < 0.005


@pytest.mark.parametrize("name", UPDATE_GENERATORS)
def test_staged_updates_approximate_sequential_updates(name, pairs):
    # The 32 steps of a user batch share one stale user vector, so their error is larger.
    tolerance = 0.2 if UPDATE_GENERATORS[name] is iterate_history_updates else 0.05
    assert compute_max_relative_error(name, {}, pairs, learning_rate=0.01) < tolerance


def compute_reference_logits(users, items, dense):
    """Return the logits. `items` holds one array of embeddings for NeuMF, and two for NeuPR."""
    signed = [sign * rows for sign, rows in zip((1, -1), items, strict=False)]
    activations = np.hstack([rows[:, :EMBEDDING_SIZE] for rows in (users, *signed)])
    *hidden, last = (
        layer.get_weight_matrix(dense)
        for layer in build_layers(len(items), users.shape[1] - EMBEDDING_SIZE)
    )
    for weights in hidden:
        activations = activations @ weights[:, :-1].T + weights[:, -1]
        activations = np.maximum(activations, 0) if len(items) == 1 else np.tanh(activations)
    activations = np.hstack(
        [activations, *(users[:, EMBEDDING_SIZE:] * rows[:, EMBEDDING_SIZE:] for rows in signed)]
    )
    return activations @ last[0, :-1] + last[0, -1]


def create_random_network(name, pairs, **options):
    method, rng = find_method(name), np.random.default_rng(4)
    model = method(method.Params(factors=11, **options), pairs, seed=5)
    dense, embeddings, _ = model.weights
    embeddings[:, 0] = rng.normal(0, 0.5, embeddings[:, 0].shape)
    dense[0] += rng.normal(0, 0.05, dense[0].shape)
    return model


@pytest.mark.parametrize(
    ("name", "options"),
    [("neumf", {}), ("neupr", {}), ("neumf", {"batch_size": 128, "dense_adam": True})],
)
def test_ncf_batch_applies_adam_update_of_loss_gradient(name, options, pairs):
    model, rng = create_random_network(name, pairs, **options), np.random.default_rng(6)

    def compute_loss(embeddings, dense):
        rows, labels = model.batch.rows, model.batch.labels
        x = compute_reference_logits(
            embeddings[rows[:, 0]], embeddings[rows.T[1 : 1 + model.item_slot_count]], dense
        )
        return np.mean((labels >= 0) * np.logaddexp(0, np.where(labels == 1, -x, x)))

    def get_states_after(steps):
        dense, embeddings, step_counts = (array.copy() for array in model.weights)
        apply_all_pending_steps(model.adam, embeddings, step_counts, steps)
        return [embeddings.swapaxes(0, 1), dense]

    for step in (1, 2, 3):
        before = [state.astype(float) for state in get_states_after(step - 1)]
        model.run_blocks(step - 1, step, 0)
        states = get_states_after(step)
        in_batch = np.isin(
            np.arange(sum(pairs.shape)), model.batch.rows[:, : 1 + model.item_slot_count]
        )
        for state_index, is_updated in enumerate(
            [in_batch[:, None] | model.params.dense_adam, True]
        ):
            values, _, first_moment, second_moment = before[state_index]
            after = states[state_index]
            gradient = (after[2] - 0.9 * first_moment) / 0.1 * is_updated
            for _ in range(4):
                perturbation = 1e-7 * rng.normal(size=values.shape)
                forward_loss, backward_loss = (
                    compute_loss(
                        *(
                            state[0] + sign * perturbation if n == state_index else state[0]
                            for n, state in enumerate(before)
                        )
                    )
                    for sign in (1, -1)
                )
                assert (gradient * perturbation).sum() == pytest.approx(
                    (forward_loss - backward_loss) / 2, rel=2e-3, abs=1e-13
                )
            rate = model.params.learning_rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            expected_update = (
                rate * after[2] / (np.sqrt(0.999 * second_moment + 0.001 * gradient**2) + 1e-8)
            )
            np.testing.assert_allclose(after[0], values - expected_update * is_updated, atol=2e-6)


@pytest.mark.parametrize("name", ["neumf", "neupr"])
def test_ncf_batch_labels_match_training_pairs(name, pairs):
    model = create_random_network(name, pairs)
    model.run_blocks(0, 1, 0)
    users, first, second = (model.batch.rows.astype(int) - [0, 300, 300]).T
    labels, observed_mask = model.batch.labels, pairs.matrix.toarray()
    assert ((labels == -1) == (users == 0)).all()
    assert (observed_mask[users, first] == labels)[labels >= 0].all()
    assert (observed_mask[users, second] == 1 - labels)[labels >= 0].all()
    assert np.mean(labels == 1) == pytest.approx(1 / (1 + model.negatives), abs=0.03)


def test_neumf_scores_match_reference_logits(pairs):
    ranker = create_random_network("neumf", pairs).ranker()
    expected = compute_reference_logits(ranker.users[[7] * 40], [ranker.items], ranker.dense)
    np.testing.assert_allclose(ranker.scores(Query.from_training(pairs))[7], expected, atol=1e-4)


def test_neumf_vectors_reproduce_gmf_branch(pairs):
    ranker = create_random_network("neumf", pairs).ranker()
    users, items, is_exact = ranker.vectors(pairs)
    full_rows, mlp_rows = ranker.users[[7] * 40], ranker.users[[7] * 40]
    mlp_rows[:, EMBEDDING_SIZE:] = 0
    logits = [
        compute_reference_logits(rows, [ranker.items], ranker.dense)
        for rows in (full_rows, mlp_rows)
    ]
    np.testing.assert_allclose(items @ users[7], logits[0] - logits[1], atol=1e-4)
    assert not is_exact


def test_neupr_top_k_matches_k_linear_scans():
    mask = np.random.default_rng(7).random((6, 150)) < 0.3
    mask[5] = np.arange(150) > 2
    train = Pairs.from_indices(*np.nonzero(mask), mask.shape)
    ranker = create_random_network("neupr", train).ranker()
    for user, actual in enumerate(ranker.rank_top_k(Query.from_training(train), 5).items):

        def compute_logit(i, j):
            return compute_reference_logits(
                ranker.users[[user]], ranker.items[[[i], [j]]], ranker.dense
            )

        remaining, expected = (
            [i for i in np.argsort(mask.sum(0), kind="stable") if not mask[user, i]],
            [],
        )
        while remaining and len(expected) < 5:
            best_item = remaining[0]
            for item in remaining[1:]:
                best_item = (
                    item
                    if compute_logit(item, best_item) > compute_logit(best_item, item)
                    else best_item
                )
            expected.append(remaining.pop(remaining.index(best_item)))
        assert list(actual[actual >= 0]) == expected
