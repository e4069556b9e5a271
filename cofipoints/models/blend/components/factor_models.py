"""The two factor models: CoFi-points(ui) and iALS."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import (
    Arrays,
    Batch,
    BlendComponent,
    Features,
    FitContext,
)
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig, resolve_als_params
from cofipoints.models.linear.ials import IALS
from cofipoints.models.sgd.cofi_points_ui import CofiPointsUI
from cofipoints.models.training import train_method
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker


@dataclass(eq=False)
class FactorComponent(BlendComponent):
    """A component that is one factor model."""

    key: ClassVar[str]  # of its arrays, its score feature and its field of the config

    factors: Factors

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        # One product for each user, since BLAS rounds a single row differently from a batch.
        factors, users = self.factors, batch.query.users
        scores = (factors.items[candidates] @ factors.users[users, :, None])[..., 0]
        return {
            self.key: scores + factors.item_biases[candidates] + factors.user_biases[users, None]
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return add_prefix(self.key, self.factors.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Factors.from_arrays(select_prefix(cls.key, arrays)))

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        factor_count = getattr(config, self.key).factors
        return self.factors.fits(*shape) and self.factors.items.shape[1] == factor_count


class CofiComponent(FactorComponent):
    """CoFi-points(ui). Its score is the first term of the retrieval score."""

    key = "cofi"
    feature_keys = key, "gap to the best"

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        model = train_method(
            CofiPointsUI,
            context.config.cofi,
            context.train,
            seed=context.seed,
            report_progress=report_progress,
        )
        return cls(model.ranker())

    def fold_in(self, history: Pairs, config: ResolvedBlendConfig) -> Self:
        return replace(self, factors=CofiPointsUI.fold_in(config.cofi, self.factors, history))

    def get_rankers(self) -> dict[str, Ranker]:
        return {"cofi-points-ui": self.factors}

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        scores = super().compute_features(batch, candidates)[self.key]
        best = np.where(candidates >= 0, scores, scores[:, :1]).max(axis=1, keepdims=True)
        return {self.key: scores, "gap to the best": scores - best}


class AlsComponent(FactorComponent):
    """Implicit ALS."""

    key = "als"
    feature_keys = (key,)

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        model = train_method(
            IALS,
            resolve_als_params(context.train),
            context.train,
            seed=context.seed,
            thread_count=context.thread_count,
            report_progress=report_progress,
        )
        return cls(model.ranker())

    def fold_in(self, history: Pairs, config: ResolvedBlendConfig) -> Self:
        return replace(self, factors=IALS.fold_in(config.als, self.factors, history))

    def get_rankers(self) -> dict[str, Ranker]:
        return {"ials": self.factors}
