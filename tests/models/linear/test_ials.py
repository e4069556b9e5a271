"""iALS against its objective, written out on dense matrices."""

import numpy as np
import pytest

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear import ials
from cofipoints.models.linear.ials import IALS, IALSParams

PARAMS = IALSParams(factors=5, reg=2, confidence=5, iterations=200)


def generate_data(has_weights):
    """Return pairs, their dense matrix and the confidence matrix. The last item has no user."""
    rng = np.random.default_rng(0)
    X = rng.random((90, 30)) < np.linspace(0.5, 0, 30)
    weights = rng.lognormal(size=X.sum()) if has_weights else None
    pairs, confidences = (
        Pairs.from_indices(*np.nonzero(X), X.shape, weights=weights),
        np.ones(X.shape),
    )
    confidences[X] += 4 * (pairs.weights if has_weights else 1)
    return pairs, X, confidences


def train_ials(pairs, iteration_count=PARAMS.iterations, threads=1, report_progress=lambda _: None):
    model = IALS(PARAMS, pairs, seed=0, threads=threads)
    model.advance(iteration_count, report_progress)
    return model.ranker()


@pytest.mark.parametrize("has_weights", [False, True])
def test_ials_converges_to_zero_gradient(has_weights):
    pairs, X, confidences = generate_data(has_weights)
    model = train_ials(pairs)
    U, V = model.users, model.items
    errors = confidences * (U @ V.T - X)
    assert np.abs(errors @ V + 2 * U).max() < 0.01 * np.abs(2 * U).max()
    assert np.abs(errors.T @ U + 2 * V).max() < 0.01 * np.abs(2 * V).max()


@pytest.mark.parametrize("has_weights", [False, True])
def test_ials_fold_in_matches_least_squares(has_weights):
    pairs, X, confidences = generate_data(has_weights)
    model = train_ials(pairs, iteration_count=3)
    V = model.items.astype(float)
    expected = [
        np.linalg.solve(V.T * c @ V + 2 * np.eye(5), V.T @ (c * x))
        for x, c in zip(X, confidences, strict=True)
    ]
    np.testing.assert_allclose(IALS.fold_in(PARAMS, model, pairs).users, expected, atol=1e-4)


def test_ials_blocks_are_thread_independent_and_report_progress(monkeypatch):
    pairs, reported_progress = generate_data(True)[0], []
    single_block = train_ials(pairs, iteration_count=3)
    monkeypatch.setattr(ials, "_BLOCK_COST", 30)
    serial, parallel = (
        train_ials(pairs, 3, report_progress=reported_progress.append),
        train_ials(pairs, 3, threads=3),
    )
    assert serial.users.tobytes() == parallel.users.tobytes()
    assert serial.items.tobytes() == parallel.items.tobytes()
    np.testing.assert_allclose(
        serial.users @ serial.items.T, single_block.users @ single_block.items.T, atol=1e-3
    )
    assert reported_progress == sorted(reported_progress) and reported_progress.count(0) > 6
