"""Ranking by inner products of user and item factors."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.float_math import ZERO, flush_denormals
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.topk import (
    TiledItemFactors,
    TopKResult,
    allocate_top_k,
    filter_tiles,
    select_top_k_of_factors,
    tile_item_factors,
)
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import (
    Ranker,
    Vectors,
    compute_cosines,
    normalize_rows,
    require_finite,
)


@dataclass(eq=False)
class _ItemCache:
    """Lazily computed forms of the item factors, which `with_users` shares between rankers."""

    users: np.ndarray
    items: np.ndarray
    item_biases: np.ndarray

    @cached_property
    def tiles(self) -> TiledItemFactors:
        typical_norm = float(np.linalg.norm(self.users) / np.sqrt(len(self.users)))
        return tile_item_factors(self.items, self.item_biases, typical_norm / 2)

    @cached_property
    def unit_item_factors(self) -> np.ndarray:
        return normalize_rows(self.items)


@dataclass(eq=False)
class Factors(Ranker, kind="factors", keys=("users", "items", "user_biases", "item_biases")):
    """A ranker with score(u, i) = users[u]·items[i] + user_biases[u] + item_biases[i].

    Attributes:
        users: The user factors, of shape (training users, factors).
        items: The item factors, of shape (items, factors).
        user_biases: Of shape (training users,).
        item_biases: Of shape (items,).
    """

    users: np.ndarray
    items: np.ndarray
    user_biases: np.ndarray
    item_biases: np.ndarray

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            setattr(self, name, np.array(array, np.float32, order="C"))
        require_finite(*vars(self).values())
        self._item_cache = _ItemCache(self.users, self.items, self.item_biases)

    @property
    def unit_item_factors(self) -> np.ndarray:
        """The item factors, scaled to unit L2 norm."""
        return self._item_cache.unit_item_factors

    def with_users(self, users: np.ndarray, user_biases: np.ndarray) -> Self:
        """Return a ranker with other user factors. It shares the item arrays and their caches."""
        ranker = copy(self)
        ranker.users = np.ascontiguousarray(users, np.float32)
        ranker.user_biases = np.ascontiguousarray(user_biases, np.float32)
        require_finite(ranker.users, ranker.user_biases)
        return ranker

    def scores(self, query: Query) -> np.ndarray:
        users = query.users
        return self.users[users] @ self.items.T + self.item_biases + self.user_biases[users, None]

    def rank_top_k(self, query: Query, k: int) -> TopKResult:
        top_k, tiles = allocate_top_k(len(query), k), self._item_cache.tiles
        if query.allowed is not None:
            tiles = filter_tiles(tiles, self.items, self.item_biases, query.allowed)
        with flush_denormals():
            select_top_k_of_factors(self.users[query.users], tiles, query.exclude.user_items, top_k)
        top_k.scores[:] += self.user_biases[query.users, None]
        return top_k

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        """Return, for each of `items`, the history item with the largest cosine similarity.

        Training moves a user's factors toward those of each history item, so this is the history
        item whose updates most raise the recommended item's score.
        """
        contributors = np.full(items.shape, -1, np.int32)
        if self.items.size:  # without factors, no history item affects a score
            _find_nearest_history_items(
                self.unit_item_factors, query.history.user_items, items, contributors
            )
        return contributors

    def vectors(self, train: Pairs) -> Vectors:
        users = np.column_stack([self.users, np.ones_like(self.user_biases), self.user_biases])
        items = np.column_stack([self.items, self.item_biases, np.ones_like(self.item_biases)])
        return Vectors(users, items, is_exact=True)

    def fits(self, users: int, items: int) -> bool:
        factor_count = self.users.size // users
        shapes = self.users.shape, self.items.shape, self.user_biases.shape, self.item_biases.shape
        return shapes == ((users, factor_count), (items, factor_count), (users,), (items,))

    def similarities(self, item: int) -> np.ndarray:
        return compute_cosines(self.items, item) if self.items.size else super().similarities(item)

    def make_item_ranker(self) -> Ranker:
        return make_cosine_ranker(self.items) if self.items.size else super().make_item_ranker()


@kernel
def _find_nearest_history_items(
    embeddings: np.ndarray, history: CsrPattern, top_items: np.ndarray, contributors: np.ndarray
) -> None:
    """For each recommended item, store the history item with the largest inner product."""
    for user in range(len(top_items)):
        for rank, item in enumerate(top_items[user]):
            if item < 0:
                break
            max_product = np.float32(-np.inf)
            for history_item in history.indices[history.indptr[user] : history.indptr[user + 1]]:
                product = ZERO
                for f in range(embeddings.shape[1]):
                    product += embeddings[history_item, f] * embeddings[item, f]
                if product > max_product:
                    max_product, contributors[user, rank] = product, history_item


def make_cosine_ranker(embeddings: np.ndarray) -> Factors:
    """Return a ranker whose scores are the cosine similarities between `embeddings`' rows."""
    normalized, zero_biases = normalize_rows(embeddings), np.zeros(len(embeddings))
    return Factors(normalized, normalized, zero_biases, zero_biases)


def make_constant_ranker(user_count: int, scores: np.ndarray) -> Factors:
    """Return a ranker that gives each of `user_count` users the same item `scores`."""
    return Factors(
        np.zeros((user_count, 0)), np.zeros((len(scores), 0)), np.zeros(user_count), scores
    )
