"""RP3β: a random walk from a user's items through their users, that discounts popular targets.

Paudel, Christoffel, Newell and Bernstein. Updatable, Accurate, Diverse, and Scalable
Recommendations for Interactive Applications. ACM TiiS, 2017.

The weight from item i to item j is |U_i|^-α · |U_j|^-β · Σ |I_u|^-α over their common users u.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.sparse import make_csr_matrix
from cofipoints.kernels.topk import TopKResult
from cofipoints.models.base import ProgressCallback
from cofipoints.models.linear.neighbors import (
    NeighborCount,
    SinglePassMethod,
    find_nearest_neighbors,
    make_divisors,
)
from cofipoints.ranking.sparse_item_weights import SparseItemWeights
from cofipoints.utils.validation import Settings


class DegreeExponents(NamedTuple):
    """The exponents of the user degree, the source item degree and the target item degree."""

    user: float
    source: float
    target: float


def compute_rp3beta_weights(
    train: Pairs,
    exponents: DegreeExponents,
    neighbor_count: int,
    thread_count: int = 1,
    report_progress: ProgressCallback = lambda _: None,
) -> TopKResult:
    """Return the `neighbor_count` target items with the largest weights for each source item."""
    user_degrees, item_degrees = (
        np.maximum(train.user_degrees, 1.0),
        np.maximum(train.item_degrees, 1.0),
    )
    user_weights = (user_degrees**-exponents.user).astype(np.float32)[train.item_users.indices]
    return find_nearest_neighbors(
        make_csr_matrix(train.item_users, user_weights),
        make_csr_matrix(train.user_items),
        make_divisors(item_degrees**exponents.source, item_degrees**exponents.target),
        neighbor_count,
        threads=thread_count,
        report_progress=report_progress,
    )


class RP3betaParams(Settings):
    neighbours: NeighborCount = Field(300, description="the number of neighbors per item")
    alpha: float = Field(
        0.7, ge=0, le=3, description="α, the exponent of the transition probabilities"
    )
    beta: float = Field(0.3, ge=0, le=3, description="β, the exponent of the popularity penalty")


class RP3beta(SinglePassMethod[RP3betaParams]):
    label = "RP3beta"
    Params = RP3betaParams
    grid = {"neighbours": [100, 300], "alpha": [0.4, 0.7, 1.0], "beta": [0.15, 0.3, 0.5, 0.7]}

    def fit_ranker(self, report_progress: ProgressCallback) -> SparseItemWeights:
        exponents = DegreeExponents(self.params.alpha, self.params.alpha, self.params.beta)
        top_k = compute_rp3beta_weights(
            self.train, exponents, self.params.neighbours, self.threads, report_progress
        )
        return SparseItemWeights.from_top_k(top_k)

    @classmethod
    def seconds(cls, params: RP3betaParams, train: Pairs) -> float:
        return 2e-9 * float(train.user_degrees @ train.user_degrees) + 2e-5 * train.item_count

    @classmethod
    def memory(cls, params: RP3betaParams, train: Pairs) -> float:
        return 24 * params.neighbours * train.item_count + 32 * len(train)
