"""Counts and other statistics of the user and of the candidate item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import Arrays, Batch, BlendComponent, Features, FitContext
from cofipoints.models.blend.components.factor_models import CofiComponent
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig

_ITEM_FEATURE_KEYS = "item count", "activity of its users", "length of its factors", "item bias"


@dataclass(eq=False)
class StatisticsComponent(BlendComponent):
    """Holds `item_statistics`, of shape (4, items): one row for each of `_ITEM_FEATURE_KEYS`."""

    feature_keys = "user count", "count of the user's items", *_ITEM_FEATURE_KEYS

    item_statistics: np.ndarray

    @property
    def log_item_degrees(self) -> np.ndarray:
        """ln(1 + number of users) of each item."""
        return self.item_statistics[0]

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self:
        train, factors = context.train, context.components.get_component(CofiComponent).factors
        activity = np.log1p(train.user_degrees, dtype=float32)
        totals = np.bincount(train.items, np.repeat(activity, train.user_degrees), train.item_count)
        rows = (
            np.log1p(train.item_degrees),
            (totals + activity.mean()) / (train.item_degrees + 1),
            np.linalg.norm(factors.items, axis=1),
            factors.item_biases,
        )
        return cls(np.array(rows, float32))

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        (rows, items), degrees = batch.history_indices, batch.history.user_degrees
        popularity_sums = np.bincount(rows, self.log_item_degrees[items])
        return {
            "user count": np.log1p(degrees)[:, None],
            "count of the user's items": (popularity_sums / degrees)[:, None],
            **dict(zip(_ITEM_FEATURE_KEYS, self.item_statistics[:, candidates], strict=True)),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"traits": self.item_statistics}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["traits"])

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.item_statistics.shape == (len(_ITEM_FEATURE_KEYS), shape[1])
