"""Repeat consumption: how often, how much and how recently the user had the candidate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import Arrays, Batch, BlendComponent, Features, FitContext
from cofipoints.models.blend.components.trends import TrendComponent
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig

_HALF_LIVES = {"times had within 4": 4, "times had within 16": 16}  # in time bins, by feature key


@dataclass(eq=False)
class RepeatComponent(BlendComponent):
    """Holds `item_repeat_rates`: the fraction of each item's events that are repeats."""

    feature_keys = (
        "item's repeat rate",
        "user's repeat rate",
        "own",
        "times had",
        "amount",
        *_HALF_LIVES,
        "time since",
        "steps since",
    )

    item_repeat_rates: np.ndarray

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        if not context.repeats:
            return None
        train = context.train
        return cls(_compute_repeat_rates(train.items, train.counts, train.item_count))

    def adjust_retrieval_scores(self, batch: Batch, scores: np.ndarray) -> None:
        scores[batch.history_indices] += 1 + np.log(batch.history.counts)

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        history = batch.history
        user_rates = _compute_repeat_rates(history.users, history.counts, history.user_count)
        features = {
            "item's repeat rate": self.item_repeat_rates[candidates],
            "user's repeat rate": user_rates[:, None],
        }
        return features | batch.gather_pair_features(_compute_pair_features(batch), candidates)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"repeat_rates": self.item_repeat_rates}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        return cls(arrays["repeat_rates"]) if "repeat_rates" in arrays else None

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.item_repeat_rates.shape == (shape[1],)


def _compute_repeat_rates(groups: np.ndarray, counts: np.ndarray, group_count: int) -> np.ndarray:
    """Return the fraction of repeats in each user's or item's events, with a prior of 0.2.

    Args:
        groups: The user or the item of each pair.
        counts: The number of events of each pair.
        group_count: The number of users or items.
    """
    repeat_counts = np.bincount(groups, counts - 1.0, group_count)
    return ((repeat_counts + 1) / (np.bincount(groups, counts, group_count) + 5)).astype(float32)


def _compute_pair_features(batch: Batch) -> dict[str, np.ndarray]:
    """Return features with one value for each history pair. Other candidates get 0."""
    history, events = batch.history, batch.history.event_columns
    features = {
        "own": np.ones(len(history)),
        "times had": np.log1p(history.counts),
        "amount": batch.weights,
    }
    if TrendComponent in batch.components and events and events.times is not None:
        trends = batch.components.get_component(TrendComponent)
        prediction_ages = np.repeat(
            trends.compute_prediction_ages(history)[0], history.user_degrees
        )
        ages = trends.compute_ages(events.times) - np.repeat(prediction_ages, history.counts)
        for key, half_life in _HALF_LIVES.items():
            features[key] = np.log1p(np.add.reduceat(0.5 ** (ages / half_life), events.indptr[:-1]))
        features["time since"] = np.log1p(np.minimum.reduceat(ages, events.indptr[:-1]))
        features["steps since"] = np.log1p(batch.recency_ranks)
    return features
