"""NeuMF: a GMF branch and an MLP over a user and an item.

He, Liao, Zhang, Nie, Hu and Chua. Neural Collaborative Filtering. WWW, 2017.

y(u,i) = σ(h·[P_u ⊙ Q_i, MLP(U_u, V_i)] + b), with ReLU layers 64 → 32 → 16 → 8. The loss is the
cross-entropy against 1 for an observed item and 0 for an unobserved one.
"""

from functools import cached_property

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.jit import kernel
from cofipoints.models.base import SetSize
from cofipoints.models.ncf.network import TILE_SIZE, Network, get_logit
from cofipoints.models.ncf.network_ranker import NetworkRanker, compute_tile_logits
from cofipoints.models.ncf.training import NCFMethod, NCFParams
from cofipoints.ranking.query import Query


@kernel
def _compute_scores(
    network: Network, users: np.ndarray, projections: np.ndarray, scores: np.ndarray
) -> None:
    for row in range(len(users)):
        for start in range(0, scores.shape[1], TILE_SIZE):
            compute_tile_logits(network, users[row], projections, 0, start, 0)
            for b in range(min(TILE_SIZE, scores.shape[1] - start)):
                scores[row, start + b] = get_logit(network, b)


class NeuMFRanker(NetworkRanker, kind="neumf", keys=("users", "items", "dense")):
    """Scores items by the logits of the network."""

    item_slot_count = 1

    @cached_property
    def _item_projections(self) -> np.ndarray:
        return self.project_items(np.arange(len(self.items)))

    def scores(self, query: Query) -> np.ndarray:
        scores = np.empty(query.history.shape, np.float32)
        _compute_scores(
            self._create_network(),
            self.user_projections[query.users],
            self._item_projections,
            scores,
        )
        return scores


class NeuMFParams(NCFParams):
    negatives: SetSize = Field(4, description="negative samples for each positive")


class NeuMF(NCFMethod[NeuMFParams]):
    label = "NeuMF"
    Params = NeuMFParams
    grid = {
        "factors": [64],
        "batch_size": [1024],
        "negatives": [4, 10],
        "learning_rate": [0.0002, 0.0005],
        "epochs": [4, 8, 16, 24],
    }
    item_slot_count = 1

    @property
    def negatives(self) -> int:
        return self.params.negatives

    def ranker(self) -> NeuMFRanker:
        return NeuMFRanker(*self._export_weights())

    @classmethod
    def seconds(cls, params: NeuMFParams, train: Pairs) -> float:
        sample_count = params.epochs * len(train) * (1 + params.negatives)
        ranking_seconds = 2e-8 * train.user_count * train.item_count
        return (3e-7 * sample_count + ranking_seconds) * (1 + params.factors / 128)
