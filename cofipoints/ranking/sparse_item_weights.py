"""Ranking by sparse item-item weights, and the CSR operations that it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy import sparse

from cofipoints.data.csr_utils import compute_indptr
from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sparse import (
    CsrMatrix,
    Divisors,
    add_dense_product,
    count_columns,
    get_value,
    make_csr_matrix,
    scatter_rows,
    select_top_k_of_product,
)
from cofipoints.kernels.topk import TopKResult, allocate_top_k
from cofipoints.ranking.dense_item_weights import factorize_scores
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker, Vectors
from cofipoints.utils.parallel import map_in_threads


def make_weighted_csr(pairs: Pairs) -> CsrMatrix:
    """Return the CSR matrix of the pairs' weights, or of ones if they have none."""
    return make_csr_matrix(pairs.user_items, pairs.weights)


def convert_top_k_to_csr(top_k: TopKResult) -> CsrMatrix:
    """Return the CSR matrix of each row's top-k scores, without the padding."""
    is_valid = top_k.items >= 0
    indices = top_k.items[is_valid].astype(np.uint32)
    return CsrMatrix(compute_indptr(is_valid.sum(axis=1)), indices, top_k.scores[is_valid])


def is_valid_csr(matrix: CsrMatrix, row_count: int, column_count: int) -> bool:
    """Return whether untrusted arrays form a CSR matrix of this shape, with uint32 indices."""
    indptr, indices, values = matrix
    return (
        indptr.dtype == indices.dtype == np.uint32
        and indptr.shape == (row_count + 1,)
        and indices.shape == values.shape == (indptr[-1],)
        and bool((indptr[:-1] <= indptr[1:]).all())
        and indices.max(initial=0) < column_count
    )


def multiply_to_dense(left: CsrMatrix, right: CsrMatrix, column_count: int) -> np.ndarray:
    """Return left·right as a dense float32 matrix with `column_count` columns."""
    product = np.zeros((len(left.indptr) - 1, column_count), np.float32)
    add_dense_product(left, right, product)
    return product


def transpose_matrix(matrix: CsrMatrix, column_count: int, threads: int = 1) -> CsrMatrix:
    """Return the transpose without explicit zeros. It does not depend on `threads`."""
    boundaries = np.linspace(0, len(matrix.indptr) - 1, threads + 1).astype(int).tolist()
    counts = np.zeros((threads, column_count), np.uint32)

    def count_block(block: int) -> None:
        count_columns(matrix, boundaries[block], boundaries[block + 1], counts[block])

    map_in_threads(count_block, range(threads), threads)
    indptr = compute_indptr(counts.sum(axis=0))
    write_offsets = indptr[:-1] + counts.cumsum(axis=0, dtype=np.uint32) - counts
    transposed = CsrMatrix(
        indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32)
    )

    def scatter_block(block: int) -> None:
        scatter_rows(
            matrix, boundaries[block], boundaries[block + 1], write_offsets[block], transposed
        )

    map_in_threads(scatter_block, range(threads), threads)
    return make_csr_matrix(CsrPattern(indptr, transposed.indices), transposed.values)


@kernel
def _add_contributions(
    history: CsrMatrix,
    item_weights: CsrMatrix,
    items: np.ndarray,
    ranks: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Add to contributions[pair, rank] that pair's term in the score of the item at `rank`."""
    for row in range(len(items)):
        for column in range(items.shape[1]):
            ranks[items[row, column]] = column  # the padding -1 selects the spare last element
        for pair in range(history.indptr[row], history.indptr[row + 1]):
            source = history.indices[pair]
            weight = get_value(history, pair)
            for entry in range(item_weights.indptr[source], item_weights.indptr[source + 1]):
                rank = ranks[item_weights.indices[entry]]
                if rank >= 0:
                    contributions[pair, rank] += weight * item_weights.values[entry]
        for item in items[row]:
            ranks[item] = -1


def find_top_contributors(history: Pairs, contributions: np.ndarray) -> np.ndarray:
    """Return each user's history item with the largest contribution at each rank.

    The result is -1 where no contribution is positive.

    Args:
        history: The users' items.
        contributions: Of shape (len(history), k): one row for each history pair.
    """
    contributors = np.full((history.user_count, contributions.shape[1]), -1, np.int32)
    for user in np.flatnonzero(history.user_degrees).tolist():
        terms = contributions[slice(*history.user_items.indptr[user : user + 2])]
        top_items = history.get_row(user)[terms.argmax(axis=0)]
        contributors[user] = np.where(terms.max(axis=0) > 0, top_items, contributors[user])
    return contributors


@dataclass(eq=False)
class SparseItemWeights(Ranker, kind="links", keys=("starts", "targets", "weights")):
    """A ranker with score(u, i) = Σ x_uj·W[j, i] over the user's history items j.

    Attributes:
        indptr, indices, weights: W in CSR format, of shape (items, items).
    """

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_top_k(cls, top_k: TopKResult) -> Self:
        """Build W from the top-k target items of each source item."""
        return cls(*convert_top_k_to_csr(top_k))

    @cached_property
    def matrix(self) -> CsrMatrix:
        """W in the format that kernels take."""
        return make_csr_matrix(CsrPattern(self.indptr, self.indices), self.weights)

    def transpose_weights(self) -> Self:
        """Return the ranker with the weights Wᵀ."""
        return type(self)(*transpose_matrix(self.matrix, len(self.indptr) - 1))

    def scores(self, query: Query) -> np.ndarray:
        return multiply_to_dense(make_weighted_csr(query.history), self.matrix, query.item_count)

    def rank_top_k(self, query: Query, k: int) -> TopKResult:
        """Rank by the sparse product; rows with fewer than k positive scores use dense scores."""
        item_divisors = np.ones(query.item_count, np.float32)
        if query.allowed is not None:
            item_divisors[~query.allowed] = np.inf
        divisors = Divisors(np.ones(len(query), np.float32), item_divisors, np.float32(0))
        history, exclude = make_weighted_csr(query.history), query.exclude.user_items
        top_k = allocate_top_k(len(query), k)
        select_top_k_of_product(history, self.matrix, divisors, exclude, 0, top_k)
        incomplete_rows = np.flatnonzero(top_k.items[:, -1] < 0)
        top_k.items[incomplete_rows], top_k.scores[incomplete_rows] = super().rank_top_k(
            query.select_rows(incomplete_rows), k
        )
        return top_k

    def compute_contributions(self, history: CsrMatrix, items: np.ndarray) -> np.ndarray:
        """Return each history pair's term in the scores of `items`, of shape (pairs, k)."""
        contributions = np.zeros((len(history.indices), items.shape[1]), np.float32)
        _add_contributions(
            history, self.matrix, items, np.full(len(self.indptr), -1, np.int32), contributions
        )
        return contributions

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        return find_top_contributors(
            query.history, self.compute_contributions(make_weighted_csr(query.history), items)
        )

    def vectors(self, train: Pairs) -> Vectors:
        arrays = self.weights, self.indices.view(np.int32), self.indptr.astype(np.int64)
        return factorize_scores(
            train, sparse.csr_array(arrays, (train.item_count, train.item_count))
        )

    def similarities(self, item: int) -> np.ndarray:
        entries = slice(self.indptr[item], self.indptr[item + 1])
        return np.bincount(self.indices[entries], self.weights[entries], len(self.indptr) - 1)

    def fits(self, users: int, items: int) -> bool:
        return is_valid_csr(CsrMatrix(self.indptr, self.indices, self.weights), items, items)


@dataclass(eq=False)
class TopKItemWeights(Ranker, kind="neighbours", keys=("neighbours", "weights")):
    """A ranker that stores a fixed number of source items for each target item.

    score(u, i) = Σ x_uj·weights[i, n] over the n for which j = neighbors[i, n] is a history item.
    """

    neighbors: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_top_k(cls, top_k: TopKResult, thread_count: int) -> Self:
        """Build from each item's top-k source items, whose padding is overwritten with zeros.

        The transpose is computed here, in parallel, so that the first request does not wait for it.
        """
        ranker = cls(*(np.maximum(array, 0, out=array) for array in top_k))
        ranker._by_source = ranker._index_by_source(thread_count)
        return ranker

    @cached_property
    def _by_source(self) -> SparseItemWeights:
        return self._index_by_source(thread_count=1)

    def _index_by_source(self, thread_count: int) -> SparseItemWeights:
        item_count, neighbor_count = self.neighbors.shape
        indptr = np.arange(item_count + 1) * neighbor_count
        sources = CsrPattern(indptr, self.neighbors.ravel().view(np.uint32))
        by_target = make_csr_matrix(sources, self.weights.ravel())
        return SparseItemWeights(*transpose_matrix(by_target, item_count, thread_count))

    def scores(self, query: Query) -> np.ndarray:
        return self._by_source.scores(query)

    def rank_top_k(self, query: Query, k: int) -> TopKResult:
        return self._by_source.rank_top_k(query, k)

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        return self._by_source.reasons(query, items)

    def vectors(self, train: Pairs) -> Vectors:
        return self._by_source.vectors(train)

    def similarities(self, item: int) -> np.ndarray:
        return np.bincount(self.neighbors[item], self.weights[item], len(self.neighbors))

    def fits(self, users: int, items: int) -> bool:
        return (
            self.neighbors.dtype == np.int32
            and self.neighbors.shape == self.weights.shape == (items, self.weights.size // items)
            and 0 <= self.neighbors.min(initial=0) <= self.neighbors.max(initial=0) < items
        )
