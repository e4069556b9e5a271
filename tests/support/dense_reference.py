"""Small random data and dense matrices, for tests that compare a method with its equations."""

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.models.registry import find_method
from cofipoints.ranking.query import Query


def make_random_pairs(users, items, density=0.2, weighted=False, seed=0):
    """Return pairs in which popularity varies, and every user and item has at least one."""
    rng = np.random.default_rng(seed)
    is_observed = rng.random((users, items)) < density * np.linspace(0.3, 1.7, items)
    is_observed[np.arange(users), np.arange(users) % items] = True
    is_observed[np.arange(items) % users, np.arange(items)] = True
    weights = rng.integers(1, 9, is_observed.sum()).astype(np.float32) if weighted else None
    return Pairs.from_indices(*np.nonzero(is_observed), is_observed.shape, weights=weights)


def to_dense(pairs):
    """Return the pairs' weights, or ones, in a float64 matrix."""
    matrix = np.zeros(pairs.shape)
    matrix[pairs.users, pairs.items] = 1 if pairs.weights is None else pairs.weights
    return matrix


def create_model(name, pairs, threads=1, seed=0, **params):
    method = find_method(name)
    return method(method.Params(**params), pairs, seed, threads)


def train_ranker(name, pairs, threads=1, seed=0, **params):
    model = create_model(name, pairs, threads, seed, **params)
    model.advance(model.get_iteration_count(model.params), lambda _: None)
    return model.ranker()


def compute_all_scores(ranker, pairs):
    return ranker.scores(Query.from_training(pairs))


def serialize_ranker(ranker):
    return {name: array.tobytes() for name, array in ranker.to_arrays().items()}
