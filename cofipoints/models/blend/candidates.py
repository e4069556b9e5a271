"""The first stage: retrieves each user's candidates, and collects their features."""

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.topk import allocate_top_k, select_top_k_of_scores
from cofipoints.models.blend.component import SCORE_FLOOR, Batch, Features
from cofipoints.models.blend.components.factor_models import CofiComponent

RETRIEVAL_SCORE_KEY = "set score"
RETRIEVAL_OFFSET = 4 * SCORE_FLOOR  # added to the sum of item-item scores before its logarithm

_MAX_BATCH_SCORES, _MAX_BATCH_USERS = 1 << 21, 128


def get_batch_size(item_count: int) -> int:
    """Return the number of users whose dense score rows stay near the CPU cache."""
    return max(1, min(_MAX_BATCH_SCORES // item_count, _MAX_BATCH_USERS))


class Candidates:
    """The items to rerank for a batch. No filter affects them, so none changes their order.

    The retrieval score is that of CoFi-points(ui), plus the logarithm of the summed item-item
    scores, plus the components' adjustments.

    Attributes:
        retrieval_scores: Of shape (users, items).
        items: Each user's `count` best items by retrieval score, followed by the further
            candidates of the components. -1 is padding.
    """

    def __init__(self, batch: Batch, count: int) -> None:
        self._batch, self._boost = batch, _compute_boost(batch)
        cofi = batch.components.get_component(CofiComponent).factors
        self.retrieval_scores = cofi.scores(batch.query) + self._boost
        top = allocate_top_k(len(batch.query), count)
        excluded = Pairs.create_empty(batch.history.shape) if batch.repeats else batch.history
        select_top_k_of_scores(self.retrieval_scores.copy(), excluded.user_items, top)
        self.items = top.items
        for component in batch.components.values():
            if (further := component.generate_candidates(batch)) is not None:
                is_present = (further[:, :, None] == self.items[:, None]).any(axis=2)
                is_dropped = is_present | excluded.contains_items(further)
                self.items = np.hstack([self.items, np.where(is_dropped, -1, further)])

    def compute_features(self) -> Features:
        """Return the features of all components, with the retrieval score first."""
        features: Features = {}
        for component in self._batch.components.values():
            features |= component.compute_features(self._batch, self.items)
        boost = np.take_along_axis(self._boost, self.items, axis=1)
        return {RETRIEVAL_SCORE_KEY: features[CofiComponent.key] + boost, **features}


def _compute_boost(batch: Batch) -> np.ndarray:
    """Return the retrieval scores minus the scores of CoFi-points(ui)."""
    terms, scores = batch.item_item_terms, batch.item_item_scores
    first, second, *others = (scores[key] for key in terms if terms[key].is_retrieved)
    boost = first + second
    for other in others:
        boost += other
    np.maximum(boost, 0, out=boost)
    boost += RETRIEVAL_OFFSET
    np.log(boost, out=boost)
    for component in batch.components.values():
        component.adjust_retrieval_scores(batch, boost)
    return boost
