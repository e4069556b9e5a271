"""User-kNN: an item's score sums the similarities of the user's nearest neighbors who have it.

Breese, Heckerman and Kadie. Empirical Analysis of Predictive Algorithms for Collaborative
Filtering. UAI, 1998.

The similarity is the cosine |I_u ∩ I_v| / √(|I_u|·|I_v|), raised to a power.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import CsrMatrix, make_csr_matrix
from cofipoints.models.base import ProgressCallback
from cofipoints.models.linear.neighbors import (
    NeighborCount,
    SinglePassMethod,
    find_nearest_neighbors,
    make_divisors,
    subsample_rows,
)
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.sparse_item_weights import (
    convert_top_k_to_csr,
    is_valid_csr,
    make_weighted_csr,
    multiply_to_dense,
)
from cofipoints.utils.validation import Settings

_MAX_USERS_PER_ITEM = 4000  # without subsampling, the time is quadratic in the user count


@dataclass(eq=False)
class UserKnnRanker(Ranker, kind="peers", keys=("starts", "items", "setting")):
    """Stores the training pairs, and searches them for each query's neighbors.

    Attributes:
        indptr, items: The CSR pattern of the training pairs.
        parameters: The item count, the neighbor count and the exponent of the cosine.
    """

    indptr: np.ndarray
    items: np.ndarray
    parameters: np.ndarray

    @classmethod
    def from_pairs(cls, train: Pairs, neighbor_count: int, power: float) -> Self:
        """Build the ranker from the training pairs."""
        return cls(*train.user_items, np.array([train.item_count, neighbor_count, power], float))

    @cached_property
    def _train(self) -> Pairs:
        return Pairs(CsrPattern(self.indptr, self.items), int(self.parameters[0]))

    @cached_property
    def _by_item(self) -> CsrMatrix:
        """The item-user matrix. Popular items have a sample of their users, reweighted."""
        sample, sampling_rates = subsample_rows(
            Pairs(self._train.item_users, self._train.user_count), _MAX_USERS_PER_ITEM
        )
        values = (
            None
            if (sampling_rates == 1).all()
            else np.repeat(1 / sampling_rates, sample.user_degrees)
        )
        return make_csr_matrix(sample.user_items, values)

    @cached_property
    def _user_norms(self) -> np.ndarray:
        return np.sqrt(np.maximum(self._train.user_degrees, 1))

    def _compute_neighbor_weights(self, query: Query) -> CsrMatrix:
        """Return the neighbor weights, (len(query), training users), without the user itself."""
        history, (_, neighbor_count, power) = query.history, self.parameters
        is_known = query.users >= 0
        self_pairs = Pairs.from_sorted(is_known, query.users[is_known], self._train.user_count)
        divisors = make_divisors(np.sqrt(np.maximum(history.user_degrees, 1)), self._user_norms)
        neighbors = find_nearest_neighbors(
            make_weighted_csr(history),
            self._by_item,
            divisors,
            int(neighbor_count),
            self_pairs.user_items,
        )
        indptr, indices, cosines = convert_top_k_to_csr(neighbors)
        return make_csr_matrix(CsrPattern(indptr, indices), cosines ** np.float32(power))

    def scores(self, query: Query) -> np.ndarray:
        return multiply_to_dense(
            self._compute_neighbor_weights(query),
            make_csr_matrix(self._train.user_items),
            query.item_count,
        )

    def fits(self, users: int, items: int) -> bool:
        return (
            is_valid_csr(CsrMatrix(self.indptr, self.items, self.items), users, items)
            and self.parameters.shape == (3,)
            and self.parameters[0] == items
            and self.parameters[1] >= 1
        )


class FoldInUserKnnRanker(Ranker):
    """Wraps a `UserKnnRanker` for queries whose `users` are not training indices."""

    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker

    def scores(self, query: Query) -> np.ndarray:
        users = np.full(len(query), -1) if query.original_users is None else query.original_users
        return self.ranker.scores(Query(users, query.history, query.exclude))


class UserKNNParams(Settings):
    neighbours: NeighborCount = Field(100, description="the number of neighbors per user")
    power: float = Field(2, ge=0, le=10, description="the exponent of the cosine similarity")


class UserKNN(SinglePassMethod[UserKNNParams]):
    label = "User-kNN"
    Params = UserKNNParams
    grid = {"neighbours": [50, 100, 200, 400], "power": [1, 2, 4]}

    def fit_ranker(self, report_progress: ProgressCallback) -> UserKnnRanker:
        return UserKnnRanker.from_pairs(self.train, self.params.neighbours, self.params.power)

    @classmethod
    def fold_in(cls, params: UserKNNParams, trained: Ranker, history: Pairs) -> Ranker:
        return FoldInUserKnnRanker(trained)

    @classmethod
    def seconds(cls, params: UserKNNParams, train: Pairs) -> float:
        sampled_degrees = np.minimum(train.item_degrees, _MAX_USERS_PER_ITEM)
        return 2e-9 * float(train.item_degrees @ sampled_degrees) + 5e-5 * train.user_count

    @classmethod
    def memory(cls, params: UserKNNParams, train: Pairs) -> float:
        return 24 * len(train) + 1.1e7
