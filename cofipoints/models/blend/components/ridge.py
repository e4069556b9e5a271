"""A ridge regression of each item on its nearest neighbors, at two penalties."""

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
from cofipoints.models.linear.local_ridge import RIDGE_NEIGHBOR_COUNT, fit_local_ridges
from cofipoints.models.linear.rp3beta import DegreeExponents, compute_rp3beta_weights
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.sparse_item_weights import SparseItemWeights

_NEIGHBOR_EXPONENTS = DegreeExponents(0.3, 0.4, 0.45)  # of RP3beta, which selects the regressors


@dataclass(eq=False)
class RidgeComponent(BlendComponent):
    """Holds the regression weights under strong and under weak L2 regularization."""

    feature_keys = "ridge", "loose ridge"  # at the high and at the low penalty

    high_penalty: SparseItemWeights
    low_penalty: SparseItemWeights

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        return cls(*fit_ridges(context.subsampled_train, context.thread_count, report_progress))

    def get_rankers(self) -> dict[str, Ranker]:
        return {"local-ridge": self.high_penalty}

    def get_item_item_terms(self, batch: Batch) -> dict[str, ItemItemTerm]:
        return {
            "ridge": ItemItemTerm(
                batch.weights, self.high_penalty, is_retrieved=True, is_signed=True
            ),
            "loose ridge": ItemItemTerm(batch.weights, self.low_penalty, is_signed=True),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        low_penalty_arrays = add_prefix("loose_ridge", self.low_penalty.to_arrays())
        return add_prefix("ridge", self.high_penalty.to_arrays()) | low_penalty_arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        prefixes = "ridge", "loose_ridge"
        return cls(
            *(SparseItemWeights.from_arrays(select_prefix(prefix, arrays)) for prefix in prefixes)
        )

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.high_penalty.fits(*shape) and self.low_penalty.fits(*shape)


def fit_ridges(
    train: Pairs, thread_count: int, report_progress: ProgressCallback
) -> list[SparseItemWeights]:
    """Return the regression weights at the high and at the low penalty."""
    neighbors = compute_rp3beta_weights(
        train, _NEIGHBOR_EXPONENTS, RIDGE_NEIGHBOR_COUNT, thread_count, report_progress
    ).items
    return fit_local_ridges(train, neighbors, thread_count, lambda: report_progress(1))
