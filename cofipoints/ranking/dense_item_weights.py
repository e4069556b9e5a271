"""Ranking by a dense item-item weight matrix."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse

from cofipoints.data.csr_utils import make_read_only
from cofipoints.data.pairs import Pairs
from cofipoints.kernels.float_math import ZERO
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import kernel
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker, Vectors

_BLOCK_WIDTH = 1024  # columns of the weights that stay in the cache for all users
_MAX_EXPORT_RANK = 128
_POWER_ITERATION_COUNT = 3


@dataclass(eq=False)
class DenseItemWeights(Ranker, kind="item-weights", keys=("weights",)):
    """A ranker with score(u, i) = Σ x_uj·weights[j, i] over the user's history items j.

    x_uj is the pair's weight, or 1 if the data has no weights.

    Attributes:
        weights: Of shape (items, items). It is copied unless it is C-contiguous float32.
    """

    weights: np.ndarray

    def __post_init__(self) -> None:
        self.weights = np.ascontiguousarray(self.weights, np.float32)

    def scores(self, query: Query) -> np.ndarray:
        scores = np.zeros(query.history.shape, np.float32)
        _accumulate_scores(
            self.weights, query.history.user_items, get_weights_or_ones(query.history), scores
        )
        return scores

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        contributors = np.full(items.shape, -1, np.int32)
        _find_max_contributors(
            self.weights,
            query.history.user_items,
            get_weights_or_ones(query.history),
            items,
            contributors,
        )
        return contributors

    def similarities(self, item: int) -> np.ndarray:
        return self.weights[item]

    def vectors(self, train: Pairs) -> Vectors:
        return factorize_scores(train, self.weights)

    def fits(self, users: int, items: int) -> bool:
        return self.weights.shape == (items, items)


def factorize_scores(train: Pairs, weights: np.ndarray | sparse.csr_array) -> Vectors:
    """Return a low-rank factorization of the scores X·W, computed by subspace iteration."""
    rank, X = min(_MAX_EXPORT_RANK, train.item_count), train.to_csr(weighted=True)
    item_factors = np.random.default_rng(0).standard_normal((train.item_count, rank), np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        item_factors = np.linalg.qr(weights.T @ (X.T @ (X @ (weights @ item_factors)))).Q
    return Vectors(X @ (weights @ item_factors), item_factors, is_exact=rank == train.item_count)


def get_weights_or_ones(pairs: Pairs) -> np.ndarray:
    """Return the read-only weight of each pair, or ones if the data has no weights."""
    return (
        make_read_only(np.ones(len(pairs), np.float32)) if pairs.weights is None else pairs.weights
    )


@kernel
def _accumulate_scores(
    weights: np.ndarray, history: CsrPattern, pair_weights: np.ndarray, scores: np.ndarray
) -> None:
    """Add history·weights to `scores`. Unrolling by four reduces the stores to a quarter."""
    for start in range(0, len(weights), _BLOCK_WIDTH):
        columns = slice(start, start + _BLOCK_WIDTH)
        for user in range(len(scores)):
            pairs = slice(history.indptr[user], history.indptr[user + 1])
            items, x, total = history.indices[pairs], pair_weights[pairs], scores[user, columns]
            unrolled_count = len(items) - len(items) % 4
            for n in range(0, unrolled_count, 4):
                a, b = weights[items[n], columns], weights[items[n + 1], columns]
                c, d = weights[items[n + 2], columns], weights[items[n + 3], columns]
                xa, xb, xc, xd = x[n], x[n + 1], x[n + 2], x[n + 3]
                for i in range(len(total)):
                    total[i] += xa * a[i] + xb * b[i] + xc * c[i] + xd * d[i]
            for n in range(unrolled_count, len(items)):
                a, xa = weights[items[n], columns], x[n]
                for i in range(len(total)):
                    total[i] += xa * a[i]


@kernel
def _find_max_contributors(
    weights: np.ndarray,
    history: CsrPattern,
    pair_weights: np.ndarray,
    top_items: np.ndarray,
    contributors: np.ndarray,
) -> None:
    """For each recommended item, store the history item with the largest positive contribution."""
    for user in range(len(top_items)):
        for rank, item in enumerate(top_items[user]):
            if item < 0:
                break
            max_contribution = ZERO
            for pair in range(history.indptr[user], history.indptr[user + 1]):
                history_item = history.indices[pair]
                contribution = pair_weights[pair] * weights[history_item, item]
                if contribution > max_contribution:
                    max_contribution, contributors[user, rank] = contribution, history_item
