"""Cosine similarities between a candidate's factors and those of the user's history items."""

import numpy as np
from numpy import float32

from cofipoints.models.blend.component import (
    FAST_DECAY,
    SLOW_DECAY,
    Batch,
    BlendComponent,
    Features,
)
from cofipoints.models.blend.components.factor_models import CofiComponent
from cofipoints.models.blend.components.statistics import StatisticsComponent
from cofipoints.models.blend.components.trends import TrendComponent

INVERSE_TEMPERATURE = 5  # of the log-sum-exp over cosines
_TOP_CANDIDATE_COUNT = 10


class SimilarityComponent(BlendComponent):
    """Uses the item factors of CoFi-points(ui), and has no state of its own."""

    feature_keys = (
        "closeness",
        "closeness to rare items",
        "closeness to the latest",
        "closeness to recent items",
        "closest",
        "mean cosine",
        "closeness to the leaders",
        "focus of the history",
    )

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        history, indptr = batch.history, batch.history.user_items.indptr
        unit_factors = batch.components.get_component(CofiComponent).factors.unit_item_factors
        weightings = _compute_pair_weightings(batch)
        pair_weights = np.array(list(weightings.values()))
        exp_means = np.empty((len(weightings), *candidates.shape), float32)
        max_cosines, mean_cosines, top_cosines = np.empty((3, *candidates.shape), float32)
        centroid_norms = np.empty((len(candidates), 1), float32)
        for row, items in enumerate(candidates):
            history_factors, candidate_factors = (
                unit_factors[history.get_row(row)],
                unit_factors[items].T,
            )
            cosines = history_factors @ candidate_factors
            weights = pair_weights[:, indptr[row] : indptr[row + 1]].copy()
            exp_sums = weights @ np.exp(INVERSE_TEMPERATURE * cosines)
            exp_means[:, row] = exp_sums / weights.sum(axis=1, keepdims=True)
            max_cosines[row], mean_cosines[row] = cosines.max(axis=0), cosines.mean(axis=0)
            top_centroid = candidate_factors[:, :_TOP_CANDIDATE_COUNT].mean(axis=1)
            top_cosines[row] = top_centroid @ candidate_factors
            centroid_norms[row] = np.linalg.norm(history_factors.mean(axis=0))
        return dict(zip(weightings, np.log(exp_means), strict=True)) | {
            "closest": max_cosines,
            "mean cosine": mean_cosines,
            "closeness to the leaders": top_cosines,
            "focus of the history": centroid_norms,
        }


def _compute_pair_weightings(batch: Batch) -> dict[str, np.ndarray]:
    """Return the history's pair weights for each log-sum-exp feature."""
    log_degrees = batch.components.get_component(StatisticsComponent).log_item_degrees
    weightings = {
        "closeness": batch.weights,
        "closeness to rare items": np.exp(-log_degrees[batch.history.items] / 2),
    }
    if TrendComponent in batch.components:
        weightings["closeness to the latest"] = batch.decay_weights(FAST_DECAY)
        weightings["closeness to recent items"] = batch.decay_weights(SLOW_DECAY)
    return weightings
