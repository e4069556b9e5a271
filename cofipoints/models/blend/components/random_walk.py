"""RP3beta: a random walk that favors short histories and rare items."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import (
    Arrays,
    Batch,
    BlendComponent,
    FitContext,
    ItemItemTerm,
)
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.linear.rp3beta import DegreeExponents, compute_rp3beta_weights
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.sparse_item_weights import SparseItemWeights

_EXPONENTS = DegreeExponents(0.7, 0.7, 0.25)
_NEIGHBOR_COUNT = 200


@dataclass(eq=False)
class RandomWalkComponent(BlendComponent):
    """Holds the walk's item-item weights."""

    feature_keys = ("walk",)

    item_weights: SparseItemWeights

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        return cls(fit_random_walk(context.subsampled_train, context.thread_count, report_progress))

    def get_rankers(self) -> dict[str, Ranker]:
        return {"rp3beta": self.item_weights}

    def get_item_item_terms(self, batch: Batch) -> dict[str, ItemItemTerm]:
        return {"walk": ItemItemTerm(batch.weights, self.item_weights, is_retrieved=True)}

    def to_arrays(self) -> dict[str, np.ndarray]:
        return add_prefix("walk", self.item_weights.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(SparseItemWeights.from_arrays(select_prefix("walk", arrays)))

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.item_weights.fits(*shape)


def fit_random_walk(
    train: Pairs, thread_count: int, report_progress: ProgressCallback
) -> SparseItemWeights:
    """Return the walk's item-item weights."""
    return SparseItemWeights.from_top_k(
        compute_rp3beta_weights(train, _EXPONENTS, _NEIGHBOR_COUNT, thread_count, report_progress)
    )
