"""NeuPR: a network that predicts which of two items a user prefers.

Song, Yang, Cao and Xu. Neural Collaborative Ranking. CIKM, 2018.

y(u,i,j) = σ(h·[P_u ⊙ Q_i, -P_u ⊙ Q_j, MLP(U_u, V_i, -V_j)] + b), with tanh layers 96 → 32 → 16 → 8.
With i observed and j not, the loss is the cross-entropy of y(u,i,j) against 1 and of y(u,j,i)
against 0.

Item i is preferred to j if y(u,i,j) > y(u,j,i). The relation need not be transitive, so there is no
score: each rank is the running maximum of one linear scan over the remaining candidates, in
ascending order of popularity.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.errors import ConfigError
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.topk import TopKResult, allocate_top_k
from cofipoints.models.base import IterationCount, LearningRate
from cofipoints.models.ncf.network import TILE_SIZE, Network, get_logit
from cofipoints.models.ncf.network_ranker import NetworkRanker, compute_tile_logits
from cofipoints.models.ncf.training import NCFMethod, NCFParams
from cofipoints.ranking.query import Query


@kernel
def _select_top_positions(
    network: Network,
    user: np.ndarray,
    projections: np.ndarray,
    is_candidate: np.ndarray,
    best_stack: np.ndarray,
    margins: np.ndarray,
    ranking: np.ndarray,
) -> int:
    """Fill `ranking` with scan positions, best first, and return their count.

    `best_stack` holds the successive running maxima. A scan is identical to the previous one up to
    the item that it selected, so it resumes there with the preceding maximum. Selected items tend
    to be popular, hence late in the scan, so few comparisons are repeated.
    """
    ranked_count, depth, position = 0, 0, 0
    while ranked_count < len(ranking):
        if position >= len(is_candidate):
            if depth == 0:
                break
            depth -= 1
            ranking[ranked_count], is_candidate[best_stack[depth]] = (best_stack[depth], False)
            ranked_count, position = ranked_count + 1, best_stack[depth] + 1
            continue
        for slot in range(2 if depth else 0):
            compute_tile_logits(network, user, projections, slot, position, best_stack[depth - 1])
            for b in range(TILE_SIZE):
                margins[b] = margins[b] - get_logit(network, b) if slot else get_logit(network, b)
        for b in range(min(TILE_SIZE, len(is_candidate) - position)):
            position += 1
            if is_candidate[position - 1] and (depth == 0 or margins[b] > 0):
                best_stack[depth] = position - 1
                depth += 1
                break
    return ranked_count


@dataclass(eq=False)
class NeuPRRanker(NetworkRanker, kind="neupr", keys=("users", "items", "dense", "popularity")):
    """Ranks by repeated scans of pairwise comparisons, in ascending order of popularity."""

    popularity: np.ndarray

    item_slot_count = 2

    def fits(self, users: int, items: int) -> bool:
        return super().fits(users, items) and self.popularity.shape == (items,)

    def scores(self, query: Query) -> np.ndarray:
        raise ConfigError(
            "NeuPR ranks by pairwise comparison and has no scores, which auc requires"
        )

    @cached_property
    def _scan_order(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The item at each scan position, the position of each item, and the projections."""
        order = np.argsort(self.popularity, kind="stable")
        return order, np.argsort(order), self.project_items(order)

    def rank_top_k(self, query: Query, k: int) -> TopKResult:
        """Return the top k items of each row, with 1 / rank as the score."""
        (order, positions, projections), network = self._scan_order, self._create_network()
        allowed = np.ones(len(order), bool) if query.allowed is None else query.allowed[order]
        best_stack, margins = np.empty_like(order), np.empty(TILE_SIZE, np.float32)
        top_k, ranking = allocate_top_k(len(query), k), np.empty(k, np.int64)
        for row, user in enumerate(query.users):
            is_candidate = allowed.copy()
            is_candidate[positions[query.exclude.get_row(row)]] = False
            ranked_count = _select_top_positions(
                network,
                self.user_projections[user],
                projections,
                is_candidate,
                best_stack,
                margins,
                ranking,
            )
            top_k.items[row, :ranked_count] = order[ranking[:ranked_count]]
        top_k.scores[:] = np.where(top_k.items < 0, -np.inf, 1 / np.arange(1, k + 1))
        return top_k


class NeuPRParams(NCFParams):
    learning_rate: LearningRate = Field(0.0005, description="the step size of Adam")
    epochs: IterationCount = Field(20, description="passes over the training pairs")


class NeuPR(NCFMethod[NeuPRParams]):
    label = "NeuPR"
    Params = NeuPRParams
    has_scores = False
    grid = {"epochs": [10, 20, 40, 80]}
    item_slot_count = 2

    @property
    def negatives(self) -> int:
        return 1

    def ranker(self) -> NeuPRRanker:
        users, items, dense = self._export_weights()
        return NeuPRRanker(users, items, dense, self.train.item_degrees.astype(np.int32))

    @classmethod
    def seconds(cls, params: NeuPRParams, train: Pairs) -> float:
        return 1.5e-6 * params.epochs * len(train) + 2e-7 * train.user_count * train.item_count
