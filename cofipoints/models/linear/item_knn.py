"""Item-kNN: an item's score sums its similarities to its nearest neighbors in the user's history.

Deshpande and Karypis. Item-Based Top-N Recommendation Algorithms. ACM TOIS, 2004.

The similarity is the shrunk cosine |U_i ∩ U_j| / (√(|U_i|·|U_j|) + shrink).
"""

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.sparse import make_csr_matrix
from cofipoints.models.base import ProgressCallback, Regularization
from cofipoints.models.linear.neighbors import (
    NeighborCount,
    SinglePassMethod,
    find_nearest_neighbors,
    make_divisors,
)
from cofipoints.ranking.sparse_item_weights import TopKItemWeights
from cofipoints.utils.validation import Settings


class ItemKNNParams(Settings):
    neighbours: NeighborCount = Field(100, description="the number of neighbors per item")
    shrink: Regularization = Field(10, description="shrinks the similarities of rare items")


class ItemKNN(SinglePassMethod[ItemKNNParams]):
    label = "Item-kNN"
    Params = ItemKNNParams
    grid = {"neighbours": [30, 100, 300], "shrink": [0, 20, 100]}

    def fit_ranker(self, report_progress: ProgressCallback) -> TopKItemWeights:
        norms = np.sqrt(self.train.item_degrees, dtype=np.float32)
        neighbors = find_nearest_neighbors(
            make_csr_matrix(self.train.item_users),
            make_csr_matrix(self.train.user_items),
            make_divisors(norms, norms, self.params.shrink),
            self.params.neighbours,
            threads=self.threads,
            report_progress=report_progress,
        )
        return TopKItemWeights.from_top_k(neighbors, self.threads)

    @classmethod
    def seconds(cls, params: ItemKNNParams, train: Pairs) -> float:
        return 2e-9 * float(train.user_degrees @ train.user_degrees) + 2e-5 * train.item_count

    @classmethod
    def memory(cls, params: ItemKNNParams, train: Pairs) -> float:
        return 20 * params.neighbours * train.item_count + 12 * len(train) + 8e6
