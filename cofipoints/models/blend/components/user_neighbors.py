"""User-kNN with 100 neighbors, weighted by squared cosine."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import (
    SCORE_FLOOR,
    Arrays,
    Batch,
    BlendComponent,
    Features,
    FitContext,
)
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.linear.user_knn import FoldInUserKnnRanker, UserKnnRanker
from cofipoints.ranking.ranker import Ranker


@dataclass(eq=False)
class UserKnnComponent(BlendComponent):
    """Holds the user-kNN ranker."""

    feature_keys = ("peers",)

    ranker: Ranker

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        return cls(UserKnnRanker.from_pairs(context.train, neighbor_count=100, power=2))

    def fold_in(self, history: Pairs, config: ResolvedBlendConfig) -> Self:
        return replace(self, ranker=FoldInUserKnnRanker(self.ranker))

    def get_rankers(self) -> dict[str, Ranker]:
        return {"user-knn": self.ranker}

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        scores = batch.normalize_scores(batch.mask_history(self.ranker.scores(batch.query)))
        return {"peers": np.log(np.take_along_axis(scores, candidates, axis=1) + SCORE_FLOOR)}

    def to_arrays(self) -> dict[str, np.ndarray]:
        return add_prefix("peers", self.ranker.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(UserKnnRanker.from_arrays(select_prefix("peers", arrays)))

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.ranker.fits(*shape)
